//! Finds a column's value in an Avro record, and writes it as JSON.

use std::io::Write;

use apache_avro::Schema;
use apache_avro::schema::NamesRef;
use apache_avro::types::Value;
use slipher_common::load::records::Malformed;
use slipher_common::load::{JsonPath, JsonStep};
use slipher_common::table::Column;
use slipher_common::text::format;
use slipher_common::types::{MICROS_PER_DAY, SqlType};
use slipher_common::zone::Zone;
use slipher_common::{Result, SqlError, SqlState, json};

use crate::text::TYPED_MARK;

#[derive(Clone, Copy)]
enum Moment {
    Day,
    Clock,
    Local,
    Utc,
}

/// A value with its schema, which alone knows a decimal's scale.
#[derive(Clone, Copy)]
pub struct Typed<'a> {
    pub value: &'a Value,
    pub schema: &'a Schema,
    pub names: &'a NamesRef<'a>,
}

impl<'a> Typed<'a> {
    /// A part of this value, beneath any union or named type.
    fn part(self, value: &'a Value, schema: &'a Schema) -> Self {
        match (value, schema) {
            (_, Schema::Ref { name }) if let Some(schema) = self.names.get(name) => {
                self.part(value, schema)
            }
            (Value::Union(variant, value), Schema::Union(union))
                if let Some(schema) = union.variants().get(*variant as usize) =>
            {
                self.part(value, schema)
            }
            _ => Self {
                value,
                schema,
                ..self
            },
        }
    }

    /// A map's come in the order of their keys.
    fn members(self) -> Vec<(&'a str, Self)> {
        match (self.value, self.schema) {
            (Value::Record(values), Schema::Record(record)) => (values.iter().zip(&record.fields))
                .map(|((name, value), field)| (&**name, self.part(value, &field.schema)))
                .collect(),
            (Value::Map(entries), Schema::Map(map)) => {
                let mut members = Vec::from_iter(
                    entries
                        .iter()
                        .map(|(key, value)| (&**key, self.part(value, &map.types))),
                );
                members.sort_by_key(|(key, _)| *key);
                members
            }
            _ => Vec::new(),
        }
    }

    pub fn member(self, is_wanted: impl Fn(&str) -> bool) -> Option<Self> {
        match (self.value, self.schema) {
            (Value::Record(values), Schema::Record(record)) => {
                let found = values
                    .iter()
                    .zip(&record.fields)
                    .find(|((name, _), _)| is_wanted(name));
                found.map(|((_, value), field)| self.part(value, &field.schema))
            }
            _ => self
                .members()
                .into_iter()
                .find_map(|(key, value)| is_wanted(key).then_some(value)),
        }
    }

    fn element(self, index: usize) -> Option<Self> {
        match (self.value, self.schema) {
            (Value::Array(items), Schema::Array(array)) => {
                Some(self.part(items.get(index)?, &array.items))
            }
            _ => None,
        }
    }

    pub fn follow(self, JsonPath(steps): &JsonPath) -> Option<Self> {
        steps.iter().try_fold(self, |value, step| match step {
            JsonStep::Key(name) => value.member(|key| key == name),
            &JsonStep::Index(index) => value.element(index),
        })
    }
}

/// Writes what is meant for one column.
pub struct Writer<'a> {
    pub column: &'a Column,
    /// For the length of `out`.
    pub limit: usize,
    pub out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn separate(&mut self) {
        if !matches!(self.out.last(), Some(b'{' | b'[')) {
            self.out.push(b',');
        }
    }

    pub fn member(&mut self, name: &str, value: Typed) -> Result<()> {
        self.separate();
        json::write_string(name, self.out);
        self.out.push(b':');
        self.value(value)
    }

    fn value(&mut self, typed: Typed) -> Result<()> {
        match (typed.value, typed.schema) {
            (Value::Record(_) | Value::Map(_), _) => {
                self.out.push(b'{');
                (typed.members().into_iter())
                    .try_for_each(|(name, value)| self.member(name, value))?;
                self.out.push(b'}');
            }
            (Value::Array(_), _) => {
                self.out.push(b'[');
                for element in (0..).map_while(|index| typed.element(index)) {
                    self.separate();
                    self.value(element)?;
                }
                self.out.push(b']');
            }
            (Value::Decimal(unscaled), Schema::Decimal(decimal)) => {
                let too_long = || {
                    SqlError::new(
                        SqlState::NumericValueOutOfRange,
                        "a decimal has more than 38 digits",
                    )
                };
                let bytes = Vec::try_from(unscaled).map_err(|_| too_long())?;
                let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
                let value = bytes.iter().try_fold(sign, |value, &byte| {
                    Some(value.checked_mul(256)? + i128::from(byte))
                });
                let (value, scale) = value
                    .zip(u8::try_from(decimal.scale).ok().filter(|&it| it <= 38))
                    .ok_or_else(too_long)?;
                format::decimal(value, scale, self.out);
            }
            (value, _) => self.scalar(value),
        }
        match self.out.len() > self.limit {
            true => Err(Malformed::RowTooLong.into()),
            false => Ok(()),
        }
    }

    fn scalar(&mut self, value: &Value) {
        match value {
            Value::Boolean(truth) => self.bare(truth),
            Value::Int(number) => self.bare(number),
            Value::Long(number) => self.bare(number),
            Value::Float(number) if number.is_finite() => self.bare(number),
            Value::Double(number) if number.is_finite() => self.bare(number),
            &Value::Float(number) => self.quoted(|out| format::double(number.into(), out)),
            &Value::Double(number) => self.quoted(|out| format::double(number, out)),
            Value::BigDecimal(number) => self.bare(number),
            Value::String(text) | Value::Enum(_, text) => json::write_string(text, self.out),
            Value::Uuid(id) => json::write_string(&id.to_string(), self.out),
            Value::Bytes(bytes) | Value::Fixed(_, bytes) => self.bytes(bytes),
            Value::Duration(span) => {
                let [months, days, millis] = [
                    span.months().into(),
                    span.days().into(),
                    u32::from(span.millis()),
                ];
                json::write_string(
                    &format!("{months} months {days} days {millis} milliseconds"),
                    self.out,
                );
            }
            &Value::Date(days) => self.moment(Moment::Day, days.into(), MICROS_PER_DAY, 1),
            &Value::TimeMillis(count) => self.moment(Moment::Clock, count.into(), 1000, 1),
            &Value::TimeMicros(count) => self.moment(Moment::Clock, count, 1, 1),
            &Value::LocalTimestampMillis(count) => self.moment(Moment::Local, count, 1000, 1),
            &Value::LocalTimestampMicros(count) => self.moment(Moment::Local, count, 1, 1),
            &Value::LocalTimestampNanos(count) => self.moment(Moment::Local, count, 1, 1000),
            &Value::TimestampMillis(count) => self.moment(Moment::Utc, count, 1000, 1),
            &Value::TimestampMicros(count) => self.moment(Moment::Utc, count, 1, 1),
            &Value::TimestampNanos(count) => self.moment(Moment::Utc, count, 1, 1000),
            _ => self.bare("null"),
        }
    }

    /// A string column gets the bytes themselves, and refuses or mends those that are no text.
    fn bytes(&mut self, bytes: &[u8]) {
        match self.column.sql_type {
            SqlType::Varbyte(_) | SqlType::Super => {
                json::write_string(&hex::encode(bytes), self.out)
            }
            _ => self.quoted(|out| {
                bytes.iter().for_each(|&byte| match byte {
                    0..0x20 | b'"' | b'\\' => out.extend(format!("\\u{byte:04x}").bytes()),
                    _ => out.push(byte),
                });
            }),
        }
    }

    /// `units` of `count` make `micros` microseconds. A numeric column gets the count.
    fn moment(&mut self, kind: Moment, count: i64, micros: i64, units: i64) {
        let (micros, to) = (
            count.saturating_mul(micros).div_euclid(units),
            self.column.sql_type,
        );
        let has_date = matches!(
            to,
            SqlType::Date | SqlType::Timestamp | SqlType::TimestampTz
        );
        if to.arrow_type().is_numeric() {
            return self.bare(count);
        }
        self.quoted(|out| {
            if has_date {
                out.extend(format!("\\u{TYPED_MARK:04x}").bytes());
            }
            match (kind, to) {
                (Moment::Clock, _) | (_, SqlType::Time | SqlType::TimeTz) => {
                    format::clock(micros.rem_euclid(MICROS_PER_DAY).unsigned_abs(), out)
                }
                (Moment::Day, _) => format::whole_date(count, out),
                (Moment::Local, _) | (_, SqlType::Date | SqlType::Timestamp) => {
                    format::local_timestamp(micros, out)
                }
                (Moment::Utc, _) => format::timestamptz(micros, Zone::UTC, out),
            }
        });
    }

    fn bare(&mut self, value: impl std::fmt::Display) {
        // A vector takes any write.
        let _ = write!(self.out, "{value}");
    }

    /// For text that has any escapes that it needs.
    fn quoted(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.out.push(b'"');
        write(self.out);
        self.out.push(b'"');
    }
}
