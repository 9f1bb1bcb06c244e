//! What a monitor is told. It has not logged in, so there are only counts here, and no names.

use std::fmt::{Display, Write};

use serde::Serialize;
use slipher_transport::errand::Vitals;

use crate::Leader;
use crate::catalog::Table;
use crate::cluster::Health;
use crate::workload::Status;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Starting,
    Ok,
    /// Everything works, but a node is down or a copy is missing.
    Degraded,
    /// Some rows cannot be read, or nothing can commit.
    Failing,
}

impl Leader {
    /// Takes time in proportion to the number of files, as does [`Self::metrics`].
    pub fn condition(&self) -> Condition {
        let Health { nodes, slices } = self.warehouse.cluster.health();
        if self.warehouse.cluster.slice_map().is_err() {
            Condition::Starting
        } else if !self.warehouse.catalog.feed.has_keepers()
            || slices.values().any(|it| it.unavailable_files > 0)
        {
            Condition::Failing
        } else if nodes.iter().any(|node| !node.is_up)
            || slices.values().any(|it| it.missing_copies > 0)
        {
            Condition::Degraded
        } else {
            Condition::Ok
        }
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        let (warehouse, mut page) = (&self.warehouse, Page::default());
        let Health { nodes, slices } = warehouse.cluster.health();
        let is_ready = warehouse.cluster.slice_map().is_ok();
        page.one("ready", "Whether logins are taken.", u8::from(is_ready));
        let up = nodes.iter().map(|node| (node.id, u8::from(node.is_up)));
        page.each("node_up", "Whether the node is up.", "node", up);
        let mut vital = |name, help, of: fn(Vitals) -> u64| {
            page.each(
                name,
                help,
                "node",
                nodes
                    .iter()
                    .filter_map(|node| Some((node.id, of(node.vitals?)))),
            );
        };
        vital("node_memory_budget_bytes", "Its --memory.", |it| {
            it.memory_budget
        });
        vital(
            "node_memory_used_bytes",
            "Held by its operators and its cache.",
            |it| it.memory_used,
        );
        vital("node_disk_bytes", "The size of its file system.", |it| {
            it.disk_size
        });
        vital("node_disk_free_bytes", "Free on its file system.", |it| {
            it.disk_free
        });
        let missing: u64 = slices.values().map(|it| it.missing_copies).sum();
        page.one(
            "missing_copies",
            "Copies of files that are still to be made.",
            missing,
        );
        let unavailable: u64 = slices.values().map(|it| it.unavailable_files).sum();
        page.one(
            "unavailable_files",
            "Files with no sound copy on a node that is up.",
            unavailable,
        );

        let latest = warehouse.catalog.latest();
        let sum =
            |of: fn(&Table) -> u64| latest.tables.values().map(|table| of(table)).sum::<u64>();
        page.one("table_rows", "In all tables.", sum(Table::rows));
        page.one(
            "table_bytes",
            "Of one copy of all tables.",
            sum(Table::stored_bytes),
        );
        page.one(
            "commits_total",
            "Since the cluster was made.",
            latest.version,
        );

        let (running, totals) = (warehouse.workload.running(), warehouse.workload.totals());
        page.one(
            "sessions",
            "Open sessions.",
            warehouse.workload.sessions.all().len(),
        );
        let queued = running
            .iter()
            .filter(|it| it.status == Status::Queued)
            .count();
        let states = [("queued", queued), ("running", running.len() - queued)];
        page.each(
            "active_statements",
            "Statements that have not ended.",
            "state",
            states,
        );
        let ends = [
            ("success", totals.succeeded),
            ("failed", totals.failed),
            ("canceled", totals.canceled),
        ];
        page.each(
            "statements_total",
            "Statements that have ended.",
            "status",
            ends,
        );
        let phases = ["planning", "queued", "running"]
            .into_iter()
            .zip(totals.phase_micros.map(|it| it as f64 / 1e6));
        page.each(
            "statement_seconds_total",
            "The time that those took.",
            "phase",
            phases,
        );
        page.0
    }
}

/// Writing to a string cannot fail.
#[derive(Default)]
struct Page(String);

impl Page {
    fn declare(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let _ = writeln!(
            self.0,
            "# HELP slipher_{name} {help}\n# TYPE slipher_{name} {kind}"
        );
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.declare(name, help);
        let _ = writeln!(self.0, "slipher_{name} {value}");
    }

    fn each(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        self.declare(name, help);
        for (key, value) in values {
            let _ = writeln!(self.0, "slipher_{name}{{{label}=\"{key}\"}} {value}");
        }
    }
}
