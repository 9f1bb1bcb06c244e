//! Window functions, computed for many partitions at a time.
//!
//! DataFusion's window operators work value by value and partition by partition, and take
//! quadratic time for IGNORE NULLS. So a logical plan only names these functions. The planner
//! turns its calls into [`Call`]s, and an [`Evaluator`] runs them over sorted rows.

mod evaluator;
mod frame;
mod long;
mod picks;
mod ranks;
mod totals;
mod values;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, TypeSignature, Volatility, WindowFunctionDefinition, WindowUDF,
    WindowUDFImpl,
};
use serde::{Deserialize, Serialize};
use slipher_common::{Result, SqlError};

pub use self::evaluator::Evaluator;
use self::frame::Frame;
use crate::aggregate::Aggregate;
use crate::dynamic;

/// A function that needs OVER.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Function {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// Takes a BIGINT.
    Ntile,
    /// Takes a value, a BIGINT offset, and perhaps a default of the value's type.
    Lag,
    Lead,
    FirstValue,
    LastValue,
    /// Takes a value and a BIGINT position.
    NthValue,
    RatioToReport,
}

impl Function {
    pub(crate) const NAMES: [(&str, Self); 12] = [
        ("row_number", Self::RowNumber),
        ("rank", Self::Rank),
        ("dense_rank", Self::DenseRank),
        ("percent_rank", Self::PercentRank),
        ("cume_dist", Self::CumeDist),
        ("ntile", Self::Ntile),
        ("lag", Self::Lag),
        ("lead", Self::Lead),
        ("first_value", Self::FirstValue),
        ("last_value", Self::LastValue),
        ("nth_value", Self::NthValue),
        ("ratio_to_report", Self::RatioToReport),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        let found = Self::NAMES.iter().find(|(known, _)| *known == name);
        found.map(|&(_, function)| function)
    }

    pub fn udf(self) -> Arc<WindowUDF> {
        let arguments = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
        let named = Named {
            function: self,
            signature: Signature::one_of(arguments, Volatility::Immutable),
        };
        Arc::new(named.into())
    }

    /// `None` if the result is one of the values of the first argument.
    pub fn own_type(self) -> Option<DataType> {
        match self {
            Self::RowNumber | Self::Ntile => Some(DataType::Int64),
            Self::Rank | Self::DenseRank => Some(DataType::Int32),
            Self::PercentRank | Self::CumeDist | Self::RatioToReport => Some(DataType::Float64),
            Self::Lag | Self::Lead | Self::FirstValue | Self::LastValue | Self::NthValue => None,
        }
    }

    /// Whether a row's result depends only on where the rows before it differ.
    fn counts_rows(self) -> bool {
        matches!(self, Self::RowNumber | Self::Rank | Self::DenseRank)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Named {
    function: Function,
    signature: Signature,
}

impl WindowUDFImpl for Named {
    fn name(&self) -> &str {
        let found = Function::NAMES
            .iter()
            .find(|named| named.1 == self.function);
        found.map_or("", |named| named.0)
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> PlanResult<FieldRef> {
        let of_value = || Some(args.input_fields().first()?.data_type().clone());
        let data_type = self.function.own_type().or_else(of_value);
        let data_type = data_type.ok_or_else(missing_argument)?;
        Ok(Field::new(args.name(), data_type, !self.function.counts_rows()).into())
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> PlanResult<Box<dyn PartitionEvaluator>> {
        Err(SqlError::internal("a window function was run outside its operator").into())
    }
}

fn missing_argument() -> SqlError {
    SqlError::internal("a window function is missing an argument")
}

/// The calls that share a window. The expressions that go with them are the partition keys, the
/// order keys and then each call's arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calls {
    pub partition_keys: usize,
    pub order_keys: usize,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    callee: Callee,
    arguments: usize,
    frame: Frame,
    /// Only for a frame that starts with its partition.
    distinct: bool,
    ignores_nulls: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Callee {
    Function(Function),
    Aggregate(Aggregate),
    /// An aggregate of SUPER values, by its name.
    Dynamic(String),
}

impl Call {
    /// Whether it works on a whole partition at once, however long.
    pub fn needs_all_rows(&self) -> bool {
        matches!(&self.callee, Callee::Aggregate(it) if self.distinct || self.arguments > 1 || it.needs_all_rows())
    }

    pub fn of(WindowFunction { fun, params }: &WindowFunction) -> Result<Self> {
        let callee = match fun {
            WindowFunctionDefinition::AggregateUDF(udf) if dynamic::is_aggregate(udf) => {
                Some(Callee::Dynamic(udf.name().to_owned()))
            }
            WindowFunctionDefinition::AggregateUDF(udf) => {
                Aggregate::of(udf).map(Callee::Aggregate)
            }
            WindowFunctionDefinition::WindowUDF(udf) => {
                Function::named(udf.name()).map(Callee::Function)
            }
        };
        let unknown = || SqlError::internal(format_args!("{} is no window function", fun.name()));
        Ok(Self {
            callee: callee.ok_or_else(unknown)?,
            arguments: params.args.len(),
            frame: Frame::of(&params.window_frame)?,
            distinct: params.distinct,
            ignores_nulls: params.null_treatment == Some(NullTreatment::IgnoreNulls),
        })
    }
}
