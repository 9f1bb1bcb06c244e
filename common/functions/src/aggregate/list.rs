//! LISTAGG and STRING_AGG. The arguments are the text and then its sort keys.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions};
use serde::{Deserialize, Serialize};
use slipher_common::checkpoint::{checkpoint, stoppable, stoppable_rows};
use slipher_common::types::{MAX_VARCHAR_BYTES, without_trailing_blanks};
use slipher_common::{Result, SqlError, SqlState};

use super::total::column;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct List {
    pub separator: String,
    /// For each sort key, whether it descends and whether NULLs come first.
    pub order: Vec<(bool, bool)>,
    /// Keeps the first of the strings that differ at most in trailing blanks.
    pub distinct: bool,
    pub keeps_empty: bool,
}

impl List {
    pub(super) fn over(&self, args: &[ArrayRef], ranges: &[Range<usize>]) -> Result<ArrayRef> {
        let texts = column(args, 0)?.as_string_view();
        let keys = args[1..].iter().zip(&self.order);
        let keys = keys.map(|(key, &(descending, nulls_first))| SortColumn {
            values: Arc::clone(key),
            options: Some(SortOptions::new(descending, nulls_first)),
        });
        let keys = LexicographicalComparator::try_new(&Vec::from_iter(keys))?;
        let counts = |&row: &usize| {
            texts.is_valid(row) && (self.keeps_empty || !texts.value(row).is_empty())
        };

        let mut lists = StringViewBuilder::with_capacity(ranges.len());
        let (mut rows, mut list) = (Vec::new(), String::new());
        for range in ranges {
            checkpoint();
            rows.clear();
            rows.extend(stoppable_rows(range.clone()).filter(counts));
            if !self.order.is_empty() {
                // The text settles ties, which would otherwise depend on the layout.
                let by_text = |a, b| texts.value(a).cmp(texts.value(b));
                rows.sort_unstable_by(stoppable(|&a, &b| {
                    keys.compare(a, b).then_with(|| by_text(a, b))
                }));
            }
            self.join(rows.iter().map(|&row| texts.value(row)), &mut list)?;
            lists.append_option((!rows.is_empty()).then_some(&list));
        }
        Ok(Arc::new(lists.finish()))
    }

    fn join<'a>(&self, texts: impl Iterator<Item = &'a str>, list: &mut String) -> Result<()> {
        let mut seen = HashSet::new();
        let mut separator = "";
        list.clear();
        for text in texts {
            if self.distinct && !seen.insert(without_trailing_blanks(text.as_bytes())) {
                continue;
            }
            list.extend([separator, text]);
            separator = &self.separator;
            if list.len() > MAX_VARCHAR_BYTES as usize {
                let message = "Result size exceeds LISTAGG limit";
                return Err(
                    SqlError::new(SqlState::ProgramLimitExceeded, message).detail(format!(
                        "A list can have at most {MAX_VARCHAR_BYTES} bytes."
                    )),
                );
            }
        }
        Ok(())
    }
}
