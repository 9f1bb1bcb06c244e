//! Binds the statements that write, each as a query for what it writes.

mod columns;
mod insert;
mod merge;
mod modify;

pub use self::columns::{bind_copy, bind_default};
pub use self::insert::{Evaluate, bind_fill, bind_insert};
pub use self::modify::bind_modify;
use crate::BoundQuery;

#[derive(Clone, Debug)]
pub struct BoundWrite {
    /// It does not check NOT NULL.
    pub query: BoundQuery,
    /// The positions of the IDENTITY columns in which a NULL asks for a new value.
    pub generated: Vec<usize>,
}
