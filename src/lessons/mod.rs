//! Whole servers, one to a file.
