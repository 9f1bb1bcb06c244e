//! SQL functions, operators and casts with Redshift's results.
//!
//! Each is a DataFusion UDF, so the same code folds a constant on the leader and runs over a
//! batch on a compute node. They take their arguments as they come and convert them themselves:
//! DataFusion's coercion, whose rules are not Redshift's, never adds a cast in front of one.
//!
//! To add a scalar function, add a row to the table of one of the files in `scalar/`.

pub mod aggregate;
pub mod arithmetic;
pub mod blanks;
mod calendar;
pub mod canonical;
pub mod cardinality;
pub mod cast;
pub mod codec;
mod decimal;
pub mod dynamic;
mod kernel;
mod pattern;
mod preimage;
mod registry;
mod scalar;
mod template;
#[cfg(test)]
mod testing;
mod types;
pub mod window;

pub use registry::{
    aggregate_function, aggregate_function_names, is_helper, scalar_function,
    scalar_function_names, window_function, window_function_names,
};
pub use scalar::{is_date_part, parameter_types, scalar_call, with_backslash_escapes};
pub use types::{Family, digits, sql_type, type_name};
