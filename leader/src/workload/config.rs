//! The queues as an administrator describes them: in the JSON of Redshift's manual WLM.

use std::str::FromStr;
use std::time::Duration;

use regex::{RegexSet, RegexSetBuilder};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use slipher_common::access::PrincipalKind;
use slipher_common::{Result, SqlError, SqlState};

const DEFAULT_SLOTS: u32 = 5;
const MAX_QUEUES: usize = 8;
const MAX_SLOTS: u64 = 50;

#[derive(Clone, Debug)]
pub struct WlmConfig {
    /// A statement goes to the first that names it, and otherwise to the last.
    pub(super) queues: Vec<QueueConfig>,
    pub(super) has_fast_lane: bool,
}

#[derive(Clone, Debug)]
pub(super) struct QueueConfig {
    pub users: RegexSet,
    pub groups: RegexSet,
    pub roles: RegexSet,
    pub query_groups: RegexSet,
    pub slots: u32,
    pub memory_percent: u32,
    pub max_execution_time: Option<Duration>,
    /// After this a statement goes on without its slot.
    pub max_slot_time: Option<Duration>,
    /// Whether its large statements begin only a few at a time.
    pub is_paced: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenQueue {
    /// Only for the reader of the file.
    #[serde(rename = "name")]
    _name: String,
    user: Vec<String>,
    user_wild_card: u8,
    user_group: Vec<String>,
    user_group_wild_card: u8,
    user_role: Vec<String>,
    user_role_wild_card: u8,
    query_group: Vec<String>,
    query_group_wild_card: u8,
    query_concurrency: Option<u32>,
    memory_percent_to_use: Option<u32>,
    max_execution_time: u32,
}

impl QueueConfig {
    /// One that names nobody.
    pub fn with_slots(slots: u32) -> Self {
        Self {
            users: RegexSet::empty(),
            groups: RegexSet::empty(),
            roles: RegexSet::empty(),
            query_groups: RegexSet::empty(),
            slots,
            memory_percent: 100,
            max_execution_time: None,
            max_slot_time: None,
            is_paced: false,
        }
    }

    pub fn named(&self, kind: PrincipalKind) -> &RegexSet {
        match kind {
            PrincipalKind::User => &self.users,
            PrincipalKind::Group => &self.groups,
            PrincipalKind::Role => &self.roles,
        }
    }
}

impl Default for WlmConfig {
    fn default() -> Self {
        Self {
            queues: vec![QueueConfig {
                is_paced: true,
                ..QueueConfig::with_slots(DEFAULT_SLOTS)
            }],
            has_fast_lane: true,
        }
    }
}

impl FromStr for WlmConfig {
    type Err = SqlError;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let objects: Vec<Map<String, Value>> = serde_json::from_str(text).map_err(invalid)?;
        let (mut written, mut has_fast_lane) = (Vec::new(), false);
        for mut object in objects {
            if let Some(switch) = object.remove("short_query_queue") {
                has_fast_lane = serde_json::from_value(switch).map_err(invalid)?;
                if object.is_empty() {
                    continue;
                }
            }
            drop_features_that_are_off(&mut object)?;
            written.push(serde_json::from_value(object.into()).map_err(invalid)?);
        }
        let queues = queues_of(written)?;
        Ok(Self {
            queues,
            has_fast_lane,
        })
    }
}

fn invalid(reason: impl ToString) -> SqlError {
    SqlError::new(SqlState::ConfigFileError, reason.to_string())
}

/// Redshift writes these keys into every queue. Each may only say that its feature is unused.
fn drop_features_that_are_off(queue: &mut Map<String, Value>) -> Result<()> {
    let features = [
        ("auto_wlm", json!(false)),
        ("concurrency_scaling", json!("off")),
        ("queue_type", json!("manual")),
        ("rules", json!([])),
    ];
    for (key, off) in features {
        if queue.remove(key).is_some_and(|value| value != off) {
            return Err(invalid(format_args!("\"{key}\" can only be {off}")));
        }
    }
    Ok(())
}

fn queues_of(written: Vec<WrittenQueue>) -> Result<Vec<QueueConfig>> {
    let require = |holds: bool, rule: &str| holds.then_some(()).ok_or_else(|| invalid(rule));
    require(
        (1..=MAX_QUEUES).contains(&written.len()),
        &format!("there must be from 1 to {MAX_QUEUES} queues"),
    )?;
    require(
        (written.last()).is_some_and(|last| {
            [
                &last.user,
                &last.user_group,
                &last.user_role,
                &last.query_group,
            ]
            .iter()
            .all(|names| names.is_empty())
        }),
        "the last queue is the default one, and can name no user, group, role or query_group",
    )?;
    let slots = |queue: &WrittenQueue| queue.query_concurrency.unwrap_or(DEFAULT_SLOTS);
    let all_slots = || written.iter().map(slots).map(u64::from);
    require(
        all_slots().min() > Some(0) && all_slots().sum::<u64>() <= MAX_SLOTS,
        &format!("each query_concurrency must be at least 1, and their sum at most {MAX_SLOTS}"),
    )?;
    let percents = || written.iter().filter_map(|it| it.memory_percent_to_use);
    let sharing = (written.len() - percents().count()) as u32;
    let taken = percents().fold(0, u32::saturating_add);
    require(
        percents().all(|percent| percent > 0) && taken <= 100 - sharing,
        "memory_percent_to_use must add up to at most 100, and leave every queue at least 1",
    )?;
    let queue = |queue: &WrittenQueue| {
        let millis = Some(queue.max_execution_time).filter(|&millis| millis > 0);
        Ok(QueueConfig {
            users: names(&queue.user, queue.user_wild_card)?,
            groups: names(&queue.user_group, queue.user_group_wild_card)?,
            roles: names(&queue.user_role, queue.user_role_wild_card)?,
            query_groups: names(&queue.query_group, queue.query_group_wild_card)?,
            slots: slots(queue),
            memory_percent: (queue.memory_percent_to_use)
                .unwrap_or_else(|| (100 - taken) / sharing),
            max_execution_time: millis.map(|millis| Duration::from_millis(millis.into())),
            max_slot_time: None,
            is_paced: false,
        })
    };
    written.iter().map(queue).collect()
}

/// With wild cards on, `*` stands for any text and `?` for any one character.
fn names(names: &[String], wild_cards: u8) -> Result<RegexSet> {
    let patterns = names.iter().map(|name| {
        let parts = name.chars().map(|character| match character {
            '*' if wild_cards > 0 => ".*".to_owned(),
            '?' if wild_cards > 0 => ".".to_owned(),
            _ => regex::escape(&character.to_string()),
        });
        format!("^{}$", parts.collect::<String>())
    });
    (RegexSetBuilder::new(patterns)
        .case_insensitive(true)
        .build())
    .map_err(invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_share_the_memory_that_none_has_claimed() {
        let config: WlmConfig = r#"[
            {"query_group": ["etl_*"], "query_group_wild_card": 1, "memory_percent_to_use": 60},
            {"user": ["b?"], "user_group": [], "auto_wlm": false},
            {"query_concurrency": 2},
            {"short_query_queue": true}
        ]"#
        .parse()
        .unwrap();
        let sizes = config.queues.iter().map(|it| (it.slots, it.memory_percent));
        assert_eq!(Vec::from_iter(sizes), [(5, 60), (5, 20), (2, 20)]);
        assert!(config.has_fast_lane && config.queues[0].query_groups.is_match("ETL_night"));
        assert!(!config.queues[1].users.is_match("bi"));
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        for (text, reason) in [
            ("[]", "from 1 to 8"),
            (r#"[{"query_concurency": 2}]"#, "query_concurency"),
            (r#"[{"query_concurrency": 0}]"#, "at least 1"),
            (r#"[{"query_concurrency": 51}]"#, "at most 50"),
            (r#"[{"memory_percent_to_use": 100}, {}]"#, "at most 100"),
            (r#"[{"query_group": ["a"]}]"#, "the last queue"),
            (r#"[{"auto_wlm": true}]"#, "auto_wlm"),
        ] {
            let error = text.parse::<WlmConfig>().unwrap_err();
            assert!(error.message.contains(reason), "{text}: {error}");
        }
    }
}
