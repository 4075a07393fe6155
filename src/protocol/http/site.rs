//! What a path stands for: a file, a folder or a script.
//!
//! **Never stale.** A small file is cached only until more input arrives. Every request that
//! is answered from that copy was therefore sent before the file was read, and no clock or
//! notification has to be trusted. On io_uring that still saves all but one reading per turn.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use rawloop_platform::file::FileType;

use super::document::Document;
use super::reply::Reply;
use super::request::{Method, Request};
use super::status::{MISSING, Result, SPECIAL, Status};
use super::target::{self, Path, Target};
use super::tree::{Found, IN_CGI_BIN, Tree};
use super::{listing, media};

const SCRIPTS: &[u8] = b"/cgi-bin";
const INDEX: &[u8] = b"/index.html";
/// More than the head of a listing's response takes.
const MAX_HEAD_BYTES: usize = 1024;
/// Few enough to search one by one.
const MAX_CACHED: usize = 16;

/// The folder that is served. Neither tree can enter the other, so no script is also a file.
pub struct Site {
    files: Tree,
    scripts: Tree,
    /// By the client's spelling of the path.
    cache: Vec<(String, Document)>,
}

/// An executable that a request has named.
pub struct Script {
    /// The decoded path of the request up to the script's name, and so its path below the root.
    pub name: Vec<u8>,
    /// The rest of that path.
    pub path_info: Vec<u8>,
}

enum Resource {
    Document(Document),
    Listing(Vec<u8>),
    /// A folder that was asked for without its slash, which the links on its page need.
    DirWithoutSlash,
}

impl Site {
    pub fn new(root: &[u8]) -> Self {
        let scripts = [root, SCRIPTS].concat();
        Self {
            files: Tree { top: root.into(), excluded_dir: scripts.clone() },
            scripts: Tree { top: scripts, excluded_dir: root.into() },
            cache: Vec::new(),
        }
    }

    pub fn root(&self) -> &[u8] {
        &self.files.top
    }

    pub fn clear_cache(&mut self) {
        self.cache.clear();
    }

    /// Writes the response, or else gives the script that is to.
    pub fn respond(&mut self, request: &Request<'_>, reply: &mut Reply<'_>) -> Option<Script> {
        self.try_respond(request, reply).unwrap_or_else(|error| {
            reply.refuse(error);
            None
        })
    }

    fn try_respond(
        &mut self,
        request: &Request<'_>,
        reply: &mut Reply<'_>,
    ) -> Result<Option<Script>> {
        let target = Target::split(request.target)?;
        let is_post = request.method == Method::Post;
        let cached = self.cache.iter_mut().find(|(path, _)| path == target.path);
        if let Some((_, document)) = cached.filter(|_| !is_post) {
            document.respond(request, reply);
            return Ok(None);
        }
        let path = target.decode()?;
        if let Some(names @ [b'/', ..]) = path.names.strip_prefix(SCRIPTS) {
            return self.find_script(names, path.is_dir).map(Some);
        }
        let resource = self.find(&path, reply.clock.now)?;
        if is_post {
            reply.status(Status::METHOD_NOT_ALLOWED).field("Allow", "GET, HEAD");
            reply.text_body("Only a script under cgi-bin takes a POST.");
            return Ok(None);
        }
        match resource {
            Resource::Document(mut document) => {
                document.respond(request, reply);
                if document.is_in_memory() && self.cache.len() < MAX_CACHED {
                    self.cache.push((target.path.into(), document));
                }
            }
            Resource::Listing(page) => {
                rawloop_platform::memory::try_reserve(reply.bytes, page.len() + MAX_HEAD_BYTES)?;
                reply.status(Status::OK).page(media::HTML, &page);
            }
            Resource::DirWithoutSlash => {
                // Spelled anew, since to a browser the client's `//name` would be another host.
                let mut location = format!("{}/", target::encode(&path.names));
                if let Some(query) = target.query {
                    location += &format!("?{}", utf8_percent_encode(query, CONTROLS));
                }
                reply.status(Status::MOVED_PERMANENTLY).field("Location", location);
                reply.text_body("A folder's path ends with a slash.");
            }
        }
        Ok(None)
    }

    fn find(&self, Path { names, is_dir }: &Path, now: Duration) -> Result<Resource> {
        if *is_dir {
            let index = Path { names: [names, INDEX].concat(), is_dir: false };
            match self.find(&index, now) {
                Ok(Resource::DirWithoutSlash) | Err(MISSING | SPECIAL) => {}
                index => return index,
            }
        }
        let Found { file, metadata, rest } = self.files.find(names)?;
        if !rest.is_empty() {
            return Err(MISSING);
        }
        match (metadata.kind(), is_dir) {
            (FileType::Regular, false) => {
                Document::new(file, metadata, media::of(names), now).map(Resource::Document)
            }
            (FileType::Regular, true) => Err(MISSING),
            (FileType::Directory, false) => Ok(Resource::DirWithoutSlash),
            (FileType::Directory, true) => {
                listing::page(&self.files, names, &file).map(Resource::Listing)
            }
            _ => Err(SPECIAL),
        }
    }

    fn find_script(&self, names: &[u8], ends_with_slash: bool) -> Result<Script> {
        let Found { metadata, rest, .. } = self.scripts.find(names)?;
        let is_program = metadata.kind() == FileType::Regular && metadata.is_executable();
        if !is_program || self.scripts.is_excluded() {
            return Err(IN_CGI_BIN);
        }
        Ok(Script {
            name: [SCRIPTS, &names[..names.len() - rest.len()]].concat(),
            path_info: [rest, if ends_with_slash { b"/" } else { b"" }].concat(),
        })
    }
}
