//! VACUUM. Each table is rewritten in a transaction of its own.

use std::collections::BTreeSet;

use slipher_common::Result;
use slipher_protocol::Response;
use slipher_sql::statement::{Vacuum, VacuumForm};

use super::Command;
use super::design::expect_rows;
use crate::catalog::{Run, Segment, SegmentKey, Table};

impl Command {
    pub(super) async fn vacuum(&mut self, vacuum: &Vacuum) -> Result<Response> {
        for table in self.named_or_all(vacuum.table.as_ref())? {
            let id = expect_rows(&table)?.definition.id;
            let sorts = vacuum.form != VacuumForm::DeleteOnly;
            self.rewrite_some(id, |table| choose(table, vacuum), sorts, !vacuum.boost)
                .await?;
        }
        Ok(Response::done("VACUUM"))
    }
}

fn choose(table: &Table, &Vacuum { form, percent, .. }: &Vacuum) -> BTreeSet<SegmentKey> {
    let falls_short = |part: u64, whole: u64| 100 * part < u64::from(percent) * whole;
    let (stored, arrangement) = (table.stored_rows(), table.arrangement());
    let needs_purge = falls_short(table.rows(), stored);
    let needs_sort = falls_short(stored - table.unsorted_rows(&arrangement), stored)
        || (percent == 100 && arrangement.runs.iter().any(|runs| runs.len() > 1));
    let those = |is_chosen: &dyn Fn(&Segment) -> bool| {
        let chosen = table
            .segments
            .iter()
            .filter(|(_, segment)| is_chosen(segment));
        chosen.map(|(key, _)| *key).collect()
    };
    match form {
        VacuumForm::Reindex => those(&|_| true),
        VacuumForm::Full if needs_purge || needs_sort => those(&|_| true),
        VacuumForm::SortOnly if needs_sort => those(&|_| true),
        VacuumForm::DeleteOnly => {
            those(&|it| needs_purge && falls_short(it.live_rows(), it.file.rows))
        }
        VacuumForm::Full | VacuumForm::SortOnly | VacuumForm::Recluster => {
            // Only the unsorted runs, and only where there are several to merge.
            let is_unsorted = |key: &&SegmentKey| arrangement.unsorted.contains(key);
            let has_unsorted = |run: &&Run| run.keys.iter().any(|key| is_unsorted(&key));
            let slices = arrangement
                .runs
                .iter()
                .filter(|runs| runs.iter().filter(has_unsorted).count() > 1);
            let keys = slices
                .flatten()
                .flat_map(|run| &run.keys)
                .filter(is_unsorted);
            keys.chain(&arrangement.outdated).copied().collect()
        }
    }
}
