//! The page for a folder that has no index.html. It names only files and folders that are served.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display, Write};

use rawloop_platform::file::{File, Kind};
use rawloop_platform::folder::{self, Entry};
use rawloop_platform::memory;

use super::status::Result;
use super::target::encode;
use super::tree::{Tree, is_hidden};

/// `folder` is what `names` lead to in `tree`.
pub fn page(tree: &Tree, names: &[u8], folder: &File) -> Result<Vec<u8>> {
    let mut entries: Vec<Entry> = folder::list(folder)?;
    entries.retain(|entry| !is_hidden(&entry.name));
    entries.sort_unstable_by(|one, other| {
        lowercase(&one.name).cmp(lowercase(&other.name)).then_with(|| one.name.cmp(&other.name))
    });

    let title = format!("Index of {}/", Text(names));
    let mut page = format!(
        "<!DOCTYPE html>\n<meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>{title}</title>\n<h1>{title}</h1>\n<ul>\n"
    )
    .into_bytes();
    if !names.is_empty() {
        page.extend_from_slice(b"<li><a href=\"../\">../</a></li>\n");
    }
    for Entry { name, kind } in entries {
        let look = || Some(tree.find(&[names, b"/", &name].concat()).ok()?.metadata.kind());
        let slash = match kind.or_else(look) {
            Some(Kind::Regular) => "",
            Some(Kind::Directory) => "/",
            _ => continue,
        };
        let (link, text) = (encode(&name), Text(&name));
        let item = format!("<li><a href=\"{link}{slash}\">{text}{slash}</a></li>\n");
        memory::try_extend(&mut page, item.as_bytes())?;
    }
    memory::try_extend(&mut page, b"</ul>\n")?;
    Ok(page)
}

fn lowercase(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter().map(u8::to_ascii_lowercase)
}

/// Somebody else's bytes, as the text of an HTML element.
struct Text<'a>(&'a [u8]);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self.0).chars().try_for_each(|character| match character {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            _ if character.is_control() => out.write_char(char::REPLACEMENT_CHARACTER),
            _ => out.write_char(character),
        })
    }
}
