//! Time zones: how they are named, and what their clocks show at an instant.

use std::fmt;

use chrono::{DateTime, Offset, TimeZone, Utc};
use chrono_tz::{OffsetName, TZ_VARIANTS, Tz, TzOffset};
use serde::{Deserialize, Serialize};

use crate::text::parse::{self, excerpt};
use crate::types::MICROS_PER_SECOND;
use crate::{Result, SqlError, SqlState};

const SECONDS_PER_DAY: i64 = 86_400;
/// POSIX allows offsets of less than a week.
const MAX_OFFSET_SECONDS: i64 = 7 * SECONDS_PER_DAY - 1;

/// A POSIX zone with a summer name changes its clocks when this one does.
const SEASONS: Tz = Tz::EST5EDT;
const SEASONS_STANDARD_SECONDS: i64 = -5 * 3600;

/// Abbreviations, by minutes east of UTC.
const ABBREVIATIONS: &[(i64, &str)] = &[
    (-600, "hst"),
    (-540, "akst"),
    (-480, "akdt pst"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "cdt cot est pet"),
    (-240, "ast edt"),
    (-210, "nst"),
    (-180, "adt art brt clst"),
    (-150, "ndt"),
    (-120, "brst"),
    (0, "gmt uct ut utc wet z zulu"),
    (60, "bst cet met wat wetdst"),
    (120, "cest eet ist mest sast"),
    (180, "eat eest idt msk"),
    (210, "irt"),
    (270, "aft"),
    (300, "pkt"),
    (345, "npt"),
    (360, "bdt"),
    (390, "mmt"),
    (420, "ict"),
    (480, "awst hkt myt pht sgt"),
    (540, "jst kst"),
    (570, "acst"),
    (600, "aest"),
    (630, "acdt"),
    (660, "aedt"),
    (720, "fjt nzst"),
    (780, "nzdt"),
];

/// Offsets are in seconds east of UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Zone {
    Fixed(i64),
    /// This offset in winter, and an hour more in summer.
    Seasonal(i64),
    Region(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// A zone as a function's argument or a literal names it. An abbreviation comes before a
    /// region of the same name, unless a colon leads. Offsets are POSIX's: `GMT+3` is west.
    pub fn parse(name: &str) -> Result<Self> {
        let name = name.trim_ascii();
        abbreviation(name)
            .or_else(|| region(name.strip_prefix(':').unwrap_or(name)).map(Self::of_region))
            .or_else(|| posix(name))
            .ok_or_else(|| unrecognized(name))
    }

    /// A zone as SET names it, and the name to show for it. It cannot be an abbreviation, and a bare
    /// offset, in hours or as an interval, is ISO's: `-8:00` is west.
    pub fn of_setting(value: &str) -> Result<(Self, &str)> {
        if let Some(region) = region(value) {
            return Ok((Self::of_region(region), region.name()));
        }
        let span = match value.parse::<f64>() {
            Ok(hours) => parse::interval(format!("{hours} hours").as_bytes()),
            Err(_) => parse::interval(value.as_bytes()),
        };
        let seconds = span.ok().filter(|span| span.months == 0).map(|span| {
            i64::from(span.days) * SECONDS_PER_DAY + span.nanoseconds / 1000 / MICROS_PER_SECOND
        });
        let fixed = seconds.filter(|seconds| seconds.abs() <= MAX_OFFSET_SECONDS);
        let zone = fixed.map(Self::Fixed).or_else(|| posix(value));
        Ok((zone.ok_or_else(|| unrecognized(value))?, value))
    }

    fn of_region(region: Tz) -> Self {
        match region {
            Tz::UTC | Tz::Etc__UTC => Self::UTC,
            region => Self::Region(region),
        }
    }

    /// Seconds east of UTC at an instant, which like every time here is in microseconds since 1970.
    pub fn offset_at(self, instant: i64) -> i64 {
        self.offset_at_second(instant.div_euclid(MICROS_PER_SECOND))
    }

    /// The offset of a time of day that comes without a date.
    pub fn offset_now(self) -> i64 {
        self.offset_at_second(Utc::now().timestamp())
    }

    fn offset_at_second(self, second: i64) -> i64 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Seasonal(standard) => {
                let shift = standard - SEASONS_STANDARD_SECONDS;
                Self::Region(SEASONS).offset_at_second(second + shift) + shift
            }
            Self::Region(region) => rule_at(region, second).fix().local_minus_utc().into(),
        }
    }

    /// What the clocks show at an instant. `None` if that is out of range.
    pub fn to_local(self, instant: i64) -> Option<i64> {
        instant.checked_add(self.offset_at(instant) * MICROS_PER_SECOND)
    }

    /// When the clocks show `local`. As in PostgreSQL, a time that they showed twice takes the
    /// later offset, and one that they skipped takes the earlier.
    pub fn to_instant(self, local: i64) -> Option<i64> {
        let second = local.div_euclid(MICROS_PER_SECOND);
        let roughly = second - self.offset_at_second(second);
        let later = self.offset_at_second(roughly + SECONDS_PER_DAY);
        let offset = match self.offset_at_second(second - later) {
            then if then == later => later,
            earlier => earlier,
        };
        local.checked_sub(offset * MICROS_PER_SECOND)
    }

    /// Whether no clock is changed near an instant, so that local times there are in the order of
    /// their instants.
    pub fn is_steady_at(self, instant: i64) -> bool {
        let second = instant.div_euclid(MICROS_PER_SECOND);
        let offset = |days: i64| self.offset_at_second(second + days * SECONDS_PER_DAY);
        offset(-2) == offset(0) && offset(0) == offset(2)
    }

    /// Such as `PDT`. Without such a name, the offset.
    pub fn abbreviation_at(self, instant: i64) -> String {
        let name = match self {
            Self::UTC => Some("UTC".to_owned()),
            Self::Fixed(_) | Self::Seasonal(_) => None,
            Self::Region(region) => rule_at(region, instant.div_euclid(MICROS_PER_SECOND))
                .abbreviation()
                .map(str::to_owned),
        };
        name.unwrap_or_else(|| IsoOffset(self.offset_at(instant)).to_string())
    }
}

/// A name that [`Zone::parse`] reads as the same zone.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UTC => f.write_str("UTC"),
            Self::Fixed(offset) => write!(f, "UTC{}", IsoOffset(-offset)),
            Self::Seasonal(standard) => write!(f, "STD{}DST", IsoOffset(-standard)),
            Self::Region(region) if abbreviation(region.name()).is_some() => write!(f, ":{region}"),
            Self::Region(region) => write!(f, "{region}"),
        }
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}

impl TryFrom<String> for Zone {
    type Error = SqlError;

    fn try_from(name: String) -> Result<Self> {
        Self::parse(&name)
    }
}

/// Shows seconds as `+HH`, with minutes and seconds only if there are any.
pub struct IsoOffset(pub i64);

impl fmt::Display for IsoOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, seconds) = (if self.0 < 0 { '-' } else { '+' }, self.0.abs());
        write!(f, "{sign}{:02}", seconds / 3600)?;
        if seconds % 3600 != 0 {
            write!(f, ":{:02}", seconds / 60 % 60)?;
        }
        if seconds % 60 != 0 {
            write!(f, ":{:02}", seconds % 60)?;
        }
        Ok(())
    }
}

fn unrecognized(name: &str) -> SqlError {
    let message = format!("time zone \"{}\" not recognized", excerpt(name.as_bytes()));
    SqlError::new(SqlState::InvalidParameterValue, message)
}

fn rule_at(region: Tz, second: i64) -> TzOffset {
    // Past chrono's last year, the last rule holds.
    let moment = DateTime::from_timestamp(second, 0).unwrap_or(DateTime::<Utc>::MAX_UTC);
    region.offset_from_utc_datetime(&moment.naive_utc())
}

fn abbreviation(name: &str) -> Option<Zone> {
    let is_among = |names: &str| names.split(' ').any(|one| one.eq_ignore_ascii_case(name));
    let (minutes, _) = ABBREVIATIONS.iter().find(|(_, names)| is_among(names))?;
    Some(Zone::Fixed(minutes * 60))
}

fn region(name: &str) -> Option<Tz> {
    let in_any_case = |region: &&Tz| region.name().eq_ignore_ascii_case(name);
    (name.parse().ok()).or_else(|| TZ_VARIANTS.iter().find(in_any_case).copied())
}

/// Any name, `[+-]HH[:MI[:SS]]` west of UTC, and perhaps a name for the summer.
fn posix(text: &str) -> Option<Zone> {
    let is_name = |c: char| c.is_ascii_alphabetic() || matches!(c, '/' | '_' | ' ');
    let rest = text.trim_start_matches(is_name);
    let offset = rest.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let (sign, digits) = match offset.strip_prefix('-') {
        Some(digits) => (1, digits),
        None => (-1, offset.strip_prefix('+').unwrap_or(offset)),
    };
    let mut seconds = 0;
    for (field, unit) in digits.splitn(3, ':').zip([3600, 60, 1]) {
        let count = i64::from(field.parse::<u8>().ok()?);
        seconds += (unit == 3600 || count < 60).then_some(count * unit)?;
    }
    (seconds <= MAX_OFFSET_SECONDS).then_some(match offset == rest {
        true => Zone::Fixed(sign * seconds),
        false => Zone::Seasonal(sign * seconds),
    })
}

#[cfg(test)]
mod tests {
    use chrono::{MappedLocalTime, NaiveDate, TimeDelta};

    use super::*;

    #[test]
    fn every_zone_reads_back_from_its_name() {
        let others = [Zone::UTC, Zone::Fixed(-12_615), Zone::Seasonal(19_800)];
        for zone in TZ_VARIANTS.map(Zone::of_region).into_iter().chain(others) {
            assert_eq!(Zone::parse(&zone.to_string()), Ok(zone));
        }
    }

    #[test]
    fn local_times_agree_with_chrono() {
        // In 2011 Samoa skipped a day, and Lord Howe's clocks move by half an hour.
        for region in [Tz::Pacific__Apia, Tz::Australia__Lord_Howe, Tz::US__Pacific] {
            let start = NaiveDate::from_ymd_opt(2011, 1, 2).unwrap();
            for step in 0..365 * 48 {
                let local = start.and_hms_opt(0, 0, 0).unwrap() + TimeDelta::minutes(30 * step);
                let offset = match region.offset_from_local_datetime(&local) {
                    MappedLocalTime::Single(offset) | MappedLocalTime::Ambiguous(_, offset) => {
                        offset
                    }
                    MappedLocalTime::None => {
                        region.offset_from_utc_datetime(&(local - TimeDelta::days(2)))
                    }
                };
                assert_eq!(
                    Zone::Region(region).to_instant(local.and_utc().timestamp_micros()),
                    Some((local - offset.fix()).and_utc().timestamp_micros()),
                    "{local} in {region}"
                );
            }
        }
    }
}
