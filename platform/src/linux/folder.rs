//! Folders and paths.
