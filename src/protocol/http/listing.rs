//! The page for a folder that has no index.html. It names only files and folders that are served.

use alloc::format;

use alloc::vec::Vec;

use rawloop_platform::dir::{self, DirEntry};
use rawloop_platform::file::{File, FileType};
use rawloop_platform::memory;

use super::status::Result;
use super::target::encode;
use super::tree::{Tree, is_hidden};
use crate::html::HtmlEscaped;

/// `folder` is what `names` lead to in `tree`.
pub fn page(tree: &Tree, names: &[u8], folder: &File) -> Result<Vec<u8>> {
    let mut entries: Vec<DirEntry> = dir::list(folder)?;
    entries.retain(|entry| !is_hidden(&entry.name));
    entries.sort_unstable_by(|one, other| {
        lowercase(&one.name).cmp(lowercase(&other.name)).then_with(|| one.name.cmp(&other.name))
    });

    let title = format!("Index of {}/", HtmlEscaped(names));
    let mut page = format!(
        "<!DOCTYPE html>\n<meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>{title}</title>\n<h1>{title}</h1>\n<ul>\n"
    )
    .into_bytes();
    if !names.is_empty() {
        page.extend_from_slice(b"<li><a href=\"../\">../</a></li>\n");
    }
    for DirEntry { name, kind } in entries {
        let look = || Some(tree.find(&[names, b"/", &name].concat()).ok()?.metadata.kind());
        let slash = match kind.or_else(look) {
            Some(FileType::Regular) => "",
            Some(FileType::Directory) => "/",
            _ => continue,
        };
        let link = encode(&name);
        let text = HtmlEscaped(&name);
        let item = format!("<li><a href=\"{link}{slash}\">{text}{slash}</a></li>\n");
        memory::try_extend(&mut page, item.as_bytes())?;
    }
    memory::try_extend(&mut page, b"</ul>\n")?;
    Ok(page)
}

fn lowercase(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter().map(u8::to_ascii_lowercase)
}
