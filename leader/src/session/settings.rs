//! SET and SHOW.
//!
//! A setting takes only the values that Slipher honours. Any other is refused, never ignored.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use slipher_common::lexicon::Lexicon;
use slipher_common::text::format::Style;
use slipher_common::zone::Zone;
use slipher_common::{Result, SqlError, SqlState};

use slipher_protocol::{Dialect, Login, Notices, Severity};

use crate::catalog::{Principal, PrincipalId};
use crate::commands::{ANALYZE_THRESHOLD, RESULT_CACHE, STRICT_UPDATES};

struct Setting {
    name: &'static str,
    default: &'static str,
    accepts: Accepts,
    /// Whether clients are told of its value unasked.
    reported: bool,
}

enum Accepts {
    Anything,
    /// Spellings of the default, the only behaviour that there is.
    Only(&'static [&'static str]),
    OneOf(&'static [&'static str]),
    /// Integers.
    Between(i64, i64),
    Percent,
    /// Milliseconds, or a number with one of the [`TIME_UNITS`].
    Timeout,
    /// On or off, in any spelling.
    Switch,
    Zone,
    Nothing,
}

pub const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";
pub const RECORD_SYSTEM_QUERIES: &str = "record_system_queries";
pub const QUERY_GROUP: &str = "query_group";
pub const SLOT_COUNT: &str = "wlm_query_slot_count";
pub const STATEMENT_TIMEOUT: &str = "statement_timeout";
const TIME_UNITS: [(&str, i32); 6] = [
    ("", 1),
    ("ms", 1),
    ("s", 1000),
    ("min", 60_000),
    ("h", 3_600_000),
    ("d", 86_400_000),
];
const FLOAT_DIGITS: &str = "extra_float_digits";
const INTERVAL_STYLE: &str = "IntervalStyle";
const MESSAGE_LEVEL: &str = "client_min_messages";
/// Amazon's drivers expect Redshift's. PostgreSQL's refuse so old a server, and are told of the one
/// whose catalog Slipher's is like.
const POSTGRES_VERSIONS: [(&str, &str); 2] =
    [("server_version", "9.5.0"), ("server_version_num", "90500")];
const TIME_ZONE: &str = "TimeZone";
const OFF: &[&str] = &["off", "false", "no", "0"];
const ISOLATION_LEVELS: &[&str] = &[
    "readuncommitted",
    "readcommitted",
    "repeatableread",
    "serializable",
];
const ON: &[&str] = &["on", "true", "yes", "1"];

const fn setting(name: &'static str, default: &'static str, accepts: Accepts) -> Setting {
    Setting {
        name,
        default,
        accepts,
        reported: false,
    }
}

const fn reported(name: &'static str, default: &'static str, accepts: Accepts) -> Setting {
    Setting {
        reported: true,
        ..setting(name, default, accepts)
    }
}

const SETTINGS: &[Setting] = &[
    reported("application_name", "", Accepts::Anything),
    // SQL_ASCII asks for no conversion, and psql sends it in the C locale.
    reported(
        "client_encoding",
        "UTF8",
        Accepts::Only(&["utf8", "utf-8", "unicode", "sql_ascii"]),
    ),
    reported(
        "DateStyle",
        "ISO, MDY",
        Accepts::Only(&["iso", "iso,mdy", "mdy"]),
    ),
    reported("integer_datetimes", "on", Accepts::Nothing),
    reported("server_encoding", "UTF8", Accepts::Nothing),
    reported("server_version", "8.0.2", Accepts::Nothing),
    reported(TIME_ZONE, "UTC", Accepts::Zone),
    setting(ANALYZE_THRESHOLD, "10", Accepts::Percent),
    setting(Lexicon::CASE_SETTING, "off", Accepts::Switch),
    setting(RESULT_CACHE, "on", Accepts::Switch),
    setting(STRICT_UPDATES, "off", Accepts::Switch),
    setting(FLOAT_DIGITS, "1", Accepts::Between(-15, 3)),
    setting(IDLE_TIMEOUT, "0", Accepts::Timeout),
    setting(
        INTERVAL_STYLE,
        "postgres",
        Accepts::OneOf(&["postgres", "iso_8601"]),
    ),
    setting("max_identifier_length", "127", Accepts::Nothing),
    setting("max_index_keys", "32", Accepts::Nothing),
    setting(
        MESSAGE_LEVEL,
        "notice",
        Accepts::OneOf(&[
            "debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error",
            "fatal", "panic",
        ]),
    ),
    setting(QUERY_GROUP, "default", Accepts::Anything),
    setting(RECORD_SYSTEM_QUERIES, "on", Accepts::Switch),
    setting("search_path", "$user, public", Accepts::Anything),
    setting("server_version_num", "80002", Accepts::Nothing),
    reported(Lexicon::STRINGS_SETTING, "off", Accepts::Switch),
    setting(STATEMENT_TIMEOUT, "0", Accepts::Timeout),
    setting(SLOT_COUNT, "1", Accepts::Between(1, 50)),
    // As in Redshift, any level may be asked for, and each gives snapshot isolation.
    setting(
        "transaction_isolation",
        "repeatable read",
        Accepts::Only(ISOLATION_LEVELS),
    ),
    setting(
        "default_transaction_isolation",
        "repeatable read",
        Accepts::Only(ISOLATION_LEVELS),
    ),
];

#[derive(Clone, Default)]
pub struct Settings {
    /// The one whose privileges the session has.
    pub user: PrincipalId,
    is_for_postgres: bool,
    /// What the session began with, and RESET restores.
    initial: Arc<BTreeMap<&'static str, String>>,
    changed: BTreeMap<&'static str, String>,
    /// The user's own, whose names have a dot.
    variables: BTreeMap<String, String>,
    /// What will hold after the transaction, if some of these are local to it.
    lasting: Option<Box<Settings>>,
}

/// A copy that a statement may change, and that the session takes back if the statement succeeds.
pub struct Draft(Mutex<Settings>);

impl Draft {
    pub fn of(settings: &Settings) -> Arc<Self> {
        Arc::new(Self(Mutex::new(settings.clone())))
    }

    pub fn settings(&self) -> Settings {
        self.0.lock().clone()
    }
}

impl slipher_sql::Settings for Draft {
    fn get(&self, name: &str) -> Result<String> {
        Ok(self.0.lock().show(name)?.1.to_owned())
    }

    fn all(&self) -> Vec<(String, String)> {
        let settings = self.0.lock();
        let known = SETTINGS
            .iter()
            .map(|it| (it.name.to_owned(), settings.value(it).to_owned()));
        known.chain(settings.variables.clone()).collect()
    }

    fn set(&self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        self.0.lock().set(name, value, local)
    }
}

fn find(name: &str) -> Result<&'static Setting> {
    let found = SETTINGS
        .iter()
        .find(|setting| setting.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        let message = format!("unrecognized configuration parameter \"{name}\"");
        let known = SETTINGS.iter().map(|setting| setting.name);
        SqlError::new(SqlState::UndefinedObject, message).suggest(name, known)
    })
}

fn millis_in(text: &str) -> Option<i32> {
    let text = text.trim();
    let (count, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, millis) = TIME_UNITS.iter().find(|known| known.0 == unit)?;
    let millis = (count.trim().parse::<f64>().ok()? * f64::from(*millis)).round();
    (0.0..=f64::from(i32::MAX))
        .contains(&millis)
        .then_some(millis as i32)
}

/// The settings in libpq's `options`, such as `-c search_path=sales --statement_timeout=5s`.
fn command_line(options: &str) -> Vec<(String, String)> {
    // A backslash keeps a space within its word, and no option holds a NUL.
    let words = options.replace("\\ ", "\0");
    let setting = |word: &str| {
        let (name, value) = word
            .trim_start_matches("-c")
            .trim_start_matches("--")
            .split_once('=')?;
        Some((name.replace('-', "_"), value.replace('\0', " ")))
    };
    words.split_whitespace().filter_map(setting).collect()
}

impl Settings {
    /// The user's own, and over them the client's.
    pub fn at_login(login: &Login, user: &Principal, notices: &Notices) -> Self {
        let is_for_postgres = Dialect::of(login) == Dialect::Postgres;
        let mut settings = Self {
            user: user.id,
            is_for_postgres,
            ..Self::default()
        };
        if is_for_postgres {
            settings
                .changed
                .extend(POSTGRES_VERSIONS.map(|(name, value)| (name, value.to_owned())));
        }
        let options = command_line(login.parameters.get("options").map_or("", String::as_str));
        let named =
            (user.account.settings.iter()).chain(options.iter().map(|(name, value)| (name, value)));
        let keys = login
            .parameters
            .iter()
            .filter(|(name, _)| find(name).is_ok() || name.contains('.'));
        // Drivers send keys of their own, and a refused one must not lock them out.
        for (name, value) in named.chain(keys) {
            if let Err(refusal) = settings.assign(name, Some(value)) {
                notices.send(Severity::Warning, refusal);
            }
        }
        settings.initial = Arc::new(settings.changed.clone());
        settings
    }

    /// No value restores the default. A `local` one lasts until [`Self::forget_local`].
    pub fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        self.change(local, |settings| settings.assign(name, value))
    }

    pub fn act_as(&mut self, user: PrincipalId, local: bool) {
        self.change(local, |settings| settings.user = user);
    }

    fn change<T>(&mut self, local: bool, change: impl Fn(&mut Self) -> T) -> T {
        match &mut self.lasting {
            None if local => self.lasting = Some(Box::new(self.clone())),
            Some(lasting) if !local => _ = change(lasting),
            _ => {}
        }
        change(self)
    }

    pub fn forget_local(&mut self) {
        if let Some(lasting) = self.lasting.take() {
            *self = *lasting;
        }
    }

    fn assign(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        if name == "all" && value.is_none() {
            self.changed.clone_from(&self.initial);
            self.variables.values_mut().for_each(String::clear);
            return Ok(());
        }
        if name.contains('.') {
            (self.variables).insert(name.to_lowercase(), value.unwrap_or_default().to_owned());
            return Ok(());
        }
        let Setting { name, accepts, .. } = find(name)?;
        let among = |values: &[&str], value: &str| {
            values.contains(&&*value.to_lowercase().replace(' ', ""))
        };
        match (accepts, value) {
            (Accepts::Nothing, _) => {
                let message = format!("parameter \"{name}\" cannot be changed");
                return Err(SqlError::new(SqlState::CantChangeRuntimeParam, message));
            }
            (Accepts::Only(values) | Accepts::OneOf(values), Some(value))
                if !among(values, value) =>
            {
                return Err(SqlError::unsupported(format_args!(
                    "setting {name} to \"{value}\""
                )));
            }
            (_, None) if let Some(initial) = self.initial.get(name) => {
                self.changed.insert(name, initial.clone())
            }
            (_, None) | (Accepts::Only(_), _) => self.changed.remove(name),
            (Accepts::OneOf(_), Some(value)) => self.changed.insert(name, value.to_lowercase()),
            (&Accepts::Between(least, most), Some(value)) => {
                let number = value.parse().ok().filter(|n| (least..=most).contains(n));
                let number: i64 = number.ok_or_else(|| {
                    let message = format!("{name} must be an integer from {least} to {most}");
                    SqlError::new(SqlState::InvalidParameterValue, message)
                })?;
                self.changed.insert(name, number.to_string())
            }
            (Accepts::Percent, Some(value)) => {
                let number = value.parse().ok().filter(|n| (0.0..=100.0).contains(n));
                let number: f64 = number.ok_or_else(|| {
                    let message = format!("{name} must be a number from 0 to 100");
                    SqlError::new(SqlState::InvalidParameterValue, message)
                })?;
                self.changed.insert(name, number.to_string())
            }
            (Accepts::Timeout, Some(value)) => {
                let millis = millis_in(value).ok_or_else(|| {
                    let message = format!("{name} must be from 0 to {} milliseconds", i32::MAX);
                    SqlError::new(SqlState::InvalidParameterValue, message)
                        .hint("Give a number, alone or with one of ms, s, min, h and d.")
                })?;
                self.changed.insert(name, millis.to_string())
            }
            (Accepts::Switch, Some(value)) if among(OFF, value) => {
                self.changed.insert(name, "off".to_owned())
            }
            (Accepts::Switch, Some(value)) if among(ON, value) => {
                self.changed.insert(name, "on".to_owned())
            }
            (Accepts::Switch, Some(_)) => {
                let message = format!("parameter \"{name}\" requires a Boolean value");
                return Err(SqlError::new(SqlState::InvalidParameterValue, message));
            }
            (Accepts::Zone, Some(value)) => {
                (self.changed).insert(name, Zone::of_setting(value)?.1.to_owned())
            }
            (Accepts::Anything, Some(value)) => self.changed.insert(name, value.to_owned()),
        };
        Ok(())
    }

    /// The setting's proper name, and its value.
    pub fn show(&self, name: &str) -> Result<(&str, &str)> {
        if let Some((name, value)) = self.variables.get_key_value(&name.to_lowercase()) {
            return Ok((name, value));
        }
        let setting = find(name)?;
        Ok((setting.name, self.value(setting)))
    }

    fn value(&self, setting: &'static Setting) -> &str {
        self.changed
            .get(setting.name)
            .map_or(setting.default, String::as_str)
    }

    pub fn reported(&self) -> Vec<(&'static str, String)> {
        // Redshift does not report it.
        let is_left_out =
            |setting: &Setting| setting.name == Lexicon::STRINGS_SETTING && !self.is_for_postgres;
        let settings = SETTINGS
            .iter()
            .filter(|setting| setting.reported && !is_left_out(setting));
        settings
            .map(|setting| (setting.name, self.value(setting).to_owned()))
            .collect()
    }

    /// `None` if the setting has its default.
    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.changed.get(name)?.parse().ok()
    }

    pub fn timeout(&self, name: &str) -> Option<Duration> {
        let millis = self.number(name).filter(|&millis| millis > 0);
        millis.map(Duration::from_millis)
    }

    pub fn style(&self) -> Style {
        let digits = self.number(FLOAT_DIGITS);
        Style {
            zone: self.zone(),
            extra_float_digits: digits.unwrap_or(Style::DEFAULT.extra_float_digits),
            iso_intervals: self
                .changed
                .get(INTERVAL_STYLE)
                .is_some_and(|style| style == "iso_8601"),
        }
    }

    /// Of the notices that the client wants.
    pub fn least_severity(&self) -> Severity {
        match self.changed.get(MESSAGE_LEVEL).map(String::as_str) {
            Some("warning") => Severity::Warning,
            Some("error" | "fatal" | "panic") => Severity::Info,
            _ => Severity::Notice,
        }
    }

    pub fn zone(&self) -> Zone {
        let changed = self.changed.get(TIME_ZONE);
        let zone = changed.and_then(|name| Zone::of_setting(name).ok());
        zone.map_or(Zone::UTC, |(zone, _)| zone)
    }

    pub fn lexicon(&self) -> Lexicon {
        (self.changed.iter()).fold(Lexicon::default(), |lexicon, (name, value)| {
            lexicon.after(name, Some(value))
        })
    }

    pub fn search_path(&self, user: &str) -> Result<Vec<String>> {
        let keeps_case = self.show(Lexicon::CASE_SETTING)?.1 == "on";
        let schemas = self.show("search_path")?.1.split(',').map(|schema| {
            match schema.trim().trim_matches('"') {
                "$user" => user.to_owned(),
                schema if keeps_case => schema.to_owned(),
                schema => schema.to_lowercase(),
            }
        });
        Ok(schemas.collect())
    }
}
