//! Intervals: quantities with units, such as `2d, 3h` or `1.5 days`, and `HH:MI:SS`.

use arrow::datatypes::IntervalMonthDayNano;

use super::cursor::{Cursor, Fault, is_one_of, value};
use super::datetime_error;
use crate::Result;
use crate::interval::{IntervalField, from_parts};
use crate::types::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

/// What a fraction of a month is a fraction of.
const DAYS_PER_MONTH: i64 = 30;

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

const UNITS: [(Unit, &str); 13] = [
    (Unit::Days(1), "d day days"),
    (Unit::Micros(MICROS_PER_HOUR), "h hr hrs hour hours"),
    (Unit::Micros(MICROS_PER_MINUTE), "m min mins minute minutes"),
    (Unit::Micros(MICROS_PER_SECOND), "s sec secs second seconds"),
    (Unit::Months(1), "mon mons month months"),
    (Unit::Months(12), "y yr yrs year years"),
    (Unit::Days(7), "w week weeks"),
    (Unit::Months(3), "qtr qtrs quarter quarters"),
    (
        Unit::Micros(1000),
        "ms msec msecs msecond mseconds millisec millisecs millisecon millisecond milliseconds",
    ),
    (
        Unit::Micros(1),
        "us usec usecs usecond useconds microsec microsecs microsecond microseconds",
    ),
    (Unit::Months(120), "dec decs decade decades"),
    (Unit::Months(1200), "c cent cents century centuries"),
    (Unit::Months(12_000), "mil mils millennium millennia"),
];

/// A number without a unit is seconds, or days if `HH:MI` follows it.
pub fn interval(text: &[u8]) -> Result<IntervalMonthDayNano> {
    interval_to(text, IntervalField::SECOND)
}

/// [`interval`] under a qualifier that ends in `last`.
pub fn interval_to(text: &[u8], last: IntervalField) -> Result<IntervalMonthDayNano> {
    let bare = match last {
        IntervalField::Year => Unit::Months(12),
        IntervalField::Month => Unit::Months(1),
        IntervalField::Day => Unit::Days(1),
        IntervalField::Hour => Unit::Micros(MICROS_PER_HOUR),
        IntervalField::Minute => Unit::Micros(MICROS_PER_MINUTE),
        IntervalField::Second(_) => Unit::Micros(MICROS_PER_SECOND),
    };
    read(text, bare)
        .and_then(|span| last.fit(span).ok_or(Fault::Range))
        .map_err(|fault| datetime_error(fault, "interval", text))
}

/// Wide enough that the range need only be checked at the end.
#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
}

fn read(text: &[u8], bare: Unit) -> Result<IntervalMonthDayNano, Fault> {
    let mut sum = Sum::default();
    let mut cursor = Cursor(text.trim_ascii());
    cursor.eat(b'@');
    cursor.skip_gap();
    let sign = loop {
        sum.term(&mut cursor, bare)?;
        cursor.skip_gap();
        match cursor.0 {
            [] => break 1,
            rest if is_one_of(rest, "ago") => break -1,
            _ => {}
        }
    };
    let months = i64::try_from(sign * sum.months).map_err(|_| Fault::Range)?;
    let days = sum.days.checked_mul(MICROS_PER_DAY.into());
    let micros = days.and_then(|days| days.checked_add(sum.micros)?.checked_mul(sign));
    from_parts(months, micros.ok_or(Fault::Range)?).ok_or(Fault::Range)
}

impl Sum {
    fn term(&mut self, cursor: &mut Cursor, bare: Unit) -> Result<(), Fault> {
        let sign = i128::from(cursor.sign());
        cursor.take_while(u8::is_ascii_whitespace);
        let digits = cursor.digits();
        let whole = i128::from(value(digits));
        if !digits.is_empty() && cursor.eat(b':') {
            let rest = i128::from(cursor.minutes_and_seconds()?);
            self.micros += sign * (whole * i128::from(MICROS_PER_HOUR) + rest);
            return Ok(());
        }
        if !digits.is_empty() && cursor.eat(b'-') {
            let months @ 0..12 = cursor.small_number()? else {
                return Err(Fault::Range);
            };
            self.months += sign * (whole * 12 + i128::from(months));
            return Ok(());
        }

        // The fraction is read once its unit is known.
        let mut fraction = Cursor(cursor.0);
        let has_fraction = cursor.eat(b'.') && !cursor.digits().is_empty();
        if digits.is_empty() && !has_fraction {
            return Err(Fault::Syntax);
        }
        let spill = match unit(cursor, bare)? {
            Unit::Micros(micros) => {
                let part = i128::from(fraction.fraction_of(micros));
                self.micros += sign * (whole * i128::from(micros) + part);
                0
            }
            Unit::Days(days) => {
                self.days += sign * whole * i128::from(days);
                fraction.fraction_of(days * MICROS_PER_DAY)
            }
            Unit::Months(1) => {
                self.months += sign * whole;
                fraction.fraction_of(DAYS_PER_MONTH * MICROS_PER_DAY)
            }
            Unit::Months(months) => {
                let part = i128::from(fraction.fraction_of(months));
                self.months += sign * (whole * i128::from(months) + part);
                0
            }
        };
        self.days += sign * i128::from(spill / MICROS_PER_DAY);
        self.micros += sign * i128::from(spill % MICROS_PER_DAY);
        Ok(())
    }
}

fn unit(cursor: &mut Cursor, bare: Unit) -> Result<Unit, Fault> {
    cursor.skip_gap();
    let mut ahead = Cursor(cursor.0);
    if ahead.0.is_empty() || is_one_of(ahead.0, "ago") {
        return Ok(bare);
    }
    ahead.sign();
    let counts_hours = matches!(bare, Unit::Micros(MICROS_PER_HOUR));
    if !ahead.digits().is_empty() && (counts_hours || ahead.eat(b':')) {
        return Ok(Unit::Days(1));
    }
    let word = cursor.take_while(u8::is_ascii_alphabetic);
    let known = UNITS.iter().find(|(_, names)| is_one_of(word, names));
    known.map(|&(unit, _)| unit).ok_or(Fault::Syntax)
}
