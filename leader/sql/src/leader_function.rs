//! Functions that only the leader can run, since they look into its catalog or its sessions.
//!
//! They work a row at a time, which suits the few rows of system tables. A call with constant
//! arguments is worked out as it is bound, and so may stand in any query.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use slipher_common::Result;
use slipher_common::text::parse;
use slipher_common::types::SqlType;

/// The arguments of one call. As in PostgreSQL, most functions give NULL for a NULL, and
/// are then not called.
pub struct Args<'a>(pub &'a [ScalarValue]);

impl Args<'_> {
    pub fn is_null(&self, position: usize) -> bool {
        self.0.get(position).is_none_or(ScalarValue::is_null)
    }

    pub fn is_text(&self, position: usize) -> bool {
        self.0[position].try_as_str().is_some()
    }

    pub fn text(&self, position: usize) -> String {
        self.0[position].to_string()
    }

    pub fn integer(&self, position: usize) -> Result<i64> {
        parse::bigint(self.text(position).as_bytes())
    }

    /// One that is out of range is no object's.
    pub fn oid(&self, position: usize) -> Result<u32> {
        Ok(self.integer(position)?.try_into().unwrap_or(u32::MAX))
    }

    pub fn flag(&self, position: usize) -> Result<bool> {
        parse::boolean(self.text(position).as_bytes())
    }
}

type Body = dyn Fn(&Args) -> Result<ScalarValue> + Send + Sync;

#[derive(Clone)]
pub struct LeaderFunction {
    name: String,
    pub(crate) returns: SqlType,
    signature: Signature,
    /// How many of the first arguments must not be NULL for a call to be made.
    needed_args: usize,
    body: Arc<Body>,
}

impl LeaderFunction {
    /// What `body` gives is cast to `returns`.
    pub fn new(
        name: &str,
        returns: SqlType,
        body: impl Fn(&Args) -> Result<ScalarValue> + Send + Sync + 'static,
    ) -> Self {
        let arguments = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
        Self {
            name: name.to_owned(),
            returns,
            // It reads one version of the catalog.
            signature: Signature::one_of(arguments, Volatility::Immutable),
            needed_args: usize::MAX,
            body: Arc::new(body),
        }
    }

    /// For one that has an effect.
    pub fn volatile(mut self) -> Self {
        self.signature.volatility = Volatility::Volatile;
        self
    }

    /// For one that is called even if the arguments after the first `needed_args` are NULL.
    pub fn needing(self, needed_args: usize) -> Self {
        Self {
            needed_args,
            ..self
        }
    }

    fn is_called_by(expr: &Expr) -> bool {
        matches!(expr, Expr::ScalarFunction(call) if call.func.inner().downcast_ref::<Self>().is_some())
    }

    pub fn is_within(expr: &Expr) -> bool {
        expr.exists(|part| Ok(Self::is_called_by(part)))
            .unwrap_or_default()
    }

    pub fn is_in(plan: &LogicalPlan) -> Result<bool> {
        let mut is_found = false;
        plan.apply(|node| {
            node.apply_expressions(|expr| {
                is_found |= Self::is_within(expr);
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        Ok(is_found)
    }

    pub(crate) fn call(&self, args: &[ScalarValue]) -> Result<ScalarValue> {
        let value = match args.iter().take(self.needed_args).any(ScalarValue::is_null) {
            true => ScalarValue::Null,
            false => (self.body)(&Args(args))?,
        };
        Ok(value.cast_to(&self.returns.arrow_type())?)
    }
}

impl ScalarUDFImpl for LeaderFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.returns.arrow_type())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let results = (0..call.number_rows).map(|row| {
            let args = call.args.iter().map(|arg| match arg {
                ColumnarValue::Array(array) => ScalarValue::try_from_array(array, row),
                ColumnarValue::Scalar(value) => Ok(value.clone()),
            });
            self.call(&args.collect::<Result<Vec<_>, _>>()?)
        });
        Ok(ColumnarValue::Array(
            match results.collect::<Result<Vec<_>>>()? {
                none if none.is_empty() => new_empty_array(&self.returns.arrow_type()),
                results => ScalarValue::iter_to_array(results)?,
            },
        ))
    }
}

/// Within a statement, a name means one function.
impl PartialEq for LeaderFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for LeaderFunction {}

impl Hash for LeaderFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for LeaderFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
