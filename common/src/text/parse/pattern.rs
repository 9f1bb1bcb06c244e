//! COPY's DATEFORMAT and TIMEFORMAT. Unlike TO_DATE's, such a format must match all of a value.

use serde::{Deserialize, Serialize};

use super::cursor::{Fault, is_one_of};
use super::datetime::{MONTHS, days_from_civil};
use super::{datetime_error, excerpt};
use crate::types::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::{Result, SqlError, SqlState};

/// A year of two digits is before 2000 from this one on.
const FIRST_OLD_YEAR: i64 = 70;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatePattern(Vec<Part>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Part {
    Year,
    ShortYear,
    Month,
    MonthName,
    Day,
    Hour,
    HalfDayHour,
    Minute,
    Second,
    Meridiem,
    Literal(u8),
}

/// A word comes before any that it begins with.
const WORDS: [(&str, Part); 13] = [
    ("YYYY", Part::Year),
    ("YY", Part::ShortYear),
    ("MONTH", Part::MonthName),
    ("MON", Part::MonthName),
    ("MM", Part::Month),
    ("DD", Part::Day),
    ("HH24", Part::Hour),
    ("HH12", Part::HalfDayHour),
    ("HH", Part::Hour),
    ("MI", Part::Minute),
    ("SS", Part::Second),
    ("AM", Part::Meridiem),
    ("PM", Part::Meridiem),
];

impl DatePattern {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |detail: &str| {
            let message = format!(
                "invalid date or time format \"{}\"",
                excerpt(text.as_bytes())
            );
            SqlError::new(SqlState::InvalidParameterValue, message).detail(detail)
        };
        let upper = text.trim().to_ascii_uppercase();
        let (mut rest, mut parts) = (upper.as_bytes(), Vec::new());
        while let Some(&byte) = rest.first() {
            let (length, part) = match WORDS
                .iter()
                .find(|(word, _)| rest.starts_with(word.as_bytes()))
            {
                Some(&(word, part)) => (word.len(), part),
                None if !byte.is_ascii_alphanumeric() || matches!(byte, b'T' | b'Z') => {
                    (1, Part::Literal(byte))
                }
                None => {
                    return Err(invalid(
                        "It may have YYYY, YY, MM, MON, DD, HH, HH24, HH12, MI, SS, AM and PM.",
                    ));
                }
            };
            parts.push(part);
            rest = &rest[length..];
        }
        let count = |wanted: &[Part]| parts.iter().filter(|part| wanted.contains(part)).count();
        let years = count(&[Part::Year, Part::ShortYear]);
        if years != 1 || count(&[Part::Month, Part::MonthName]) > 1 || count(&[Part::Day]) > 1 {
            return Err(invalid(
                "It needs one year, and at most one month and one day. Minutes are MI.",
            ));
        }
        Ok(Self(parts))
    }

    /// Whether it ends in the Z that stands for UTC.
    pub fn is_utc(&self) -> bool {
        self.0.last() == Some(&Part::Literal(b'Z'))
    }

    /// Microseconds since 1970. A value may leave out all of its time of day.
    pub fn read(&self, text: &[u8], type_name: &str) -> Result<i64> {
        (self.micros(text.trim_ascii())).map_err(|fault| datetime_error(fault, type_name, text))
    }

    fn micros(&self, mut rest: &[u8]) -> Result<i64, Fault> {
        let (mut year, mut month, mut day) = (0, 1, 1);
        let (mut hour, mut minute, mut second, mut fraction) = (0, 0, 0, 0);
        let (mut has_time, mut is_afternoon) = (false, None);
        let is_of_date = |part: &Part| {
            matches!(
                part,
                Part::Year | Part::ShortYear | Part::Month | Part::MonthName | Part::Day
            )
        };
        for (at, part) in self.0.iter().enumerate() {
            if rest.is_empty() && !has_time && !self.0[at..].iter().any(is_of_date) {
                break;
            }
            // Between other numbers, a short one could be read in two ways.
            let is_number = |near: Option<&Part>| {
                near.is_some_and(|near| {
                    !matches!(near, Part::Literal(_) | Part::MonthName | Part::Meridiem)
                })
            };
            let is_packed =
                is_number(self.0.get(at + 1)) || is_number(self.0.get(at.wrapping_sub(1)));
            let two_digits = |rest: &mut &[u8]| number(rest, if is_packed { 2 } else { 1 }, 2);
            has_time |= matches!(part, Part::Hour | Part::HalfDayHour);
            match *part {
                Part::Year => year = number(&mut rest, 4, 4)?,
                Part::ShortYear => {
                    year = 1900
                        + (number(&mut rest, 2, 2)? + 100 - FIRST_OLD_YEAR) % 100
                        + FIRST_OLD_YEAR
                }
                Part::Month => month = two_digits(&mut rest)?,
                Part::MonthName => {
                    let name = letters(&mut rest, usize::MAX);
                    let mut names = (1..).zip(MONTHS);
                    month = names
                        .find(|(_, names)| is_one_of(name, names))
                        .ok_or(Fault::Syntax)?
                        .0;
                }
                Part::Day => day = two_digits(&mut rest)?,
                Part::Hour | Part::HalfDayHour => hour = two_digits(&mut rest)?,
                Part::Minute => minute = two_digits(&mut rest)?,
                Part::Second => {
                    second = two_digits(&mut rest)?;
                    if let [b'.', places @ ..] = rest
                        && self.0.get(at + 1) != Some(&Part::Literal(b'.'))
                    {
                        rest = places;
                        fraction = number(&mut rest, 1, 6)?
                            * 10_i64.pow(6 - (places.len() - rest.len()) as u32);
                    }
                }
                Part::Meridiem => match letters(&mut rest, 2) {
                    word if is_one_of(word, "am pm") => is_afternoon = Some(is_one_of(word, "pm")),
                    _ => return Err(Fault::Syntax),
                },
                Part::Literal(wanted) => match rest.split_off_first() {
                    Some(byte) if byte.eq_ignore_ascii_case(&wanted) => {}
                    _ => return Err(Fault::Syntax),
                },
            }
        }
        if !rest.is_empty() {
            return Err(Fault::Syntax);
        }
        hour = match is_afternoon {
            Some(is_afternoon) if (1..=12).contains(&hour) => {
                hour % 12 + 12 * i64::from(is_afternoon)
            }
            None if hour
                <= if self.0.contains(&Part::HalfDayHour) {
                    12
                } else {
                    23
                } =>
            {
                hour
            }
            _ => return Err(Fault::Range),
        };
        let days = days_from_civil(year as i32, month as u32, day as u32);
        let days = days
            .filter(|_| year > 0 && minute < 60 && second < 60)
            .ok_or(Fault::Range)?;
        Ok(i64::from(days) * MICROS_PER_DAY
            + ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND
            + fraction)
    }
}

fn number(rest: &mut &[u8], least_digits: usize, most_digits: usize) -> Result<i64, Fault> {
    let count = rest
        .iter()
        .take(most_digits)
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let digits = rest
        .split_off(..count)
        .filter(|_| count >= least_digits)
        .ok_or(Fault::Syntax)?;
    Ok(digits
        .iter()
        .fold(0, |value, digit| value * 10 + i64::from(digit - b'0')))
}

fn letters<'a>(rest: &mut &'a [u8], most: usize) -> &'a [u8] {
    let count = rest
        .iter()
        .take(most)
        .take_while(|byte| byte.is_ascii_alphabetic())
        .count();
    rest.split_off(..count).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::parse::timestamp;

    #[test]
    fn a_value_is_read_whole_or_not_at_all() {
        for (pattern, text, expected) in [
            ("YYYYMMDD", "20250312", "2025-03-12"),
            ("dd/mm/yyyy", "3/4/2025", "2025-04-03"),
            ("DD-MON-YY", "12-Mar-69", "2069-03-12"),
            ("MON DD, YY", "September 1, 70", "1970-09-01"),
            (
                "MM.DD.YYYY HH:MI:SS",
                "03.12.2025 14:05:09.25",
                "2025-03-12 14:05:09.25",
            ),
            ("MM.DD.YYYY HH:MI:SS", "03.12.2025", "2025-03-12"),
            (
                "YYYY-MM-DD HH12:MI AM",
                "2025-03-12 12:05 am",
                "2025-03-12 00:05",
            ),
            (
                "YYYY-MM-DD HH12:MIPM",
                "2025-03-12 1:05PM",
                "2025-03-12 13:05",
            ),
            (
                "YYYY-MM-DDTHH:MI:SSZ",
                "2025-03-12T01:02:03Z",
                "2025-03-12 01:02:03",
            ),
            ("YYYYMMDD", "2025312", "22007"),
            ("YYYYMMDD", "00000000", "22008"),
            ("DD/MM/YYYY", "12/13/2025", "22008"),
            ("DD/MM/YYYY", "12/03/25", "22007"),
            ("DD/MM/YY", "12/03/2025", "22007"),
            ("YYYY-MM-DD HH:MI:SS", "2025-03-12 14:05", "22007"),
            ("YYYY-MM-DD HH:MI AM", "2025-03-12 14:05 PM", "22008"),
            ("YYYY-MM-DD HH:MM", "2025-03-12 14:05", "22023"),
            ("YYYY-MM-DD TZ OF", "2025-03-12", "22023"),
        ] {
            let found = DatePattern::parse(pattern).and_then(|it| it.read(text.as_bytes(), "date"));
            let expected = if expected.contains('-') {
                Ok(timestamp(expected.as_bytes()).unwrap())
            } else {
                Err(expected)
            };
            assert_eq!(
                found.map_err(|error| error.state.code()),
                expected,
                "{pattern} {text}"
            );
        }
    }
}
