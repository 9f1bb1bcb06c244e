//! An expression with its SQL type, and the conversions between types.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, Volatility,
    binary_expr, lit,
};
use slipher_common::text::parse::{self, Rounding};
use slipher_common::types::{
    Guise, MAX_DECIMAL_PRECISION, MAX_DECIMAL_SCALE, MAX_VARBYTE_BYTES, MAX_VARCHAR_BYTES, SqlType,
};
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::blanks::without_trailing_blanks;
use slipher_functions::canonical::canonical_float;
use slipher_functions::cast::{CastKind, can_cast, cast, cast_array};
use slipher_functions::dynamic::super_key;
use slipher_functions::{Family, digits, sql_type, type_name};

use crate::LeaderFunction;
use crate::resolve::CONFIG;

/// The most digits of a DECIMAL that Redshift holds in 64 bits.
pub(super) const NARROW_PRECISION: u8 = 19;
pub(super) const TEXT: SqlType = SqlType::Varchar(MAX_VARCHAR_BYTES);

#[derive(Clone, Debug)]
pub(crate) struct Typed {
    /// Its Arrow type is exactly that of `sql_type`.
    pub expr: Expr,
    pub sql_type: SqlType,
    pub(super) origin: Origin,
    /// Whether it may be a string that ends in a blank.
    pub(super) blanks: bool,
}

/// Whether a value's type is its own. Those without one are VARCHAR until something asks for more.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Typed,
    Quoted,
    Null,
    /// A parameter, and the place for the first type that is asked of it.
    Parameter(Rc<OnceCell<SqlType>>),
    /// Typed, but clients know it as a type of the catalog.
    Guised(Guise),
    /// Typed: an OID whose text is a name, and the function that finds that.
    Named(LeaderFunction),
}

impl Typed {
    pub(super) fn new(expr: Expr, sql_type: SqlType) -> Self {
        let blanks = match &expr {
            Expr::Literal(ScalarValue::Utf8View(text), _) => {
                text.as_ref().is_some_and(|text| text.ends_with(' '))
            }
            _ => matches!(sql_type, SqlType::Varchar(_)),
        };
        Self {
            expr,
            sql_type: unqualified(sql_type),
            origin: Origin::Typed,
            blanks,
        }
    }

    pub(super) fn boolean(expr: Expr) -> Self {
        Self::new(expr, SqlType::Boolean)
    }

    pub(crate) fn null() -> Self {
        Self {
            origin: Origin::Null,
            ..Self::new(lit(ScalarValue::Utf8View(None)), SqlType::Varchar(1))
        }
    }

    pub(super) fn text(text: &str) -> Self {
        let bytes = text.len().clamp(1, MAX_VARCHAR_BYTES as usize) as u32;
        Self::new(
            lit(ScalarValue::Utf8View(Some(text.to_owned()))),
            SqlType::Varchar(bytes),
        )
    }

    pub(super) fn quoted(text: &str) -> Self {
        Self {
            origin: Origin::Quoted,
            ..Self::text(text)
        }
    }

    pub(super) fn integer(value: i64) -> Self {
        match i32::try_from(value) {
            Ok(value) => Self::new(lit(value), SqlType::Integer),
            Err(_) => Self::new(lit(value), SqlType::BigInt),
        }
    }

    /// A numeric literal: INTEGER, BIGINT or the DECIMAL that just holds it, and DOUBLE PRECISION
    /// only if none can.
    pub(super) fn number(text: &str) -> Result<Self> {
        if let Ok(value) = text.parse() {
            return Ok(Self::integer(value));
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = exponent
            .parse::<i32>()
            .map_or(i64::from(i32::MAX), i64::from);
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let whole = (whole.trim_start_matches(['-', '+', '0']).len() as i64 + exponent).max(0);
        let scale = (fraction.len() as i64 - exponent).max(0);
        if whole + scale > MAX_DECIMAL_PRECISION.into() || scale > MAX_DECIMAL_SCALE.into() {
            return Ok(Self::new(
                lit(parse::double(text.as_bytes())?),
                SqlType::Double,
            ));
        }
        let (precision, scale) = ((whole + scale).max(1) as u8, scale as u8);
        let value = parse::decimal(
            text.as_bytes(),
            MAX_DECIMAL_PRECISION,
            scale,
            Rounding::HalfUp,
        )?;
        let precision = match i64::try_from(value) {
            Ok(_) => precision,
            Err(_) => precision.max(NARROW_PRECISION + 1),
        };
        let value = ScalarValue::Decimal128(Some(value), precision, scale as i8);
        Ok(Self::new(lit(value), SqlType::Decimal { precision, scale }))
    }

    /// The result of a scalar function on `args`, which is a literal if they all are.
    pub(super) fn call(args: Vec<Self>, build: impl FnOnce(Vec<Expr>) -> Expr) -> Result<Self> {
        let fields: Vec<_> = args.iter().map(Self::field).collect();
        let expr = build(args.into_iter().map(Self::into_argument).collect());
        let Expr::ScalarFunction(call) = &expr else {
            return Err(SqlError::internal("a call is no scalar function"));
        };
        let literals: Vec<_> = call.args.iter().map(Expr::as_literal).collect();
        let arguments = ReturnFieldArgs {
            arg_fields: &fields,
            scalar_arguments: &literals,
        };
        let result = call.func.return_field_from_args(arguments)?;
        let sql_type = type_of(result.data_type())?;

        let constants = literals
            .iter()
            .map(|value| value.cloned().map(ColumnarValue::Scalar));
        let immutable = call.func.signature().volatility == Volatility::Immutable;
        // A call that fails is left for the query to run, since a CASE may never reach it.
        let folded = constants
            .collect::<Option<_>>()
            .filter(|_| immutable)
            .and_then(|args| {
                let value = call.func.invoke_with_args(ScalarFunctionArgs {
                    args,
                    arg_fields: fields,
                    number_rows: 1,
                    return_field: result,
                    config_options: Arc::clone(&CONFIG),
                });
                ScalarValue::try_from_array(&value.ok()?.into_array(1).ok()?, 0).ok()
            });
        Ok(Self::new(folded.map_or(expr, lit), sql_type))
    }

    pub(super) fn is_untyped(&self) -> bool {
        matches!(
            self.origin,
            Origin::Quoted | Origin::Null | Origin::Parameter(_)
        )
    }

    pub(super) fn family(&self) -> Family {
        Family::of(self.sql_type)
    }

    pub(super) fn type_name(&self) -> String {
        match self.is_untyped() {
            true => "unknown".to_owned(),
            false => type_name(&self.sql_type.arrow_type()),
        }
    }

    /// As a function sees it, to which an untyped NULL is of no type at all.
    pub(super) fn field(&self) -> FieldRef {
        let data_type = match self.origin {
            Origin::Null | Origin::Parameter(_) => DataType::Null,
            Origin::Typed | Origin::Quoted | Origin::Guised(_) | Origin::Named(_) => {
                self.sql_type.arrow_type()
            }
        };
        Arc::new(Field::new("", data_type, true))
    }

    fn into_argument(self) -> Expr {
        match self.origin {
            Origin::Null | Origin::Parameter(_) => lit(ScalarValue::Null),
            Origin::Typed | Origin::Quoted | Origin::Guised(_) | Origin::Named(_) => self.expr,
        }
    }

    /// The same kind of value, from another expression.
    pub(super) fn with_expr(&self, expr: Expr) -> Self {
        Self {
            expr,
            sql_type: self.sql_type,
            origin: self.origin.clone(),
            blanks: self.blanks,
        }
    }

    /// Reads a quoted literal that meets a DECIMAL with all its digits, not rounded to that type.
    pub(super) fn beside(self, other: SqlType) -> Result<Self> {
        match (&self.origin, &self.expr, other) {
            (
                Origin::Quoted,
                Expr::Literal(ScalarValue::Utf8View(Some(text)), _),
                SqlType::Decimal { .. },
            ) => Self::number(text.trim_ascii()),
            _ => Ok(self),
        }
    }

    /// What comparisons, sorts and groups see: equal values are then the same bytes.
    pub(super) fn canonical(self) -> Self {
        if self.sql_type == SqlType::Super {
            return Self::new(super_key(self.expr), SqlType::Varbyte(MAX_VARBYTE_BYTES));
        }
        let expr = match self.expr {
            expr if Family::of(self.sql_type) == Family::Float => canonical_float(expr),
            expr if !self.blanks => expr,
            Expr::Literal(ScalarValue::Utf8View(Some(text)), _) => {
                Self::text(text.trim_end_matches(' ')).expr
            }
            expr => without_trailing_blanks(expr),
        };
        Self {
            expr,
            blanks: false,
            ..self
        }
    }

    /// [`Self::canonical`] for a value that is only compared, which an interval is by its length.
    pub(super) fn compared(self) -> Result<Expr> {
        Ok(match self.sql_type {
            SqlType::Interval => super::calls::call("interval_length", vec![self])?.expr,
            _ => self.canonical().expr,
        })
    }

    /// For a function that compares its arguments and returns one, whose blanks must survive.
    pub(super) fn canonical_if_float(self) -> Self {
        match self.family() {
            Family::Float => self.canonical(),
            _ => self,
        }
    }

    /// As a string of any length.
    pub(super) fn into_text(self) -> Result<Self> {
        match self.family() {
            Family::Text if !matches!(self.origin, Origin::Parameter(_)) => Ok(Self {
                origin: Origin::Typed,
                ..self
            }),
            _ => self.coerce(TEXT),
        }
    }

    /// A conversion that the type rules call for.
    pub(crate) fn coerce(self, to: SqlType) -> Result<Self> {
        self.cast(to, CastKind::Explicit)
    }

    pub(crate) fn cast(self, to: SqlType, kind: CastKind) -> Result<Self> {
        if let Origin::Parameter(inferred) = &self.origin {
            // The value itself must not be cut on its way in.
            inferred.get_or_init(|| {
                if Family::of(to) == Family::Text {
                    TEXT
                } else {
                    unqualified(to)
                }
            });
        }
        if matches!(self.origin, Origin::Null | Origin::Parameter(_)) {
            return Ok(Self::new(
                lit(ScalarValue::try_new_null(&to.arrow_type())?),
                to,
            ));
        }
        if let (Origin::Named(name_of), Family::Text) = (&self.origin, Family::of(to)) {
            return super::catalog::call(name_of.clone(), vec![self])?.cast(to, kind);
        }
        super::clock::begin_cast(self, to)?.convert(to, kind)
    }

    fn convert(self, to: SqlType, kind: CastKind) -> Result<Self> {
        let from = self.sql_type;
        if !can_cast(&from.arrow_type(), to, kind) {
            let message = format!("cannot cast type {} to {to}", self.type_name());
            return Err(SqlError::new(SqlState::CannotCoerce, message));
        }
        if self.fits(to, kind) {
            return Ok(Self {
                sql_type: to,
                origin: Origin::Typed,
                ..self
            });
        }
        if from == SqlType::TimeTz && Family::of(to) == Family::Text {
            // Arrow holds a TIMETZ as it does a TIME, so only the binder knows of its zone.
            let time = Self::new(self.expr, SqlType::Time).coerce(TEXT)?;
            let zoned = binary_expr(time.expr, Operator::StringConcat, Self::text("+00").expr);
            return Self::new(zoned, TEXT).cast(to, kind);
        }
        if matches!((from, to), (SqlType::Char(_), SqlType::Varbyte(_))) {
            return super::strings::padded(self)?.convert(to, kind);
        }
        if let Expr::Literal(value, _) = &self.expr {
            match cast_literal(value, to, kind) {
                Ok(value) => return Ok(Self::new(lit(value), to)),
                Err(error) if self.is_untyped() || kind == CastKind::Assignment => {
                    return Err(error);
                }
                // A CASE may never reach it.
                Err(_) => {}
            }
        }
        // DataFusion's optimizer sees through its own casts, but only these are safe to leave to it.
        let expr = match is_lossless(from, to) {
            true => Expr::Cast(Cast::new(Box::new(self.expr), to.arrow_type())),
            false => cast(self.expr, to, kind),
        };
        let mut value = Self::new(expr, to);
        value.blanks &= matches!(Family::of(from), Family::Text | Family::Bytes);
        Ok(value)
    }

    /// Whether every value is one of `to` already.
    fn fits(&self, to: SqlType, kind: CastKind) -> bool {
        use SqlType::{Char, Time, TimeTz, Varbyte, Varchar};
        match (self.sql_type, to) {
            // A computed string has the greatest length in name only, and may exceed it.
            (TEXT, _) if kind == CastKind::Assignment => false,
            (Varbyte(MAX_VARBYTE_BYTES), _) if kind == CastKind::Assignment => false,
            (Char(from), Char(to) | Varchar(to))
            | (Varchar(from), Varchar(to))
            | (Varbyte(from), Varbyte(to)) => from <= to,
            (Time | TimeTz, Time | TimeTz) => true,
            (from, to) => from == to,
        }
    }
}

/// An interval's qualifier acts on a value that is stored or cast, and no further.
fn unqualified(sql_type: SqlType) -> SqlType {
    match sql_type {
        SqlType::IntervalTo(_) => SqlType::Interval,
        other => other,
    }
}

pub(super) fn cast_literal(
    value: &ScalarValue,
    to: SqlType,
    kind: CastKind,
) -> Result<ScalarValue> {
    Ok(ScalarValue::try_from_array(
        &cast_array(&value.to_array()?, to, kind)?,
        0,
    )?)
}

fn is_lossless(from: SqlType, to: SqlType) -> bool {
    use SqlType::{BigInt, Decimal, Double, Integer, Real, SmallInt};
    match (from, to, digits(from)) {
        (SmallInt, Integer | BigInt, _)
        | (Integer, BigInt, _)
        | (SmallInt | Integer | Real, Double, _) => true,
        // DECIMAL(19) is held in 64 bits, which not every 19 digits fit.
        (_, Decimal { precision: 19, .. }, Some((from_precision, from_scale)))
            if from != BigInt =>
        {
            digits(to).is_some_and(|(_, scale)| {
                scale >= from_scale && from_precision - from_scale + scale < 19
            })
        }
        (_, Decimal { precision, scale }, Some((from_precision, from_scale))) => {
            scale >= from_scale && precision - scale >= from_precision - from_scale
        }
        _ => false,
    }
}

/// The SQL type of a function's result.
pub(super) fn type_of(data_type: &DataType) -> Result<SqlType> {
    match sql_type(data_type) {
        Some(SqlType::Varbyte(_)) => Some(SqlType::Varbyte(MAX_VARBYTE_BYTES)),
        other => other,
    }
    .filter(|sql_type| sql_type.arrow_type() == *data_type)
    .ok_or_else(|| SqlError::internal(format_args!("a function returns {data_type}")))
}
