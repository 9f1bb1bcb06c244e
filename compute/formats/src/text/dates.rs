//! Reads dates and timestamps as DATEFORMAT, TIMEFORMAT and ACCEPTANYDATE say.

use slipher_common::load::{DateFormat, ValueRules};
use slipher_common::text::parse::{self, Rounding};
use slipher_common::types::MICROS_PER_DAY;
use slipher_common::{Result, SqlError, SqlState};

use super::diagnosis::date_hint;
use crate::showing;

/// The years from 1 to 9999. A count beyond them is most likely in another unit.
const EPOCH_MICROS: std::ops::Range<i128> = -62_135_596_800_000_000..253_402_300_800_000_000;

/// Precedes the standard text of a value that its file has stored as a date or a timestamp. The
/// statement's formats are not meant for those.
pub const TYPED_MARK: u8 = 1;

fn format_of<'a>(field: &'a [u8], given: &'a DateFormat) -> (&'a [u8], &'a DateFormat) {
    match field {
        [TYPED_MARK, text @ ..] => (text, &DateFormat::YearFirst),
        _ => (field, given),
    }
}

/// Each of these gives `None` for a value that ACCEPTANYDATE makes NULL.
pub fn date(field: &[u8], rules: &ValueRules) -> Result<Option<i32>> {
    let (field, format) = format_of(field, &rules.dates);
    let days = match format {
        DateFormat::YearFirst => year_first(field, "DATEFORMAT").and_then(parse::date),
        DateFormat::Auto | DateFormat::Epoch(_) => parse::date(field),
        DateFormat::Pattern(pattern) => pattern
            .read(field, "date")
            .map(|micros| micros.div_euclid(MICROS_PER_DAY) as i32),
    };
    excused(days, rules)
}

pub fn timestamp(field: &[u8], rules: &ValueRules) -> Result<Option<i64>> {
    let (field, format) = format_of(field, &rules.timestamps);
    let micros = match format {
        DateFormat::YearFirst => year_first(field, "TIMEFORMAT").and_then(parse::timestamp),
        DateFormat::Auto => parse::timestamp(field),
        DateFormat::Pattern(pattern) => pattern.read(field, "timestamp"),
        &DateFormat::Epoch(unit) => epoch(field, unit),
    };
    excused(micros, rules)
}

pub fn instant(field: &[u8], rules: &ValueRules) -> Result<Option<i64>> {
    let (field, format) = format_of(field, &rules.timestamps);
    let micros = match format {
        DateFormat::YearFirst => {
            year_first(field, "TIMEFORMAT").and_then(|field| parse::timestamptz(field, rules.zone))
        }
        DateFormat::Auto => parse::timestamptz(field, rules.zone),
        DateFormat::Pattern(pattern) if !pattern.is_utc() => {
            return Ok(timestamp(field, rules)?.and_then(|local| rules.zone.to_instant(local)));
        }
        DateFormat::Pattern(_) | DateFormat::Epoch(_) => return timestamp(field, rules),
    };
    excused(micros, rules)
}

fn excused<T>(value: Result<T>, rules: &ValueRules) -> Result<Option<T>> {
    match value {
        Err(_) if rules.accepts_any_date => Ok(None),
        value => value.map(Some),
    }
}

fn epoch(field: &[u8], unit_micros: i64) -> Result<i64> {
    let not_a_count = |_| {
        showing(
            field,
            SqlError::new(SqlState::InvalidDatetimeFormat, "invalid epoch time"),
        )
    };
    let micros = parse::decimal(field, 38, unit_micros.ilog10() as u8, Rounding::Truncate)
        .map_err(not_a_count)?;
    if !EPOCH_MICROS.contains(&micros) {
        let error = SqlError::new(
            SqlState::DatetimeFieldOverflow,
            "epoch time is out of range",
        );
        return Err(error.hint(
            "Check whether it counts seconds ('epochsecs') or milliseconds ('epochmillisecs').",
        ));
    }
    Ok(micros as i64)
}

/// Lets only `YYYY-MM-DD` dates through. A cast would take `03/04/2025` for the fourth of
/// March, whatever the file's author meant.
fn year_first<'a>(field: &'a [u8], option: &str) -> Result<&'a [u8]> {
    let digits = |part: &[u8]| part.iter().take_while(|b| b.is_ascii_digit()).count();
    let mut parts = field.trim_ascii().splitn(3, |&byte| byte == b'-');
    if let (Some(year), Some(month), Some(day)) = (parts.next(), parts.next(), parts.next())
        && (year.len() >= 4 && digits(year) == year.len())
        && (matches!(month.len(), 1 | 2) && digits(month) == month.len())
        && matches!(digits(day), 1 | 2)
    {
        return Ok(field);
    }
    let message = "date is not in the form YYYY-MM-DD";
    let error =
        SqlError::new(SqlState::InvalidDatetimeFormat, message).hint(date_hint(field, option));
    Err(showing(field, error))
}
