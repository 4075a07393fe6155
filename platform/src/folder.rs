//! Folders and paths: listing one, stepping into one, and finding where a path really leads.

use alloc::vec::Vec;
use core::ffi::CStr;

use crate::file::{File, Kind, WORKING_DIRECTORY};
use crate::os::{self, abi};
use crate::{Errno, Result, memory};

/// A name in a folder.
pub struct Entry {
    /// Any bytes but `/` and NUL.
    pub name: Vec<u8>,
    /// `None` for a symbolic link or a special file, and on a file system that does not say.
    pub kind: Option<Kind>,
}

/// Opening a FIFO would wait for a writer, and opening a terminal could make it ours.
pub(crate) const HARMLESSLY: u32 = abi::O_RDONLY | abi::O_NONBLOCK | os::folder::O_NOCTTY;

/// Opens whatever `path` names, starting from `folder` or else the working directory. It never
/// waits, and fails with `ELOOP` if the last name in `path` is a symbolic link.
///
/// Going down a name at a time, each from the descriptor of the last, therefore follows no link,
/// whatever is renamed meanwhile.
pub fn open_unfollowed(folder: Option<&File>, path: &CStr) -> Result<File> {
    let folder = folder.map_or(WORKING_DIRECTORY, |folder| folder.fd());
    File::open_at(folder, path, HARMLESSLY | os::folder::O_NOFOLLOW)
}

/// Like [`open_unfollowed`], but no name in all of `path` may be a link. Linux has this from 5.6
/// on, and a sandbox may refuse it.
pub fn open_linkless(path: &CStr) -> Result<File> {
    os::folder::open_linkless(path)
}

/// The absolute path, free of links and of `..`, of what `path` leads to.
pub fn real_path(path: &CStr) -> Result<Vec<u8>> {
    path_from(|real| os::folder::real_path(path, real))
}

/// The absolute path of the folder that relative paths start from.
pub fn working_directory() -> Result<Vec<u8>> {
    path_from(os::folder::working_directory)
}

fn path_from(call: impl FnOnce(&mut [u8; os::folder::PATH_MAX]) -> Result<()>) -> Result<Vec<u8>> {
    let mut path = [0; os::folder::PATH_MAX];
    call(&mut path)?;
    Ok(CStr::from_bytes_until_nul(&path).or(Err(Errno::ENAMETOOLONG))?.to_bytes().into())
}

/// Everything in a folder that has just been opened, `.` and `..` included, in no order.
pub fn list(folder: &File) -> Result<Vec<Entry>> {
    use os::folder::{DT_DIR, DT_REG, LENGTH_AT, NAME_AT, TYPE_AT};
    let (mut entries, mut buffer) = (Vec::new(), [0; 32 * 1024]);
    loop {
        let count = os::folder::read_entries(folder.fd(), &mut buffer)?;
        if count == 0 {
            return Ok(entries);
        }
        // The kernel packs records of varying length, each of which states its own.
        let mut records = &buffer[..count];
        while !records.is_empty() {
            let name = CStr::from_bytes_until_nul(&records[NAME_AT..]).or(Err(Errno::EIO))?;
            let kind = match records[TYPE_AT].into() {
                DT_REG => Some(Kind::Regular),
                DT_DIR => Some(Kind::Directory),
                _ => None,
            };
            memory::try_reserve(&mut entries, 1)?;
            entries.push(Entry { name: memory::try_copy(name.to_bytes())?, kind });
            let length = u16::from_ne_bytes([records[LENGTH_AT], records[LENGTH_AT + 1]]);
            records = &records[length.into()..];
        }
    }
}
