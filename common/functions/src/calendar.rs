//! The proleptic Gregorian calendar, on days and microseconds since 1970, and intervals.

use arrow::datatypes::IntervalMonthDayNano;
use slipher_common::interval::from_parts;
pub use slipher_common::interval::micros as interval_micros;
pub use slipher_common::types::{
    MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND,
};
use slipher_common::{Result, SqlError, SqlState};

/// Julian day 0, in 4714 BC.
pub const FIRST_DAY: i64 = Date::new(-4713, 11, 24).days();
pub const LAST_DAY: i64 = Date::new(294_276, 12, 31).days();

pub const EPOCH_JULIAN_DAY: i64 = -FIRST_DAY;

#[rustfmt::skip]
pub const WEEKDAYS: [&str; 7] = [
    "sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday",
];

const DAYS_PER_400_YEARS: i64 = 146_097;
/// Days are counted from March 1 of this year, before any valid date, so that they are never
/// negative and a leap day ends its year.
const BASE_YEAR: i64 = -4800;
const BASE_TO_1970: i64 = 719_468 - BASE_YEAR / 400 * DAYS_PER_400_YEARS;

/// Year 0 is 1 BC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    pub const fn new(year: i64, month: i64, day: i64) -> Self {
        Self { year, month, day }
    }

    /// Has no branch and never panics, so it can run over the garbage under NULLs.
    #[inline]
    pub fn from_days(days: i64) -> Self {
        let quarter_days = (days.wrapping_add(BASE_TO_1970) as u32) << 2 | 3;
        let century = quarter_days / DAYS_PER_400_YEARS as u32;
        let in_century = (quarter_days % DAYS_PER_400_YEARS as u32) | 3;
        let since_march = in_century % 1461 / 4;
        let months = (5 * since_march + 2) / 153;
        let next_year = u32::from(months >= 10);
        Self {
            year: i64::from(100 * century + in_century / 1461 + next_year) + BASE_YEAR,
            month: (months + 3 - 12 * next_year).into(),
            day: (since_march - (153 * months + 2) / 5 + 1).into(),
        }
    }

    /// Days since 1970. A day past the end of its month runs on into the next.
    pub const fn days(self) -> i64 {
        let months = (self.year - BASE_YEAR) * 12 + self.month - 3;
        let (years, month) = (months.div_euclid(12), months.rem_euclid(12));
        let leap_days = years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400);
        years * 365 + leap_days + (153 * month + 2) / 5 + self.day - 1 - BASE_TO_1970
    }

    pub fn last_of_month(self) -> i64 {
        Self::new(self.year, self.month + 1, 0).days()
    }
}

/// The day and the time of day.
#[inline]
pub fn split(timestamp: i64) -> (i64, i64) {
    (
        timestamp.div_euclid(MICROS_PER_DAY),
        timestamp.rem_euclid(MICROS_PER_DAY),
    )
}

/// The moment `micros` after the start of a day.
#[inline]
pub fn timestamp(days: i64, micros: i128) -> Result<i64> {
    i64::try_from(i128::from(days) * i128::from(MICROS_PER_DAY) + micros)
        .ok()
        .filter(|&micros| micros >= FIRST_DAY * MICROS_PER_DAY)
        .ok_or_else(|| out_of_range("timestamp"))
}

#[inline]
pub fn date(days: i64) -> Result<i32> {
    match days {
        FIRST_DAY..=LAST_DAY => Ok(days as i32),
        _ => Err(out_of_range("date")),
    }
}

/// Wraps around midnight.
pub fn time_of_day(micros: i128) -> i64 {
    micros.rem_euclid(MICROS_PER_DAY.into()) as i64
}

/// The same day of another month, or that month's last if it is shorter.
pub fn add_months(days: i64, months: i32) -> i64 {
    let mut date = Date::from_days(days);
    date.month += i64::from(months);
    date.days().min(date.last_of_month())
}

pub fn interval(months: i64, micros: i128) -> Result<IntervalMonthDayNano> {
    from_parts(months, micros).ok_or_else(|| out_of_range("interval"))
}

pub fn out_of_range(type_name: &str) -> SqlError {
    let message = format!("{type_name} out of range");
    SqlError::new(SqlState::DatetimeFieldOverflow, message)
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};

    use super::*;

    #[test]
    fn agrees_with_chrono() {
        let sparse = (FIRST_DAY..90_000_000).step_by(9973);
        for days in sparse.chain(-26_000..48_000) {
            let theirs = NaiveDate::from_epoch_days(days as i32).unwrap();
            let date = Date::new(
                theirs.year().into(),
                theirs.month().into(),
                theirs.day().into(),
            );
            assert_eq!((Date::from_days(days), date.days()), (date, days));
        }
    }
}
