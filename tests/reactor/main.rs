//! The event loop, as a `std` program uses it.
