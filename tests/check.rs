//! `rawloop check`.
