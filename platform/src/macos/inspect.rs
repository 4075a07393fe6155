//! What another process costs.
