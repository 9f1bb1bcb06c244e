//! A [`Builtin`] as DataFusion calls it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError};

use super::{Builtin, Call};
use crate::cast::convert;
use crate::kernel;
use crate::types::sql_type;

/// A call whose type stays as it is now, whatever the optimizer does to its arguments.
///
/// The type of `ROUND(x, 1)` depends on the literal. Without this, the type of `ROUND(x, 0 + 1)`
/// would change when the sum is folded.
pub fn scalar_call(function: Arc<ScalarUDF>, args: Vec<Expr>) -> Expr {
    let is_computed = |index| !matches!(args.get(index), None | Some(Expr::Literal(..)));
    let function = match function.inner().downcast_ref::<Function>() {
        Some(&Function { builtin, .. }) if builtin.literal.is_some_and(is_computed) => Builtin {
            literal: None,
            ..builtin
        }
        .udf(),
        _ => function,
    };
    Expr::ScalarFunction(ScalarFunction::new_udf(function, args))
}

/// The types that one of our functions converts such arguments to, if it takes them.
pub fn parameter_types(
    function: &ScalarUDF,
    args: impl Iterator<Item = FieldRef>,
) -> Option<Vec<SqlType>> {
    let Function { builtin, .. } = function.inner().downcast_ref()?;
    let types: Vec<_> = args.map(|field| field.data_type().clone()).collect();
    builtin.parameter_types(&types).ok()
}

pub fn is_helper(function: &ScalarUDF) -> bool {
    let ours = function.inner().downcast_ref::<Function>();
    ours.is_some_and(|ours| ours.builtin.is_helper)
}

pub fn is_ours(function: &ScalarUDF) -> bool {
    function.inner().is::<Function>()
}

impl Builtin {
    pub fn udf(&self) -> Arc<ScalarUDF> {
        // Any arguments pass DataFusion's check, so that ours gives the error.
        let signature = Signature::user_defined(Volatility::Immutable);
        Arc::new(ScalarUDF::from(Function {
            builtin: *self,
            signature,
        }))
    }
}

#[derive(Debug)]
struct Function {
    builtin: Builtin,
    signature: Signature,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), self.builtin.literal) == (other.name(), other.builtin.literal)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.name(), self.builtin.literal).hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, args: &[DataType]) -> datafusion::error::Result<Vec<DataType>> {
        Ok(args.to_vec())
    }

    fn return_type(&self, args: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.builtin.result_type(args, &[])?.arrow_type())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> datafusion::error::Result<FieldRef> {
        let types = kernel::argument_types(&args);
        let result = self.builtin.result_type(&types, args.scalar_arguments)?;
        let field = kernel::strict_field(self.name(), result.arrow_type(), &args);
        Ok(match self.builtin.strict {
            true => field,
            false => Arc::new(Arc::unwrap_or_clone(field).with_nullable(true)),
        })
    }

    fn is_strict(&self) -> bool {
        self.builtin.strict
    }

    fn preimage(
        &self,
        args: &[Expr],
        result: &Expr,
        context: &SimplifyContext,
    ) -> datafusion::error::Result<PreimageResult> {
        let range = crate::preimage::of_call(self.name(), args, result, context);
        Ok(range.unwrap_or(PreimageResult::None))
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let given: Vec<_> = call.args.iter().map(ColumnarValue::data_type).collect();
        let types = self.builtin.parameter_types(&given)?;
        let result = sql_type(call.return_type())
            .ok_or_else(|| SqlError::internal("a function's result has no SQL type"))?;
        kernel::evaluate(&call.args, |args| {
            let args = args.iter().zip(&types).map(|(arg, &to)| convert(arg, to));
            let call = Call::new(
                args.collect::<Result<_>>()?,
                &types,
                result,
                &call.config_options,
            );
            convert(&(self.builtin.kernel)(&call)?, result)
        })
    }
}
