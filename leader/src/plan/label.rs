//! What EXPLAIN says of one step, in Redshift's words.

use datafusion::logical_expr::{Aggregate, Expr, Join, JoinType, SortExpr};

use super::sql_text::sql_text;
use super::strategy::Strategy;
use super::usage::{self, PlannedUse};

#[derive(Default)]
pub struct Label {
    pub title: String,
    pub details: Vec<String>,
    /// For a scan of a table, how many rows it tests.
    pub stored_rows: Option<f64>,
    /// Even when they are zero.
    pub shows_moved_bytes: bool,
    /// Redshift prints the side that is broadcast second.
    pub swaps_inputs: bool,
    pub usage: Option<PlannedUse>,
}

impl Label {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            ..Self::default()
        }
    }

    pub fn network(detail: &str) -> Self {
        Self {
            details: vec![detail.to_owned()],
            shows_moved_bytes: true,
            ..Self::new("Network")
        }
    }

    pub fn send_to_leader() -> Self {
        Self::network("Send to leader")
    }

    pub fn aggregate(aggregate: &Aggregate) -> Self {
        let title = if aggregate.group_expr.is_empty() {
            "Aggregate"
        } else {
            "HashAggregate"
        };
        Self {
            shows_moved_bytes: true,
            ..Self::new(title)
        }
        .exprs("Group Key", ", ", &aggregate.group_expr)
    }

    pub fn join(join: &Join, strategy: &Strategy) -> Self {
        let swaps_inputs = *strategy == Strategy::BroadcastProbe;
        // The probe side is printed first, and so is the "left" one here.
        let kind = match if swaps_inputs {
            join.join_type
        } else {
            join.join_type.swap()
        } {
            JoinType::Inner => "",
            JoinType::Left => " Left",
            JoinType::Right => " Right",
            JoinType::Full => " Full",
            JoinType::LeftSemi => " IN",
            JoinType::RightSemi => " Right IN",
            JoinType::LeftAnti => " NOT IN",
            JoinType::RightAnti => " Right NOT IN",
            JoinType::LeftMark => " Mark",
            JoinType::RightMark => " Right Mark",
        };
        let title = match (join.on.is_empty(), kind) {
            (true, "") => "Nested Loop".to_owned(),
            (true, _) => format!("Nested Loop{kind} Join"),
            (false, _) => format!("Hash{kind} Join"),
        };
        let equalities: Vec<_> = (join.on.iter())
            .map(|(build, probe)| probe.clone().eq(build.clone()))
            .collect();
        Self {
            shows_moved_bytes: true,
            swaps_inputs,
            usage: usage::of_join(join),
            ..Self::new(format!("{title} {}", strategy.label()))
        }
        .exprs("Hash Cond", " AND ", &equalities)
        .exprs("Join Filter", " AND ", &join.filter)
    }

    pub fn with_zones(self, stored_rows: f64) -> Self {
        Self {
            stored_rows: Some(stored_rows),
            ..self
        }
    }

    pub fn with_use(self, usage: Option<PlannedUse>) -> Self {
        Self { usage, ..self }
    }

    /// Adds a line such as `Filter: a AND b`, unless there are no `exprs`.
    pub fn exprs<'a>(
        self,
        name: &str,
        separator: &str,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> Self {
        self.list(name, separator, exprs.into_iter().map(sql_text).collect())
    }

    pub fn sort_key(self, name: &str, key: &[SortExpr]) -> Self {
        let part = |part: &SortExpr| sql_text(&part.expr) + if part.asc { "" } else { " DESC" };
        self.list(name, ", ", key.iter().map(part).collect())
    }

    fn list(mut self, name: &str, separator: &str, items: Vec<String>) -> Self {
        if !items.is_empty() {
            self.details
                .push(format!("{name}: {}", items.join(separator)));
        }
        self
    }
}
