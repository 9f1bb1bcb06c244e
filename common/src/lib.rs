//! What the leader and the compute nodes must agree on: ids, types, errors, text forms,
//! the distribution hash, and the specs of the plan nodes that cross the wire.

pub mod access;
pub mod allocator;
pub mod array;
pub mod aside;
pub mod checkpoint;
pub mod distribution;
pub mod encoding;
pub mod error;
pub mod fault;
pub mod files;
pub mod function;
pub mod ids;
pub mod interval;
pub mod json;
pub mod lexicon;
pub mod load;
pub mod row_id;
pub mod source;
pub mod spec;
pub mod stats;
pub mod stored;
pub mod stream;
pub mod table;
pub mod text;
pub mod types;
pub mod unload;
pub mod unnest;
pub mod zone;

pub use error::{Result, SqlError, SqlState};
