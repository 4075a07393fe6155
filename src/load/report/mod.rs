//! Showing results: as a [`table`], as [`json`], or as a [`page`] of charts such as the [`tour`].

mod chart;
pub mod json;
pub mod page;
pub mod table;
pub mod tour;
