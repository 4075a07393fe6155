//! Finding a file below a folder, and nowhere else.
//!
//! The kernel is never left to follow a link for us. We go down a name at a time, and on meeting a
//! link ask where it really leads, and start again from the top with that path. So whatever is
//! found was reached through real folders only, each of which passed the same checks.
//!
//! The top itself is looked up by its path every time, so it may be deleted and built again.

use alloc::borrow::Cow;
use alloc::ffi::CString;
use alloc::vec::Vec;

use rawloop_platform::Errno;
use rawloop_platform::dir;
use rawloop_platform::file::{File, FileId, FileType, Metadata};

use super::status::{HttpError, MISSING, Result, Status};

const MAX_LINKS: usize = 16;

pub const IN_CGI_BIN: HttpError = Status::FORBIDDEN
    .because("Under cgi-bin, executable files are run as /cgi-bin/NAME and nothing is shown.");

/// A folder and what is below it.
pub struct Tree {
    /// An absolute path, which may lead through links and hidden folders.
    pub top: Vec<u8>,
    /// The path of a folder that is never entered. It is recognised by its [`FileId`], since a
    /// file system may take any number of spellings for one name.
    pub excluded_dir: Vec<u8>,
}

/// The end of a path, or else the first thing on it that is no folder.
pub struct Found<'a> {
    pub file: File,
    pub metadata: Metadata,
    /// What is left of the path.
    pub rest: &'a [u8],
}

/// Where one descent stopped, with the length of the path up to there.
enum Descent {
    At(File, Metadata, usize),
    Link(usize),
}

impl Tree {
    /// `names` are as in a [`Path`](super::target::Path).
    pub fn find<'a>(&self, names: &'a [u8]) -> Result<Found<'a>> {
        if let Some(file) = self.shortcut(names) {
            return Ok(Found { metadata: file.metadata()?, file, rest: &[] });
        }
        let mut path = Cow::from(names);
        for _ in 0..=MAX_LINKS {
            match self.descend(&path)? {
                Descent::At(file, metadata, length) => {
                    // The rest can be longer only if a folder has just been replaced by a file.
                    let start = names.len().checked_sub(path.len() - length).ok_or(MISSING)?;
                    return Ok(Found { file, metadata, rest: &names[start..] });
                }
                Descent::Link(length) => {
                    let (link, rest) = path.split_at(length);
                    path = [&self.resolve(link).ok_or(MISSING)?, rest].concat().into();
                }
            }
        }
        Err(MISSING)
    }

    /// Going down costs three calls for each folder. Where there is no fence to look out for and no
    /// link on the way, the kernel can do it in one.
    fn shortcut(&self, names: &[u8]) -> Option<File> {
        let mut each = names.split(|&byte| byte == b'/').skip(1);
        if each.clone().count() < 2 || each.any(is_hidden) || identity(&self.excluded_dir).is_some()
        {
            return None;
        }
        dir::open_no_symlinks(&c_string(&[&self.top, names]).ok()?).ok()
    }

    fn descend(&self, path: &[u8]) -> Result<Descent> {
        let mut reached = None::<(File, Metadata)>;
        let mut length = 0;
        let mut excluded_dir = None;
        for name in path.split(|&byte| byte == b'/').skip(1) {
            if is_hidden(name) {
                return Err(MISSING);
            }
            length += 1 + name.len();
            let opened = match &reached {
                None => dir::open_nofollow(None, &c_string(&[&self.top, b"/", name])?),
                Some((parent, _)) => dir::open_nofollow(Some(parent), &c_string(&[name])?),
            };
            let file = match opened {
                Err(Errno::ELOOP) => return Ok(Descent::Link(length)),
                opened => opened?,
            };
            let metadata = file.metadata()?;
            if metadata.kind() != FileType::Directory {
                return Ok(Descent::At(file, metadata, length));
            }
            if *excluded_dir.get_or_insert_with(|| identity(&self.excluded_dir))
                == Some(metadata.identity)
            {
                return Err(IN_CGI_BIN);
            }
            reached = Some((file, metadata));
        }
        if let Some((file, metadata)) = reached {
            return Ok(Descent::At(file, metadata, length));
        }
        let top = dir::open_nofollow(None, &c_string(&[&self.top, b"/."])?)?;
        let metadata = top.metadata()?;
        Ok(Descent::At(top, metadata, 0))
    }

    /// The names that a link stands for, if it leads to something in this tree.
    fn resolve(&self, link: &[u8]) -> Option<Vec<u8>> {
        let real = |names| {
            let mut path = dir::realpath(&c_string(&[&self.top, names]).ok()?).ok()?;
            path.pop_if(|last| *last == b'/');
            Some(path)
        };
        let top = real(b"")?;
        let end = real(link)?;
        let names = end.strip_prefix(&top[..])?;
        matches!(names, [] | [b'/', ..]).then(|| names.into())
    }

    /// Whether the top is itself the folder that may not be entered.
    pub fn is_excluded(&self) -> bool {
        identity(&self.top) == identity(&self.excluded_dir)
    }
}

fn identity(path: &[u8]) -> Option<FileId> {
    Some(Metadata::of(&c_string(&[path]).ok()?).ok()?.identity)
}

/// Joins the parts of a path for the kernel.
pub fn c_string(parts: &[&[u8]]) -> Result<CString> {
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    CString::new(bytes).or(Err(MISSING))
}

/// Whether this names a dotfile. HFS+ passes over some invisible characters when it compares names,
/// so they do not count before the dot (Apple's Technical Note 1150).
pub fn is_hidden(mut name: &[u8]) -> bool {
    while let [0xe2, 0x80, 0x8c..=0x8f | 0xaa..=0xae, rest @ ..]
    | [0xe2, 0x81, 0xaa..=0xaf, rest @ ..]
    | [0xef, 0xbb, 0xbf, rest @ ..] = name
    {
        name = rest;
    }
    name.starts_with(b".")
}

#[cfg(test)]
mod tests {
    #[test]
    fn invisible_characters_do_not_disguise_a_dotfile() {
        let names =
            [".git", "\u{200c}.git", "\u{feff}\u{202e}\u{206f}.git", "a.git", "\u{2026}.git"];
        let hidden = names.map(|name| super::is_hidden(name.as_bytes()));
        assert_eq!(hidden, [true, true, true, false, false]);
    }
}
