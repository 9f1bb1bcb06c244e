//! What string functions and operators need to know of their arguments' SQL types: how long a
//! result can be, where a CHAR's padding shows, and whether the string is really bytes.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr};
use slipher_common::Result;
use slipher_common::types::{MAX_VARCHAR_BYTES, SqlType};
use slipher_functions::Family;

use super::calls::call;
use super::value::Typed;

const MAX_CHARACTER_BYTES: u64 = 4;

/// A CHAR with the blanks that it is stored without, and any other value as it is.
pub(super) fn padded(value: Typed) -> Result<Typed> {
    match value.sql_type {
        SqlType::Char(length) => call("rpad", vec![value, Typed::integer(length.into())]),
        _ => Ok(value),
    }
}

/// The function to call, and its arguments as it must see them.
pub(super) fn overload(name: &str, mut args: Vec<Typed>) -> Result<(&str, Vec<Typed>)> {
    let of_bytes = args.iter().any(|arg| arg.family() == Family::Bytes);
    let name = match (name, &mut args[..]) {
        ("len" | "length" | "char_length" | "character_length" | "octet_length", [_])
            if of_bytes =>
        {
            "varbyte_length"
        }
        ("substring" | "substr", [_, _] | [_, _, _]) if of_bytes => "varbyte_substring",
        ("concat", [_, _]) if of_bytes => "varbyte_concat",
        ("octet_length" | "fnv_hash", [value, ..]) => {
            *value = padded(value.clone())?;
            name
        }
        _ => name,
    };
    Ok((name, args))
}

fn bytes(value: &Typed) -> Option<u64> {
    match value.sql_type {
        SqlType::Char(bytes) | SqlType::Varchar(bytes) => Some(bytes.into()),
        _ => None,
    }
}

fn count(value: &Typed) -> Option<u64> {
    match value.expr.as_literal()? {
        ScalarValue::Int32(count) => u64::try_from((*count)?).ok(),
        _ => None,
    }
}

/// The narrowest VARCHAR that is sure to hold a function's result, if less than the widest will.
pub(super) fn result_type(name: &str, args: &[Typed]) -> Option<SqlType> {
    let most = match (name, args) {
        ("chr" | "soundex", _) => 4,
        ("crc32", _) => 8,
        ("md5", _) => 32,
        ("sha1", _) => 40,
        ("sha2", _) => 128,
        ("to_hex", [value]) if value.family().is_number() => 16,
        (
            "btrim" | "initcap" | "left" | "lower" | "ltrim" | "regexp_substr" | "reverse"
            | "right" | "rtrim" | "split_part" | "substring" | "upper",
            [text, ..],
        ) => bytes(text)?,
        ("concat", [head, tail]) => bytes(head)? + bytes(tail)?,
        ("lpad" | "rpad", [_, length, ..]) => count(length)? * MAX_CHARACTER_BYTES,
        ("quote_ident" | "quote_literal", [text]) => 2 * bytes(text)? + 2,
        ("repeat", [text, times]) => bytes(text)? * count(times)?,
        ("replace", [text, _, new]) => bytes(text)? * bytes(new)?,
        ("translate", [text, ..]) => bytes(text)? * MAX_CHARACTER_BYTES,
        _ => return None,
    };
    (most < MAX_VARCHAR_BYTES.into()).then(|| SqlType::Varchar(most.max(1) as u32))
}

pub(super) fn concatenate(left: Typed, right: Typed) -> Result<Typed> {
    if left.family() == Family::Bytes || right.family() == Family::Bytes {
        return call("varbyte_concat", vec![left, right]);
    }
    let parts = [left.into_text()?, right.into_text()?];
    let blanks = parts.iter().any(|part| part.blanks);
    let whole = match (result_type("concat", &parts), parts) {
        // DataFusion's operator has no limit, so it gets only strings that cannot reach ours.
        (Some(sql_type), [left, right]) => Typed::new(
            binary_expr(left.expr, Operator::StringConcat, right.expr),
            sql_type,
        ),
        (None, parts) => call("concat", parts.into())?,
    };
    Ok(Typed { blanks, ..whole })
}

/// `~` and its kin.
pub(super) fn matches(
    value: Typed,
    pattern: Typed,
    negated: bool,
    any_case: bool,
) -> Result<Typed> {
    let function = if any_case {
        "texticregexeq"
    } else {
        "textregexeq"
    };
    let operands = vec![padded(value)?.into_text()?, pattern.into_text()?];
    let test = call(function, operands)?.expr;
    Ok(Typed::boolean(if negated { !test } else { test }))
}

/// The operands of LIKE, and whether it must still ignore case. The escape is a backslash.
///
/// LIKE sees a CHAR's padding, and ILIKE folds only ASCII letters. Most patterns cannot tell,
/// and for those the value is left as it is stored.
pub(super) fn like_operands(
    value: Typed,
    pattern: Typed,
    any_case: bool,
) -> Result<(Typed, Typed, bool)> {
    let constant = pattern
        .expr
        .as_literal()
        .and_then(|text| text.try_as_str()?);
    let ignores_padding = constant.is_some_and(|text| {
        text.ends_with('%') && !text.trim_end_matches('%').ends_with([' ', '_', '\\'])
    });
    let value = match ignores_padding {
        true => value.into_text()?,
        false => padded(value)?.into_text()?,
    };
    if !any_case || constant.is_some_and(str::is_ascii) {
        return Ok((value, pattern, any_case));
    }
    let fold = |text| call("ascii_lower", vec![text]);
    Ok((fold(value)?, fold(pattern)?, false))
}
