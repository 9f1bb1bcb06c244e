//! Dates, times and timestamps, in the shapes that a cast from a string reads.
//!
//! One pass sorts the text into a date, a time of day and a zone, in whatever order they come.
//! Each type then takes the parts that it needs.

use super::cursor::{Cursor, Fault, is_one_of, value, within_hour};
use super::datetime_error;
use crate::Result;
use crate::types::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_SECOND};
use crate::zone::Zone;

/// The Julian day of 1970-01-01. Day 0, in 4714 BC, is the first date.
const EPOCH_JULIAN_DAY: i64 = 2_440_588;
const LAST_YEAR: i64 = 294_276;
/// That of the last day of that year.
const LAST_JULIAN_DAY: i64 = 109_203_527;

pub(super) const MONTHS: [&str; 12] = [
    "jan january",
    "feb february",
    "mar march",
    "apr april",
    "may",
    "jun june",
    "jul july",
    "aug august",
    "sep sept september",
    "oct october",
    "nov november",
    "dec december",
];
const WEEKDAYS: &str = "sun sunday mon monday tue tues tuesday wed wednesday \
                        thu thur thurs thursday fri friday sat saturday";

/// Days since 1970-01-01. A time of day is dropped.
pub fn date(text: &[u8]) -> Result<i32> {
    read(
        text,
        "date",
        Leading::Date,
        |parts| Ok(parts.days()? as i32),
    )
}

/// Microseconds since midnight. A date and a zone are dropped.
pub fn time(text: &[u8]) -> Result<i64> {
    read(text, "time", Leading::Time, Parts::time_of_day)
}

/// Microseconds since midnight in UTC. Text that names no zone is `offset` seconds east of it.
pub fn timetz(text: &[u8], offset: i64) -> Result<i64> {
    read(text, "time with time zone", Leading::Time, |parts| {
        let time = parts.time_of_day()?;
        let instant = match parts.zone.unwrap_or(Zone::Fixed(offset)) {
            Zone::Fixed(seconds) => time - seconds * MICROS_PER_SECOND,
            // What a region's clocks show depends on the date.
            zone => zone.to_instant(parts.local_micros()?).ok_or(Fault::Range)?,
        };
        Ok(instant.rem_euclid(MICROS_PER_DAY))
    })
}

/// Microseconds since 1970-01-01 00:00:00. A zone is dropped.
pub fn timestamp(text: &[u8]) -> Result<i64> {
    read(text, "timestamp", Leading::Date, Parts::local_micros)
}

/// Microseconds since 1970-01-01 00:00:00 in UTC. Text that names no zone is in `default`.
pub fn timestamptz(text: &[u8], default: Zone) -> Result<i64> {
    read(text, "timestamp with time zone", Leading::Date, |parts| {
        let zone = parts.zone.unwrap_or(default);
        zone.to_instant(parts.local_micros()?).ok_or(Fault::Range)
    })
}

/// Days since 1970-01-01 in the Gregorian calendar, where year 0 is 1 BC. `None` if there is
/// no such date.
#[inline]
pub fn days_from_civil(year: i32, month: u32, day: u32) -> Option<i32> {
    const BEFORE_MONTH: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    const BEFORE_1970: i64 = 719_162;
    let start = *BEFORE_MONTH.get((month as usize).wrapping_sub(1))?;
    let end = *BEFORE_MONTH.get(month as usize)?;
    let leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0));
    if day == 0 || day > end - start + u32::from(leap & (month == 2)) {
        return None;
    }
    let past = i64::from(year) - 1;
    let before_year = past * 365 + past.div_euclid(4) - past.div_euclid(100) + past.div_euclid(400);
    let in_year = start + u32::from(leap & (month > 2)) + day - 1;
    i32::try_from(before_year + i64::from(in_year) - BEFORE_1970).ok()
}

/// What six bare digits such as `140509` are, when nothing comes before them.
#[derive(Clone, Copy, PartialEq)]
enum Leading {
    Date,
    Time,
}

fn read<T>(
    text: &[u8],
    type_name: &str,
    leading: Leading,
    take: impl Fn(&Parts) -> Result<T, Fault>,
) -> Result<T> {
    Parts::read(text, leading)
        .and_then(|parts| take(&parts))
        .map_err(|fault| datetime_error(fault, type_name, text))
}

#[derive(Clone, Copy, Default)]
enum DateField {
    #[default]
    Missing,
    Number {
        value: i64,
        digits: usize,
    },
    Month(i64),
}

#[derive(Default)]
struct Parts {
    /// Year, month and day, in the order written.
    date: [DateField; 3],
    /// A date that was given whole, as by `epoch`.
    whole_days: Option<i64>,
    before_christ: bool,
    time: Option<i64>,
    zone: Option<Zone>,
}

impl Parts {
    fn read(text: &[u8], leading: Leading) -> Result<Self, Fault> {
        let mut parts = Self::default();
        let mut cursor = Cursor(text);
        loop {
            let after_gap = cursor.skip_gap();
            let inside_date = parts.date_begun() && !parts.has_date() && parts.time.is_none();
            match cursor.0 {
                [] => return Ok(parts),
                [b'0'..=b'9', ..] => parts.number(&mut cursor, leading)?,
                [b'a'..=b'z' | b'A'..=b'Z', ..] => parts.word(&mut cursor)?,
                [b'-' | b'/' | b'.', rest @ ..] if inside_date && !after_gap => cursor.0 = rest,
                [b'+' | b'-', ..] if after_gap || parts.time.is_some() => {
                    set_once(&mut parts.zone, Zone::Fixed(offset(&mut cursor)?))?;
                }
                _ => return Err(Fault::Syntax),
            }
        }
    }

    fn date_begun(&self) -> bool {
        self.whole_days.is_some() || !matches!(self.date[0], DateField::Missing)
    }

    fn has_date(&self) -> bool {
        self.whole_days.is_some()
            || !matches!(self.date[2], DateField::Missing)
            || matches!(self.date[1], DateField::Number { digits: 3, .. })
    }

    fn push(&mut self, field: DateField) -> Result<(), Fault> {
        if self.has_date() {
            return Err(Fault::Syntax);
        }
        let mut slots = self.date.iter_mut();
        let free = slots.find(|slot| matches!(slot, DateField::Missing));
        *free.ok_or(Fault::Syntax)? = field;
        Ok(())
    }

    fn number(&mut self, cursor: &mut Cursor, leading: Leading) -> Result<(), Fault> {
        let digits = cursor.digits();
        if cursor.eat(b':') {
            return self.set_time(value(digits), cursor.minutes_and_seconds()?);
        }
        let separated = matches!(cursor.peek(), Some(b'-' | b'/'));
        let wants_time =
            self.has_date() || (leading == Leading::Time && !self.date_begun() && !separated);
        match digits.len() {
            4 | 6 if wants_time => self.compact_time(digits, cursor),
            6 | 8 | 14 if !self.date_begun() && !separated => {
                let (date, time) = digits.split_at(digits.len().min(8));
                let (year, month_and_day) = date.split_at(date.len() - 4);
                let year_field = DateField::Number {
                    value: value(year),
                    digits: year.len(),
                };
                let (month, day) = month_and_day.split_at(2);
                let day = DateField::Number {
                    value: value(day),
                    digits: 2,
                };
                // Held month first, since a leading year of two digits would read as a month.
                self.date = [DateField::Month(value(month)), day, year_field];
                match time {
                    [] => Ok(()),
                    time => self.compact_time(time, cursor),
                }
            }
            // No month has such a number, so this is the day of `DD.MM.YYYY`.
            2 if !self.date_begun()
                && value(digits) > 12
                && matches!(cursor.0, [b'.', b'0'..=b'9', ..]) =>
            {
                cursor.eat(b'.');
                self.push(DateField::Number {
                    value: value(digits),
                    digits: 2,
                })?;
                self.push(DateField::Month(cursor.small_number()?))
            }
            length => self.push(DateField::Number {
                value: value(digits),
                digits: length,
            }),
        }
    }

    /// `digits` is HHMI or HHMISS.
    fn compact_time(&mut self, digits: &[u8], cursor: &mut Cursor) -> Result<(), Fault> {
        let rest = within_hour(value(&digits[2..4]), value(&digits[4..]))?;
        let fraction = match digits.len() {
            6 => cursor.fraction_of(MICROS_PER_SECOND),
            _ => 0,
        };
        self.set_time(value(&digits[..2]), rest + fraction)
    }

    fn set_time(&mut self, hours: i64, rest_micros: i64) -> Result<(), Fault> {
        if hours > 24 || hours * MICROS_PER_HOUR + rest_micros > MICROS_PER_DAY {
            return Err(Fault::Range);
        }
        set_once(&mut self.time, hours * MICROS_PER_HOUR + rest_micros)
    }

    fn word(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let start = cursor.0;
        let word = cursor.take_while(u8::is_ascii_alphabetic);
        let before_digit = cursor.peek().is_some_and(|byte| byte.is_ascii_digit());
        if is_one_of(word, "t") && before_digit {
            return Ok(());
        }
        if let Some(index) = MONTHS.iter().position(|names| is_one_of(word, names)) {
            return self.push(DateField::Month(index as i64 + 1));
        }
        if is_one_of(word, "am pm") {
            let half_day = MICROS_PER_DAY / 2;
            let time = self.time.as_mut().ok_or(Fault::Syntax)?;
            if *time >= half_day + MICROS_PER_HOUR {
                return Err(Fault::Range);
            }
            *time = *time % half_day + if is_one_of(word, "pm") { half_day } else { 0 };
        } else if is_one_of(word, "bc") {
            self.before_christ = true;
        } else if is_one_of(word, "epoch") && !self.date_begun() {
            self.whole_days = Some(0);
            self.zone.get_or_insert(Zone::UTC);
        } else if is_one_of(word, "j") && before_digit && !self.date_begun() {
            self.whole_days = Some(value(cursor.digits()) - EPOCH_JULIAN_DAY);
        } else if !is_one_of(word, "ad") && !is_one_of(word, WEEKDAYS) {
            cursor.0 = start;
            let name = cursor.take_while(|&byte| !byte.is_ascii_whitespace() && byte != b',');
            let zone = str::from_utf8(name).ok().map(Zone::parse);
            set_once(
                &mut self.zone,
                zone.and_then(Result::ok).ok_or(Fault::Syntax)?,
            )?;
        }
        Ok(())
    }

    fn days(&self) -> Result<i64, Fault> {
        use DateField::{Missing, Month, Number};
        let days = match (self.whole_days, self.date) {
            (Some(days), _) => days,
            (
                None,
                [
                    year @ Number { digits: 4, .. },
                    Number { value, digits: 3 },
                    Missing,
                ],
            ) => {
                let days = self.civil(year, 1, 1)? + value - 1;
                if value == 0 || days > self.civil(year, 12, 31)? {
                    return Err(Fault::Range);
                }
                days
            }
            (
                None,
                [
                    year @ Number { digits: 3.., .. },
                    Month(month) | Number { value: month, .. },
                    Number { value: day, .. },
                ]
                | [
                    Month(month) | Number { value: month, .. },
                    Number { value: day, .. },
                    year,
                ]
                | [Number { value: day, .. }, Month(month), year],
            ) => self.civil(year, month, day)?,
            (None, _) => return Err(Fault::Syntax),
        };
        if (0..=LAST_JULIAN_DAY).contains(&days.saturating_add(EPOCH_JULIAN_DAY)) {
            Ok(days)
        } else {
            Err(Fault::Range)
        }
    }

    fn civil(&self, year: DateField, month: i64, day: i64) -> Result<i64, Fault> {
        let DateField::Number { value, digits } = year else {
            return Err(Fault::Syntax);
        };
        let year = match (value, digits, self.before_christ) {
            (0..70, ..=2, false) => value + 2000,
            (_, ..=2, false) => value + 1900,
            (1..=LAST_YEAR, _, false) => value,
            (1..=LAST_YEAR, _, true) => 1 - value,
            _ => return Err(Fault::Range),
        };
        let days = days_from_civil(year as i32, month.min(99) as u32, day.min(99) as u32);
        days.map(i64::from).ok_or(Fault::Range)
    }

    fn time_of_day(&self) -> Result<i64, Fault> {
        if self.date_begun() {
            self.days()?;
        }
        self.time.ok_or(Fault::Syntax)
    }

    fn local_micros(&self) -> Result<i64, Fault> {
        let midnight = self.days()?.checked_mul(MICROS_PER_DAY);
        midnight
            .and_then(|midnight| midnight.checked_add(self.time.unwrap_or(0)))
            .ok_or(Fault::Range)
    }
}

fn set_once<T>(slot: &mut Option<T>, value: T) -> Result<(), Fault> {
    slot.replace(value).map_or(Ok(()), |_| Err(Fault::Syntax))
}

/// Reads `+HH`, `+HHMI` or `+HH:MI[:SS]`, as seconds.
fn offset(cursor: &mut Cursor) -> Result<i64, Fault> {
    let sign = cursor.sign();
    let digits = cursor.digits();
    let (hours, rest) = match digits.len() {
        1 | 2 if cursor.eat(b':') => (value(digits), cursor.minutes_and_seconds()?),
        1 | 2 => (value(digits), 0),
        3 | 4 => (value(digits) / 100, within_hour(value(digits) % 100, 0)?),
        _ => return Err(Fault::Syntax),
    };
    if hours > 15 {
        return Err(Fault::Range);
    }
    Ok(sign * (hours * MICROS_PER_HOUR + rest) / MICROS_PER_SECOND)
}
