//! The event loop beside its peers.

fn main() {}
