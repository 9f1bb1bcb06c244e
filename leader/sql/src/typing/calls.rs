//! Calls of scalar functions.
//!
//! The functions decide their own result types, but in Arrow's terms. What Arrow cannot say, a
//! length, a zone or the absence of trailing blanks, is carried through them here.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{ReturnFieldArgs, ScalarUDF};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::{Family, scalar_call, scalar_function};

use super::unify::{self, exactly};
use super::value::{Origin, TEXT, Typed};
use super::{clock, conditional, strings};
use crate::{Context, Transfer};

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Clients read PostgreSQL's version from the start, and tell Redshift by the end.
const VERSION: &str = concat!(
    "PostgreSQL 8.0.2 on Slipher ",
    env!("CARGO_PKG_VERSION"),
    ", Redshift 1.0.0"
);

/// The value of a function without arguments that is constant for a statement.
pub(super) fn session_value(context: &Context, name: &str) -> Option<Result<Typed>> {
    let moment = |micros, to| clock::instant(micros).coerce(to);
    let (statement, transaction) = (
        context.statement_start_micros,
        context.transaction_start_micros,
    );
    let bigint = |value| Typed::integer(value).coerce(SqlType::BigInt);
    let last = |kind| context.catalog.last_transfer(kind);
    let last_id = |kind| bigint(last(kind).map_or(-1, |(query, _)| query.0.cast_signed()));
    let last_count = |kind| bigint(last(kind).map_or(0, |(_, rows)| rows.cast_signed()));
    Some(match name {
        "version" => Ok(Typed::text(VERSION)),
        "current_database" | "current_catalog" => Ok(Typed::text(context.database)),
        "current_user" | "session_user" | "user" => Ok(Typed::text(context.user)),
        "pg_backend_pid" => Ok(Typed::integer(context.process_id.into())),
        "pg_last_copy_id" => last_id(Transfer::Copy),
        "pg_last_copy_count" => last_count(Transfer::Copy),
        "pg_last_unload_id" => last_id(Transfer::Unload),
        "pg_last_unload_count" => last_count(Transfer::Unload),
        "getdate" => moment(
            statement - statement.rem_euclid(MICROS_PER_SECOND),
            SqlType::Timestamp,
        ),
        "sysdate" | "localtimestamp" => moment(transaction, SqlType::Timestamp),
        "now" | "current_timestamp" => moment(transaction, SqlType::TimestampTz),
        "current_date" => moment(transaction, SqlType::Date),
        "current_time" => moment(transaction, SqlType::TimeTz),
        "localtime" => moment(transaction, SqlType::Time),
        "timeofday" => {
            let format = Typed::text("Dy Mon DD HH24:MI:SS.US YYYY TZ");
            scalar("to_char", vec![clock::instant(statement), format])
        }
        _ => return None,
    })
}

/// Calls a function that must exist, with its arguments as they are.
/// A user's call goes to [`scalar`].
pub(super) fn call(name: &str, args: Vec<Typed>) -> Result<Typed> {
    let function = scalar_function(name).ok_or_else(|| SqlError::internal(name))?;
    Typed::call(args, |args| scalar_call(function, args))
}

pub(super) fn scalar(name: &str, mut args: Vec<Typed>) -> Result<Typed> {
    if let Some(result) = super::dynamic::function(name, &args) {
        return result;
    }
    if let Some(result) = super::moments::call(name, &mut args) {
        return result;
    }
    if let (Some(to), [value]) = (cast_named(name), &args[..]) {
        return value.clone().coerce(to);
    }
    let (name, mut args) = match name {
        "decode" => return conditional::decode(args),
        "nvl2" => return conditional::nvl2(args),
        _ => strings::overload(name, args)?,
    };
    let function = scalar_function(name).ok_or_else(|| no_function(name, &args))?;
    match (function.name(), args.len()) {
        ("coalesce" | "greatest" | "least", 0) => return Err(no_function(name, &args)),
        ("coalesce" | "greatest" | "least", _) => {
            let mut args = unify::results(args, &name.to_uppercase())?;
            if function.name() != "coalesce" {
                args = args.into_iter().map(Typed::canonical_if_float).collect();
            }
            let call = scalar_call(function, args.iter().map(|arg| arg.expr.clone()).collect());
            return Ok(unify::one_of(call, &args));
        }
        ("pi" | "random", 1..) => return Err(no_function(name, &args)),
        ("nullif", 2) => return nullif(function, exactly(args)?),
        _ => {}
    }
    args = clock::arguments(&function, args)?;
    for position in 0..args.len() {
        if matches!(args[position].origin, Origin::Parameter(_)) {
            let inferred = parameter_type(&function, &args, position);
            args[position] = args[position].clone().coerce(inferred)?;
        }
    }
    let blanks = match (function.name(), args.as_slice()) {
        ("btrim" | "rtrim", [_]) | ("crc32" | "md5" | "sha1" | "sha2" | "to_hex", _) => false,
        ("lower" | "upper" | "initcap" | "ltrim", [text]) => text.blanks,
        _ => true,
    };
    let zoned = args.iter().any(|arg| arg.sql_type == SqlType::TimeTz);
    let narrower = strings::result_type(function.name(), &args);
    let mut result = Typed::call(args, |args| scalar_call(function, args))?;
    result.sql_type = narrower.unwrap_or(result.sql_type);
    result.blanks &= blanks;
    if zoned && result.sql_type == SqlType::Time {
        result.sql_type = SqlType::TimeTz;
    }
    if name == "to_timestamp" {
        return result.coerce(SqlType::TimestampTz);
    }
    Ok(result)
}

/// `int4(x)` is `x::int4`.
fn cast_named(name: &str) -> Option<SqlType> {
    Some(match name {
        "bool" => SqlType::Boolean,
        "int2" => SqlType::SmallInt,
        "int4" => SqlType::Integer,
        "int8" => SqlType::BigInt,
        "float4" => SqlType::Real,
        "float8" => SqlType::Double,
        "text" => TEXT,
        _ => return None,
    })
}

fn nullif(function: Arc<ScalarUDF>, [value, other]: [Typed; 2]) -> Result<Typed> {
    let adopt = |untyped: Typed, model: SqlType| match untyped.beside(model)? {
        untyped if !untyped.is_untyped() => Ok(untyped),
        untyped if Family::of(model) == Family::Text => untyped.into_text(),
        untyped => untyped.coerce(model),
    };
    let value = adopt(value, other.sql_type)?;
    let other = adopt(other, value.sql_type)?;
    let (sql_type, blanks) = (value.sql_type, value.blanks);
    let result = Typed::call(
        vec![value.canonical_if_float(), other.canonical_if_float()],
        |args| scalar_call(function, args),
    )?;
    Ok(Typed {
        sql_type,
        blanks,
        ..result
    })
}

/// Finds what an argument should be by what the function accepts there. Functions read a string
/// as anything, so it is a string that is wanted only where even a boolean will do.
fn parameter_type(function: &ScalarUDF, args: &[Typed], position: usize) -> SqlType {
    let result_given = |sql_type: SqlType| {
        let mut fields: Vec<_> = args.iter().map(Typed::field).collect();
        fields[position] = Arc::new(Field::new("", sql_type.arrow_type(), true));
        let literals = vec![None; args.len()];
        let arguments = ReturnFieldArgs {
            arg_fields: &fields,
            scalar_arguments: &literals,
        };
        function
            .return_field_from_args(arguments)
            .ok()
            .map(|field| field.data_type().clone())
    };
    let counts_digits = matches!(function.name(), "round" | "trunc") && position == 1;
    match (
        result_given(SqlType::Boolean),
        result_given(SqlType::Double),
    ) {
        (None, Some(DataType::Float64)) if !counts_digits => SqlType::Double,
        (None, Some(_)) => SqlType::Integer,
        (None, None) if result_given(SqlType::Timestamp).is_some() => SqlType::Timestamp,
        _ => TEXT,
    }
}

pub(super) fn no_function(name: &str, args: &[Typed]) -> SqlError {
    let types: Vec<_> = args.iter().map(Typed::type_name).collect();
    SqlError::new(
        SqlState::UndefinedFunction,
        format!("function {name}({}) does not exist", types.join(", ")),
    )
}
