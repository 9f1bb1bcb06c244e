//! What a statement is bound against, and what comes of it.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableSource};
use slipher_common::Result;
use slipher_common::function::SqlFunction;
use slipher_common::ids::{QueryId, TableId};
use slipher_common::source::Relation;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::zone::Zone;

use crate::LeaderFunction;
use crate::statement::TableName;

#[derive(Clone, Copy)]
pub enum Transfer {
    Copy,
    Unload,
}

pub trait Catalog {
    /// A [`Relation`], or for a view a [`crate::Derived`]. Fails with 42P01
    /// if there is no such thing. `as_of` is the text of a timestamp.
    fn source(&self, name: &TableName, as_of: Option<&str>) -> Result<Arc<dyn TableSource>>;

    /// Whether it is a system table whose rows the leader has.
    fn is_system(&self, _: &Relation) -> bool {
        false
    }

    /// Tells whether two names mean one relation.
    fn identity(&self, _: &TableName) -> Option<TableId> {
        None
    }

    /// The SQL functions that a call by this name can mean, no two with the same signature.
    fn functions(&self, _: &TableName) -> Result<Vec<Arc<SqlFunction>>> {
        Ok(Vec::new())
    }

    /// Those that can be called without a schema.
    fn function_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// The function of the catalog or the sessions that takes so many arguments.
    fn leader_function(&self, _name: &str, _arguments: usize) -> Option<LeaderFunction> {
        None
    }

    /// Fails if the user may not call one of those that [`Self::functions`] gave.
    fn check_call(&self, _: &Arc<SqlFunction>) -> Result<()> {
        Ok(())
    }

    /// The query and the row count of the session's last COPY, or UNLOAD.
    fn last_transfer(&self, _: Transfer) -> Option<(QueryId, u64)> {
        None
    }

    /// The first schema of the search path that exists.
    fn current_schema(&self) -> Option<&str> {
        None
    }
}

/// A session's settings, as CURRENT_SETTING and SET_CONFIG see them.
pub trait Settings: Send + Sync {
    fn get(&self, name: &str) -> Result<String>;

    /// Each name with its value.
    fn all(&self) -> Vec<(String, String)>;

    /// No value restores the default. A `local` one lasts until the transaction ends.
    fn set(&self, name: &str, value: Option<&str>, local: bool) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a dyn Catalog,
    pub user: &'a str,
    pub database: &'a str,
    pub process_id: i32,
    /// Since 1970, in UTC.
    pub statement_start_micros: i64,
    pub transaction_start_micros: i64,
    pub zone: Zone,
    /// `None` outside a session.
    pub settings: Option<&'a dyn Settings>,
    pub parameters: Parameters<'a>,
}

/// What is known of `$1`, `$2` and so on.
#[derive(Clone, Copy, Debug)]
pub enum Parameters<'a> {
    /// For Describe. A type that is `None` or missing is inferred, and the plan must not be run.
    Declared(&'a [Option<SqlType>]),
    /// The values, which become literals.
    Bound(&'a [(SqlType, ScalarValue)]),
}

#[derive(Clone, Debug)]
pub struct BoundQuery {
    /// Not optimized, but with every coercion explicit. Its fields match `columns` by position,
    /// not by name.
    pub plan: LogicalPlan,
    pub columns: Vec<ResultColumn>,
    /// For each column, whether it may hold a string that ends in a blank.
    pub trailing_blanks: Vec<bool>,
    pub parameter_types: Vec<SqlType>,
    /// The positions of those that are compared with an `oid`.
    pub oid_parameters: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct BoundArguments {
    pub values: Vec<(SqlType, ScalarValue)>,
    /// Those of the EXECUTE itself, whose arguments may come through the protocol.
    pub parameter_types: Vec<SqlType>,
}

/// Where the values of each column come from in a COPY.
#[derive(Clone, Debug)]
pub struct CopyTargets {
    /// The table positions of the input's fields.
    pub loaded: Vec<usize>,
    /// For each other column, its position and an expression of its type that reads no column.
    pub defaults: Vec<(usize, Expr)>,
    /// Those of the others that are IDENTITY columns.
    pub generated: Vec<usize>,
}

/// The source of a scan of `generate_series`. `stop` is included, and `step` is not zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Series {
    pub start: i64,
    pub stop: i64,
    pub step: i64,
}

impl Series {
    pub const NAME: &str = "generate_series";

    pub fn of(scan: &TableScan) -> Option<&Self> {
        (scan.source.as_ref() as &dyn Any).downcast_ref()
    }

    pub fn sql_type(&self) -> SqlType {
        match (i32::try_from(self.start), i32::try_from(self.stop)) {
            (Ok(_), Ok(_)) => SqlType::Integer,
            _ => SqlType::BigInt,
        }
    }
}

impl TableSource for Series {
    fn schema(&self) -> SchemaRef {
        let field = Field::new(Self::NAME, self.sql_type().arrow_type(), false);
        Arc::new(Schema::new(vec![field]))
    }
}
