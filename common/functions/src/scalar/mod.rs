//! Scalar functions that SQL calls by name, and the helpers that only the binder calls.
//!
//! Each is a [`Builtin`]: its names, its parameters, a rule for its result type, and a kernel.
//! The kernel gets arguments already converted as its parameters ask.

mod bits;
mod by_row;
mod call;
mod conditional;
mod datepart;
mod datetime;
mod formatting;
mod hash;
mod json;
mod math;
mod murmur;
mod regexp;
mod spans;
mod string;
#[cfg(test)]
mod tests;
mod udf;
mod varbyte;
mod words;
mod zone;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use slipher_common::Result;
use slipher_common::types::{MAX_VARBYTE_BYTES, SqlType};

use crate::types::{Family, TEXT, no_such_function, sql_type};
use call::Call;
pub(crate) use datepart::Part;
pub use datepart::is_date_part;
pub(crate) use json::operators::SUPER_KEY;
pub use udf::{is_helper, is_ours, parameter_types, scalar_call};
pub use words::with_backslash_escapes;

pub fn builtins() -> impl Iterator<Item = &'static Builtin> {
    [
        bits::FUNCTIONS,
        conditional::FUNCTIONS,
        datetime::FUNCTIONS,
        formatting::FUNCTIONS,
        spans::FUNCTIONS,
        zone::FUNCTIONS,
        json::build::FUNCTIONS,
        json::inspect::FUNCTIONS,
        json::operators::FUNCTIONS,
        json::search::FUNCTIONS,
        json::text::FUNCTIONS,
        math::FUNCTIONS,
        hash::FUNCTIONS,
        murmur::FUNCTIONS,
        regexp::FUNCTIONS,
        string::FUNCTIONS,
        varbyte::FUNCTIONS,
        words::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

/// What an argument may be, and what it is converted to. A string or a SUPER value is read as
/// the type wanted.
#[derive(Clone, Copy, Debug)]
pub enum Param {
    /// Anything with a text form, as VARCHAR.
    Text,
    /// Bytes, as they are.
    Bytes,
    /// A number, as BIGINT.
    Integer,
    /// A number, as DOUBLE PRECISION.
    Float,
    /// A number, as it is.
    Number,
    /// A date or a timestamp, as it is.
    Moment,
    /// A date, a time or a timestamp, as it is.
    Datetime,
    /// Anything that a SUPER value can hold, as one.
    Super,
    /// Anything, as it is.
    Any,
}

impl Param {
    fn accept(self, arg: &DataType) -> Option<SqlType> {
        use Family as F;
        let given = sql_type(arg).or(arg.is_null().then_some(TEXT))?;
        let family = match Family::of(given) {
            F::Super => F::Text,
            family => family,
        };
        match (self, family) {
            (Self::Super, _) => (family.is_number() || matches!(family, F::Boolean | F::Text))
                .then_some(SqlType::Super),
            (Self::Text, _) => (family != F::Bytes).then_some(TEXT),
            (Self::Bytes, F::Text) => Some(SqlType::Varbyte(MAX_VARBYTE_BYTES)),
            (Self::Bytes, _) => (family == F::Bytes).then_some(given),
            (Self::Any, _) => Some(given),
            (Self::Integer, _) => {
                (family.is_number() || family == F::Text).then_some(SqlType::BigInt)
            }
            (Self::Float | Self::Number, F::Text) => Some(SqlType::Double),
            (Self::Float, _) => family.is_number().then_some(SqlType::Double),
            (Self::Number, _) => family.is_number().then_some(given),
            (Self::Moment | Self::Datetime, F::Text) => Some(SqlType::Timestamp),
            (Self::Moment, _) => matches!(family, F::Date | F::Timestamp).then_some(given),
            (Self::Datetime, _) => {
                matches!(family, F::Date | F::Time | F::Timestamp).then_some(given)
            }
        }
    }
}

/// The arguments of a call, as the planner sees them.
pub struct Planned<'a> {
    pub types: &'a [SqlType],
    /// The argument named by [`Builtin::typed_by_literal`], if it is a literal.
    pub literal: Option<&'a ScalarValue>,
}

#[derive(Clone, Copy, Debug)]
enum Returns {
    Fixed(SqlType),
    /// `None` if the function does not take such arguments.
    By(fn(&Planned) -> Option<SqlType>),
}

#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// The first is the one that plans show.
    pub names: &'static [&'static str],
    params: &'static [Param],
    /// How many of the last parameters may be left out.
    optional: usize,
    /// Whether the last parameter may be repeated.
    variadic: bool,
    returns: Returns,
    literal: Option<usize>,
    /// Whether the result is NULL exactly when an argument is.
    strict: bool,
    /// Whether it only stands behind an operator, a cast or another function.
    is_helper: bool,
    kernel: fn(&Call) -> Result<ArrayRef>,
}

impl Builtin {
    /// A strict function that returns VARCHAR, until told otherwise.
    pub const fn new(
        names: &'static [&'static str],
        params: &'static [Param],
        kernel: fn(&Call) -> Result<ArrayRef>,
    ) -> Self {
        Self {
            names,
            params,
            optional: 0,
            variadic: false,
            returns: Returns::Fixed(TEXT),
            literal: None,
            strict: true,
            is_helper: false,
            kernel,
        }
    }

    /// Keeps SQL from calling it by name. It may rely on what the binder does to its arguments.
    const fn helper(self) -> Self {
        Self {
            is_helper: true,
            ..self
        }
    }

    const fn optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    const fn returns(self, result: SqlType) -> Self {
        Self {
            returns: Returns::Fixed(result),
            ..self
        }
    }

    pub const fn returns_by(self, rule: fn(&Planned) -> Option<SqlType>) -> Self {
        Self {
            returns: Returns::By(rule),
            ..self
        }
    }

    /// Shows the result rule the value of this argument.
    const fn typed_by_literal(self, index: usize) -> Self {
        Self {
            literal: Some(index),
            ..self
        }
    }

    const fn variadic(self) -> Self {
        Self {
            variadic: true,
            ..self
        }
    }

    const fn handles_nulls(self) -> Self {
        Self {
            strict: false,
            ..self
        }
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    fn parameter_types(&self, args: &[DataType]) -> Result<Vec<SqlType>> {
        let arity = self.params.len() - self.optional..=if self.variadic {
            usize::MAX
        } else {
            self.params.len()
        };
        let repeated = self.params.last().into_iter().cycle();
        let types = (self.params.iter().chain(repeated))
            .zip(args)
            .map(|(param, arg)| param.accept(arg));
        types
            .collect::<Option<_>>()
            .filter(|_| arity.contains(&args.len()))
            .ok_or_else(|| no_such_function(self.name(), args))
    }

    fn result_type(&self, args: &[DataType], literals: &[Option<&ScalarValue>]) -> Result<SqlType> {
        let types = &self.parameter_types(args)?;
        let literal = self.literal.and_then(|index| *literals.get(index)?);
        match self.returns {
            Returns::Fixed(result) => Ok(result),
            Returns::By(rule) => {
                rule(&Planned { types, literal }).ok_or_else(|| no_such_function(self.name(), args))
            }
        }
    }
}
