//! Stand-ins for operators, casts and functions, whose meaning waits for their operands' types.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, TableSource, TypeSignature, Volatility,
};
use slipher_common::checkpoint::checkpoint;
use slipher_common::types::SqlType;
use sqlparser::ast::BinaryOperator;

use crate::Series;
use crate::data_type::CatalogType;
use crate::statement::TableName;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Its operand, hidden from `SqlToRel`, which would otherwise act on its type or its value.
    Opaque,
    /// A subquery or a test of one, numbered, since `SqlToRel` gives different ones the same name.
    Subquery(usize),
    /// A numeric literal that is no BIGINT, as written.
    Number(String),
    /// `$1` is 0.
    Parameter(usize),
    Cast(SqlType),
    CatalogCast(CatalogType),
    TryCast(SqlType),
    Plus,
    Minus,
    Not,
    Complement,
    Binary(BinaryOperator),
    DistinctFrom {
        negated: bool,
    },
    /// Follows the keys of a GROUP BY, and lists the positions of those in each set.
    GroupingSets(Vec<Vec<usize>>),
    Grouping,
    /// An aggregate's argument that orders its rows.
    SortKey {
        descending: bool,
        nulls_first: bool,
    },
    /// A row value IN a subquery. If it `filters`, NULL is as good as false.
    RowIn {
        negated: bool,
        filters: bool,
    },
    Function(String),
    /// A function that stands behind some syntax, and that SQL cannot call by name.
    Helper(String),
    /// One that is called by its schema's name too, and so is a user's.
    QualifiedFunction(TableName),
    Aggregate(String),
    Window(String),
}

/// A function that takes anything and returns an untyped NULL, so that DataFusion's type rules
/// have nothing to object to.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Pending {
    op: Op,
    name: String,
    signature: Signature,
}

/// In `SqlToRel`'s longest loops, this and [`ScalarUDFImpl::name`] are all that it calls of ours.
impl Hash for Pending {
    fn hash<H: Hasher>(&self, state: &mut H) {
        checkpoint();
        self.name.hash(state);
    }
}

impl Op {
    /// Differs between any two operations, since `SqlToRel` tells expressions apart by name.
    pub(super) fn name(&self) -> String {
        format!("{self:?}")
    }

    pub(super) fn pending(self) -> Pending {
        let arguments = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
        let signature = Signature::one_of(arguments, Volatility::Immutable);
        Pending {
            name: self.name(),
            op: self,
            signature,
        }
    }

    pub(super) fn call(self, args: Vec<Expr>) -> Expr {
        ScalarUDF::from(self.pending()).call(args)
    }

    pub(crate) fn of_scalar(function: &ScalarUDF) -> Option<&Self> {
        Some(&function.inner().downcast_ref::<Pending>()?.op)
    }

    pub(crate) fn of_aggregate(function: &AggregateUDF) -> Option<&Self> {
        Some(&function.inner().downcast_ref::<Pending>()?.op)
    }
}

macro_rules! untyped_function {
    () => {
        fn name(&self) -> &str {
            checkpoint();
            &self.name
        }

        fn signature(&self) -> &Signature {
            &self.signature
        }

        fn return_type(&self, _: &[DataType]) -> Result<DataType> {
            Ok(DataType::Null)
        }
    };
}

impl ScalarUDFImpl for Pending {
    untyped_function!();

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} was run before it was typed", self.name)
    }
}

impl AggregateUDFImpl for Pending {
    untyped_function!();

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("{} was run before it was typed", self.name)
    }
}

/// A call of `generate_series`, with its arguments.
pub(crate) struct PendingSeries(pub Vec<Expr>);

impl TableSource for PendingSeries {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new(
            Series::NAME,
            DataType::Null,
            true,
        )]))
    }
}
