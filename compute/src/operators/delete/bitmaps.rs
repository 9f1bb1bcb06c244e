//! Stores a slice's marks, unless another transaction has changed one of the same rows.

use std::io::Write;

use slipher_common::ids::{FileId, FileKind};
use slipher_common::spec::{DeleteReport, WriteSpec, concurrent_update};
use slipher_common::{Result, SqlError};
use slipher_segment::{append_deletes, seal_deletes};

use super::Marked;
use crate::slice::Slice;

/// Each new bitmap also has the rows that the statement saw as deleted, so it replaces their
/// bitmaps and a segment's do not pile up. On `Ok`, the bitmaps survive a crash.
pub fn store(slice: &Slice, spec: &WriteSpec, marked: Marked) -> Result<Vec<DeleteReport>> {
    let mut files = [Some(slice.id()), None].map(|owner| {
        let id = FileId {
            epoch: spec.epoch,
            query: spec.query,
            slice: owner,
            sequence: 0,
            kind: FileKind::Deletes,
        };
        (id, Vec::new())
    });
    let mut reports = Vec::new();
    for (segment, rows) in marked.rows {
        let target = (spec.deletes.as_ref())
            .and_then(|targets| targets.get(segment as usize))
            .ok_or_else(|| SqlError::internal("a marked row is in no segment"))?;
        if !slice.deleted_rows(&target.unseen)?.is_disjoint(&rows) {
            return Err(concurrent_update(&spec.table_name));
        }
        let (id, contents) = &mut files[usize::from(target.replicated)];
        reports.push(DeleteReport {
            segment,
            rows: rows.len(),
            bitmap: append_deletes(rows | &*slice.deleted_rows(&target.seen)?, *id, contents)?,
        });
    }
    for (id, contents) in files
        .iter_mut()
        .filter(|(_, contents)| !contents.is_empty())
    {
        seal_deletes(contents);
        let mut handle = slice.disk.create(*id)?;
        (handle.write_all(contents))
            .map_err(|cause| SqlError::io(format_args!("write file \"{id}\""), cause))?;
        slice.disk.sync(*id, &handle)?;
    }
    Ok(reports)
}
