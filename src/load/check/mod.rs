//! Whether an echo server is right.
