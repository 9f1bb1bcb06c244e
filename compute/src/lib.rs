//! A compute node: it stores slices and runs its share of each plan.
//!
//! Modules import only those to their right:
//!
//! ```text
//! service > operators > (formats), slice > (segment)
//! ```

mod operators;
mod service;
mod slice;

pub use service::{Lanes, Node};
