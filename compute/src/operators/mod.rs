//! The plan nodes that run on slices.

pub mod analyze;
pub mod blocks;
pub mod delete;
pub mod identity;
pub mod key_filter;
pub mod load;
pub mod progress;
pub mod rounds;
pub mod route;
pub mod rows;
pub mod scan;
#[cfg(test)]
mod testing;
pub mod unload;
pub mod unnest;
pub mod write;
