//! The system tables that show what each COPY has read and rejected. They are part of the history,
//! so a rollback leaves them as they are.

use slipher_common::Result;
use slipher_common::ids::TableId;
use slipher_common::load::Rejection;

use super::Viewer;
use super::activity::{process_ids, query_ids, user_ids};
use super::objects::{length, type_name};
use super::values::{Values, bigints, integers, names, remarks, timestamps};
use crate::workload::{Entry, Status};

fn rejections(entries: &[Entry]) -> Vec<(&Entry, TableId, &Rejection)> {
    let loads = entries
        .iter()
        .filter_map(|entry| Some((entry, entry.load.as_ref()?)));
    (loads.flat_map(|(entry, (table, report))| {
        report
            .rejections
            .iter()
            .map(move |row| (entry, *table, row))
    }))
    .collect()
}

/// The name, type and length of each row's column, which are empty where no column is at fault.
fn column_values(labels: [&'static str; 3], rows: &[(&Entry, TableId, &Rejection)]) -> [Values; 3] {
    let texts = rows.iter().map(|(.., row)| match row.column {
        Some((ref name, sql_type)) => [
            name.clone(),
            type_name(sql_type),
            length(sql_type).unwrap_or(0).to_string(),
        ],
        None => Default::default(),
    });
    let texts = Vec::from_iter(texts);
    [0, 1, 2].map(|at| names(labels[at], texts.iter().map(|parts| &*parts[at])))
}

pub fn stl_load_errors(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.workload.statements(usize::MAX)?;
    let all = rejections(&entries);
    let (entries, rows) = (|| all.iter().map(|it| it.0), || all.iter().map(|it| it.2));
    let [name, sql_type, length] = column_values(["colname", "type", "col_length"], &all);
    Ok(vec![
        user_ids("userid", all.len()),
        integers("slice", rows().map(|row| u32::from(row.slice.0))),
        integers("tbl", all.iter().map(|it| it.1.0)),
        timestamps("starttime", entries().map(|entry| entry.start_micros)),
        process_ids("session", entries().map(|entry| entry.process_id)),
        query_ids("query", entries()),
        remarks("filename", rows().map(|row| Some(&*row.file))),
        bigints("line_number", rows().map(|row| row.line)),
        name,
        sql_type,
        length,
        integers("position", rows().map(|row| row.position)),
        remarks("raw_line", rows().map(|row| Some(&*row.raw_line))),
        remarks("raw_field_value", rows().map(|row| Some(&*row.raw_value))),
        integers("err_code", rows().map(|row| row.code)),
        remarks("err_reason", rows().map(|row| Some(&*row.reason))),
    ])
}

pub fn sys_load_error_detail(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.workload.statements(usize::MAX)?;
    let all = rejections(&entries);
    let (entries, rows) = (|| all.iter().map(|it| it.0), || all.iter().map(|it| it.2));
    let [name, sql_type, length] =
        column_values(["column_name", "column_type", "column_length"], &all);
    Ok(vec![
        user_ids("user_id", all.len()),
        query_ids("query_id", entries()),
        bigints("transaction_id", entries().map(|entry| entry.transaction)),
        process_ids("session_id", entries().map(|entry| entry.process_id)),
        names("database_name", entries().map(|entry| &*entry.database)),
        integers("table_id", all.iter().map(|it| it.1.0)),
        timestamps("start_time", entries().map(|entry| entry.start_micros)),
        remarks("file_name", rows().map(|row| Some(&*row.file))),
        bigints("line_number", rows().map(|row| row.line)),
        name,
        sql_type,
        length,
        integers("position", rows().map(|row| row.position)),
        integers("error_code", rows().map(|row| row.code)),
        remarks("error_message", rows().map(|row| Some(&*row.reason))),
    ])
}

/// A row for each slice's piece of each file, in the loads that succeeded.
pub fn stl_load_commits(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.workload.statements(usize::MAX)?;
    let loads = entries
        .iter()
        .filter(|entry| entry.status == Status::Success);
    let loads = loads.filter_map(|entry| Some((entry, &entry.load.as_ref()?.1)));
    let all = Vec::from_iter(
        loads.flat_map(|(entry, report)| report.files.iter().map(move |file| (entry, file))),
    );
    let files = || all.iter().map(|it| it.1);
    Ok(vec![
        user_ids("userid", all.len()),
        query_ids("query", all.iter().map(|it| it.0)),
        integers("slice", files().map(|file| u32::from(file.slice.0))),
        remarks("name", files().map(|file| Some(&*file.name))),
        remarks("filename", files().map(|file| Some(&*file.name))),
        bigints("byte_offset", files().map(|file| file.offset)),
        bigints("lines_scanned", files().map(|file| file.lines)),
        bigints("errors", files().map(|file| file.errors)),
        timestamps("curtime", all.iter().map(|it| it.0.end_micros)),
        integers("status", files().map(|_| 1_u32)),
        names("file_format", files().map(|file| &*file.format)),
        integers("is_partial", files().map(|file| u32::from(file.is_partial))),
        bigints("start_offset", files().map(|file| file.offset)),
    ])
}
