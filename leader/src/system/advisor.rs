//! Proposes changes of design, from the joins and filters that the history has a record of.

use std::collections::{BTreeMap, HashMap};

use slipher_common::Result;
use slipher_common::ids::{ColumnId, TableId};
use slipher_common::types::SqlType;

use super::values::{Values, bigints, integers, names, optional_bigints, remarks, texts};
use super::{Listed, Viewer};
use crate::catalog::{Distribution, Table};
use crate::plan::usage::{ScanUse, StoredColumn, Use};

/// A table is worth a copy on every node if it has at most this many rows,
const MAX_COPIED_ROWS: u64 = 3_000_000;
/// and the one that it is joined to has this many times more.
const MIN_SIZE_RATIO: u64 = 5;
/// A DISTKEY needs this many distinct values for each slice, and fewer NULLs than one row in this many.
const MIN_VALUES_PER_SLICE: u64 = 20;
/// A sort key must leave at most this share of the zones that were read.
const MAX_ZONE_SHARE: f64 = 0.8;

struct Advice<'a> {
    table: Listed<'a>,
    kind: &'static str,
    /// What follows ALTER.
    change: String,
    reason: String,
    /// How many joins or scans it rests on.
    uses: u64,
    bytes_moved: Option<u64>,
    zones_read: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    joins: u64,
    bytes_moved: u64,
}

type Joins = BTreeMap<[StoredColumn; 2], Tally>;

struct Advisor<'a> {
    tables: HashMap<TableId, Listed<'a>>,
    slices: u64,
    /// The distributions that the advice so far gives, or counts on.
    settled: HashMap<TableId, Distribution>,
    advice: Vec<Advice<'a>>,
}

pub fn recommendations(viewer: &Viewer) -> Result<Vec<Values>> {
    let (mut joins, mut scans) = (Joins::new(), HashMap::<_, Vec<_>>::new());
    let entries = viewer.statements(usize::MAX)?.into_iter();
    for usage in entries
        .flat_map(|entry| entry.plans)
        .flatten()
        .filter_map(|step| step.usage)
    {
        match usage {
            Use::Scan(scan) => scans.entry(scan.table).or_default().push(scan),
            Use::Join { keys, moved_bytes } => {
                for [a, b] in keys {
                    let tally = joins.entry([a.min(b), a.max(b)]).or_default();
                    tally.joins += 1;
                    tally.bytes_moved += moved_bytes;
                }
            }
        }
    }
    let tables = viewer.tables();
    let mut advisor = Advisor {
        tables: tables
            .iter()
            .map(|&listed| (listed.1.definition.id, listed))
            .collect(),
        slices: viewer.map.slice_count().into(),
        settled: HashMap::new(),
        advice: Vec::new(),
    };
    for &listed in &tables {
        advisor.check_skew(listed, viewer.map.slice_count());
    }
    advisor.place(joins);
    for &listed in &tables {
        advisor.sort(
            listed,
            scans.remove(&listed.1.definition.id).unwrap_or_default(),
        );
    }

    let all = || advisor.advice.iter();
    let statements = Vec::from_iter(all().map(
        |Advice {
             table: (schema, table),
             change,
             ..
         }| {
            format!(
                "ALTER TABLE {}.{} ALTER {change};",
                quoted(&schema.name),
                quoted(&table.definition.name)
            )
        },
    ));
    Ok(vec![
        names("type", all().map(|it| it.kind)),
        names("database", all().map(|_| &*viewer.database.name)),
        integers("table_id", all().map(|it| it.table.1.definition.id.0)),
        integers("group_id", all().map(|_| 0_u32)),
        remarks("ddl", statements.iter().map(|ddl| Some(&**ddl))),
        texts("auto_eligible", SqlType::Char(1), all().map(|_| Some("f"))),
        names("schema_name", all().map(|it| &*it.table.0.name)),
        names("table_name", all().map(|it| &*it.table.1.definition.name)),
        remarks("reason", all().map(|it| Some(&*it.reason))),
        bigints("uses", all().map(|it| it.uses)),
        optional_bigints("bytes_moved", all().map(|it| it.bytes_moved)),
        optional_bigints("zones_read", all().map(|it| it.zones_read)),
    ])
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn column_name(table: &Table, column: ColumnId) -> String {
    quoted(&table.definition.names(&[column]).concat())
}

impl<'a> Advisor<'a> {
    fn check_skew(&mut self, listed: Listed<'a>, slices: u16) {
        let table = listed.1;
        if let Some(column) = table.skewed_key(slices) {
            let (fullest, emptiest) = table.extremes(slices);
            self.settled.insert(table.definition.id, Distribution::Even);
            self.advice.push(Advice {
                table: listed,
                kind: "diststyle",
                change: "DISTSTYLE EVEN".to_owned(),
                reason: format!(
                    "The DISTKEY {} is skewed: the fullest slice has {fullest} rows, and the emptiest {emptiest}.",
                    column_name(table, column)
                ),
                uses: 0,
                bytes_moved: None,
                zones_read: None,
            });
        }
    }

    fn table(&self, (id, _): StoredColumn) -> &'a Table {
        self.tables[&id].1
    }

    /// As it would be after the advice so far.
    fn distribution(&self, end: StoredColumn) -> Distribution {
        match (self.settled.get(&end.0), self.table(end)) {
            (Some(&settled), _) => settled,
            (None, table) if table.is_replicated() => Distribution::All,
            (None, table) => table.definition.distribution,
        }
    }

    fn is_keyed(&self, end: StoredColumn) -> bool {
        self.distribution(end) == Distribution::Key(end.1)
    }

    fn spreads_well(&self, end: StoredColumn) -> bool {
        let table = self.table(end);
        !table.definition.skewed_keys.contains(&end.1)
            && table.stats.get(&end.1).is_some_and(|stats| {
                stats.distinct.estimate() as u64 >= MIN_VALUES_PER_SLICE * self.slices
                    && stats.nulls * MIN_VALUES_PER_SLICE < table.stored_rows()
            })
    }

    /// Takes the joins in order of the bytes that they moved, and gives each table to the first
    /// that it can help.
    fn place(&mut self, mut joins: Joins) {
        let exists = |(table, column): &StoredColumn| {
            (self.tables.get(table))
                .is_some_and(|(_, table)| table.definition.position(*column).is_some())
        };
        joins.retain(|[a, b], _| exists(a) && exists(b) && (a.0 != b.0 || a == b));
        let mut served: HashMap<TableId, u64> = HashMap::new();
        for (ends, tally) in joins
            .iter()
            .filter(|(ends, _)| ends.iter().all(|&end| self.is_keyed(end)))
        {
            ends.iter()
                .for_each(|end| *served.entry(end.0).or_default() += tally.joins);
        }
        let mut joins =
            Vec::from_iter(joins.into_iter().filter(|(_, tally)| tally.bytes_moved > 0));
        joins.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.bytes_moved));
        for (mut ends, tally) in joins {
            if ends
                .iter()
                .any(|&end| self.distribution(end) == Distribution::All)
            {
                continue;
            }
            ends.sort_by_key(|&end| self.table(end).rows());
            let [small, large] = ends;
            // A key that serves as many joins as this is kept.
            let is_free = |(table, _): StoredColumn| {
                !self.settled.contains_key(&table)
                    && served.get(&table).is_none_or(|&joins| joins < tally.joins)
            };
            let can_meet = ends
                .iter()
                .all(|&end| self.is_keyed(end) || (is_free(end) && self.spreads_well(end)));
            let limit = MAX_COPIED_ROWS.min(self.table(large).rows() / MIN_SIZE_RATIO);
            let can_copy = is_free(small) && self.table(small).rows() <= limit;
            if can_meet && (!can_copy || self.is_keyed(large)) {
                self.settle(small, Distribution::Key(small.1), large, tally);
                self.settle(large, Distribution::Key(large.1), small, tally);
            } else if can_copy {
                self.settle(small, Distribution::All, large, tally);
            }
        }
    }

    fn settle(
        &mut self,
        end: StoredColumn,
        wanted: Distribution,
        other: StoredColumn,
        tally: Tally,
    ) {
        let is_change = self.distribution(end) != wanted;
        self.settled.insert(end.0, wanted);
        if !is_change {
            return;
        }
        let column = column_name(self.table(end), end.1);
        self.advice.push(Advice {
            table: self.tables[&end.0],
            kind: "diststyle",
            reason: format!(
                "Joins on {column} to {} moved {} bytes between nodes.",
                quoted(&self.table(other).definition.name),
                tally.bytes_moved
            ),
            change: match wanted {
                Distribution::Key(_) => format!("DISTSTYLE KEY DISTKEY {column}"),
                _ => "DISTSTYLE ALL".to_owned(),
            },
            uses: tally.joins,
            bytes_moved: Some(tally.bytes_moved),
            zones_read: None,
        });
    }

    /// Only the scans that ran under the table's present key count.
    fn sort(&mut self, listed: Listed<'a>, mut scans: Vec<ScanUse>) {
        let definition = &listed.1.definition;
        let leading = definition.sort_key.first().copied();
        scans.retain(|scan| scan.leading == leading && !definition.is_interleaved());
        let (mut spared, mut total, mut read) = (BTreeMap::new(), 0.0, 0);
        for scan in &mut scans {
            let zones = (scan.zones_read + scan.zones_skipped) as f64;
            (total, read) = (total + zones, read + scan.zones_read);
            scan.shares
                .sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            scan.shares.dedup_by_key(|(column, _)| *column);
            for &(column, share) in &scan.shares {
                // Each slice has a zone at the edge of the range.
                let left = zones.min(zones * f64::from(share) + self.slices as f64);
                *spared.entry(column).or_insert(0.0) += zones - left;
            }
        }
        let usable = |column: ColumnId| {
            let entry = definition
                .position(column)
                .map(|at| &definition.columns[at]);
            Some(column) != leading
                && entry.is_some_and(|entry| entry.column.sql_type != SqlType::Super)
        };
        let best = spared
            .into_iter()
            .filter(|(column, _)| usable(*column))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((column, spared)) = best
            && let left = total - spared
            && left < MAX_ZONE_SHARE * read as f64
        {
            let column = column_name(listed.1, column);
            self.advice.push(Advice {
                table: listed,
                kind: "sortkey",
                change: format!("COMPOUND SORTKEY ({column})"),
                reason: format!("Filtered scans read {read} zones. Sorted by {column}, they would read about {left:.0}."),
                uses: scans.len() as u64,
                bytes_moved: None,
                zones_read: Some(read),
            });
        }
    }
}
