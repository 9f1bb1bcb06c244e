//! Runs a scan's conjuncts and key filters on a zone, in the order that has been paying best.
//!
//! A step's rank is its cost for each row that it drops, going by the zones before. Conjuncts
//! that can raise an error always come last, in the order written, so that they see only the
//! rows that all the others let through.

use std::sync::Arc;

use arrow::datatypes::DataType;
use slipher_common::{Result, SqlError};
use slipher_segment::Block;

use super::conjunct::Conjunct;
use super::cursor::Cursor;
use super::selection::Selection;
use crate::operators::key_filter::{KeyFilter, KeySet, Slot};

// Rough costs for each row, relative to one another.
const RANGE_COST: f32 = 1.0;
const LOOKUP_COST: f32 = 1.5;
const NUMBER_COLUMN_COST: f32 = 2.0;
const STRING_COLUMN_COST: f32 = 20.0;

/// A key filter that passes more than this share of a zone sits out the next few. It is then
/// tried again, because in sorted data one zone says little about those far ahead.
const USELESS_PASS_RATE: f32 = 0.9;
const RESTING_ZONES: u32 = 16;
/// A pass rate measured on fewer rows is too noisy to rest a filter.
const MIN_SAMPLE_ROWS: usize = 64;
/// A dictionary serves several zones, so it may have this many entries for each row at hand.
const MAX_ENTRIES_PER_ROW: usize = 4;

pub struct Sieve {
    steps: Vec<Step>,
    /// Scratch space for one column's integers or codes.
    values: Vec<i64>,
}

struct Step {
    test: Test,
    cost: f32,
    pass_rate: f32,
    /// Whether the current zone needs it.
    needed: bool,
}

enum Test {
    Conjunct(ConjunctTest),
    Keys {
        column: usize,
        slot: Arc<Slot>,
        resting_zones: u32,
    },
}

struct ConjunctTest {
    conjunct: Arc<Conjunct>,
    /// The last dictionary block seen, and the result for each of its entries.
    verdicts: Option<(Arc<Block>, Option<Vec<bool>>)>,
}

impl Sieve {
    pub fn new(conjuncts: &[Arc<Conjunct>], key_filters: &[(usize, Arc<Slot>)]) -> Self {
        let step = |test, cost| Step {
            test,
            cost,
            pass_rate: 0.5,
            needed: true,
        };
        let conjuncts = conjuncts.iter().map(|conjunct| {
            let test = ConjunctTest {
                conjunct: Arc::clone(conjunct),
                verdicts: None,
            };
            // The first guess is hopeful, so that each conjunct gets to show its real cost.
            step(Test::Conjunct(test), RANGE_COST)
        });
        let key_filters = key_filters.iter().map(|(column, slot)| {
            step(
                Test::Keys {
                    column: *column,
                    slot: Arc::clone(slot),
                    resting_zones: 0,
                },
                LOOKUP_COST,
            )
        });
        Self {
            steps: conjuncts.chain(key_filters).collect(),
            values: Vec::new(),
        }
    }

    /// Whether the zone's bounds leave room for a row that passes. Call this before `narrow`.
    pub fn admits_zone(&mut self, zone: &Cursor) -> bool {
        self.steps.iter_mut().all(|step| match &step.test {
            Test::Conjunct(test) => {
                let outcomes = test.conjunct.check.outcomes(zone);
                step.needed = !outcomes.always_true();
                outcomes.can_be_true
            }
            Test::Keys { column, slot, .. } => {
                (slot.get().zip(zone.bounds(*column))).is_none_or(|(filter, bounds)| {
                    (bounds.range)
                        .is_some_and(|(min, max)| filter.overlaps(min.0 as i64, max.0 as i64))
                })
            }
        })
    }

    pub fn narrow(&mut self, zone: &mut Cursor, selection: &mut Selection) -> Result<()> {
        self.steps.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
        for step in self.steps.iter_mut().filter(|step| step.needed) {
            let rows = selection.count();
            if rows == 0 {
                break;
            }
            match &mut step.test {
                Test::Conjunct(test) => {
                    step.cost = test.narrow(zone, selection, &mut self.values)?
                }
                Test::Keys {
                    resting_zones: resting @ 1..,
                    ..
                } => {
                    *resting -= 1;
                    continue;
                }
                Test::Keys {
                    column,
                    slot,
                    resting_zones,
                } => {
                    let Some(filter) = slot.get() else { continue };
                    probe(filter, *column, zone, selection, &mut self.values)?;
                    if rows >= MIN_SAMPLE_ROWS
                        && selection.count() as f32 > USELESS_PASS_RATE * rows as f32
                    {
                        *resting_zones = RESTING_ZONES;
                    }
                }
            }
            step.pass_rate += (selection.count() as f32 / rows as f32 - step.pass_rate) / 4.0;
        }
        Ok(())
    }
}

impl Step {
    fn rank(&self) -> f32 {
        match &self.test {
            Test::Conjunct(test) if test.conjunct.can_fail => f32::INFINITY,
            Test::Conjunct(_) | Test::Keys { .. } => self.cost / (1.01 - self.pass_rate),
        }
    }
}

impl ConjunctTest {
    /// Takes the cheapest way that the zone's blocks allow, and returns its cost.
    fn narrow(
        &mut self,
        zone: &mut Cursor,
        selection: &mut Selection,
        values: &mut Vec<i64>,
    ) -> Result<f32> {
        let conjunct = &self.conjunct;
        if conjunct.is_function_of_one_column
            && let Some((block, zone_rows)) = zone.block(conjunct.columns[0])?
        {
            let rows = selection.rows(zone_rows);
            if let Some((_, min, max)) = conjunct.check.as_range()
                && block.read_integers(rows, values)
            {
                let (min, max) = (min.max(i64::MIN.into()), max.min(i64::MAX.into()));
                if min > max {
                    selection.clear();
                } else {
                    let (min, span, nulls) = (min as i64, (max - min) as u64, block.nulls(rows));
                    selection.keep_values(values, nulls, |value| {
                        value.wrapping_sub(min) as u64 <= span
                    });
                }
                return Ok(RANGE_COST);
            }
            self.verdicts
                .take_if(|(judged, _)| !Arc::ptr_eq(judged, block));
            if self.verdicts.is_none()
                && let Some(entries) = block.dictionary()
                && entries.len() <= MAX_ENTRIES_PER_ROW * selection.count()
            {
                self.verdicts = Some((Arc::clone(block), conjunct.evaluate_dictionary(entries)));
            }
            if let Some((_, Some(verdicts))) = &self.verdicts
                && block.read_codes(rows, values)
            {
                selection.keep_values(values, None, |code| verdicts[code as usize]);
                return Ok(LOOKUP_COST);
            }
        }
        let batch = zone.read(&conjunct.columns, Arc::clone(&conjunct.schema), selection)?;
        selection.keep_bits(&conjunct.evaluate(&batch)?);
        Ok(decoding_cost(conjunct))
    }
}

fn decoding_cost(conjunct: &Conjunct) -> f32 {
    let costs = conjunct
        .schema
        .fields()
        .iter()
        .map(|field| match field.data_type() {
            DataType::Utf8View | DataType::BinaryView | DataType::LargeBinary => STRING_COLUMN_COST,
            _ => NUMBER_COLUMN_COST,
        });
    costs.sum()
}

fn probe(
    filter: &KeyFilter,
    column: usize,
    zone: &mut Cursor,
    selection: &mut Selection,
    keys: &mut Vec<i64>,
) -> Result<()> {
    let Some((block, zone_rows)) = zone.block(column)? else {
        return Ok(());
    };
    let rows = selection.rows(zone_rows);
    if !block.read_integers(rows, keys) {
        return Err(SqlError::internal(
            "a key filter's column does not hold integers",
        ));
    }
    let nulls = block.nulls(rows);
    match &filter.keys {
        KeySet::Flags(flags) => selection.keep_values(keys, nulls, |key| flags.contains(key)),
        KeySet::Bitmap(bitmap) => selection.keep_values(keys, nulls, |key| bitmap.contains(key)),
        KeySet::Bloom(bloom) => selection.keep_values(keys, nulls, |key| bloom.may_contain(key)),
    }
    Ok(())
}
