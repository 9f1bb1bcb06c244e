//! How large a statement may be.
//!
//! Syntax trees and plans are walked by recursion, here and in every later step, so their depth
//! is bounded where it is first known. The bounds suit [`STACK_BYTES`] in an unoptimised build.

use slipher_common::{SqlError, SqlState};

/// The stack that every thread which plans or runs a statement needs. It is address space: only
/// what a statement reaches takes memory.
pub const STACK_BYTES: usize = 128 << 20;

pub const MAX_STATEMENT_BYTES: usize = 16 << 20;
pub const MAX_COLUMNS: usize = 1600;
pub const MAX_IDENTIFIER_BYTES: usize = 127;
pub const MAX_SORT_KEY_COLUMNS: usize = 400;
pub const MAX_INTERLEAVED_COLUMNS: usize = 8;
pub const MAX_PARAMETERS: usize = 65535;
pub const MAX_FUNCTION_PARAMETERS: usize = 32;
pub const MAX_ROW_FIELDS: usize = 100;
pub const MAX_GROUPING_SETS: usize = 4096;
/// A set's id has a bit for each key, and 12 more to tell repeated sets apart.
pub const MAX_GROUPING_SET_KEYS: usize = 50;

/// UNIONs, INTERSECTs and EXCEPTs in one statement.
pub const MAX_SET_OPERATORS: usize = 1000;
/// Parentheses, calls and CASEs inside one another. A subquery counts twice.
pub const MAX_NESTING: usize = 400;
/// The depth of a syntax tree, in links of a chain of ANDs or ORs. Other nodes count for more.
pub const MAX_SYNTAX_DEPTH: usize = 3200;
/// The parts of expressions that are written out again, for aliases or for row values.
pub const MAX_COPIED_NODES: usize = 50_000;
/// SQL functions that call one another, and what writing them out may come to.
pub const MAX_FUNCTION_NESTING: usize = 32;
pub const MAX_INLINED_DEPTH: usize = 1000;
pub const MAX_INLINED_NODES: usize = 100_000;
/// Views that read one another.
pub const MAX_VIEW_NESTING: usize = 100;
/// Operators above one another in a plan, and in all, with every WITH query written out.
pub const MAX_PLAN_DEPTH: usize = 1000;
pub const MAX_PLAN_NODES: usize = 20_000;

pub(crate) fn too_complex() -> SqlError {
    SqlError::new(SqlState::StatementTooComplex, "statement is too complex")
        .detail("It has too many operators, joins or subqueries inside or after one another.")
}

/// `what` is a plural, such as "tables".
pub fn too_many_columns(what: &str) -> SqlError {
    SqlError::new(
        SqlState::TooManyColumns,
        format!("{what} can have at most {MAX_COLUMNS} columns"),
    )
}

/// Of an array of the catalog that is turned into rows.
pub const MAX_ARRAY_ROWS: usize = MAX_COLUMNS;
