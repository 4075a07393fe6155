//! Measuring servers: starting them and their generators, scoring a trial, and cleaning up.
//!
//! A [`target`] under one load is a [`trial`], which gives a [`score`]. A [`series`] repeats that
//! over targets, loads and rounds.

mod capacity;
mod child_guard;
mod generators;
mod line_reader;
mod progress;
pub mod score;
pub mod series;
pub mod server_event;
pub mod server_process;
pub mod target;
pub mod trial;
