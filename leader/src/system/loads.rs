//! The system tables of COPY. What it has read and rejected is part of the history, so a rollback
//! leaves that as it is.

use std::iter::empty;
use std::sync::Arc;

use datafusion::logical_expr::TableSource;
use slipher_common::Result;
use slipher_common::ids::TableId;
use slipher_common::load::{Credentials, LoadReport, PROGRESS_COLUMNS, Rejection};
use slipher_sql::Context;

use super::Viewer;
use super::activity::{process_ids, query_ids, user_ids};
use super::blocks::derived;
use super::columns::length;
use super::types::type_name;
use super::values::{Values, assemble, bigints, booleans, integers, names, remarks, timestamps};
use crate::plan::Storage;
use crate::workload::{Entry, Status};

fn listed(
    entries: &[Entry],
    rows: fn(&LoadReport) -> &[Rejection],
) -> Vec<(&Entry, TableId, &Rejection)> {
    let loads = entries
        .iter()
        .filter_map(|entry| Some((entry, entry.load.as_ref()?)));
    loads
        .flat_map(|(entry, (table, report))| {
            rows(report).iter().map(move |row| (entry, *table, row))
        })
        .collect()
}

fn job_ids<'a>(entries: impl Iterator<Item = &'a Entry>) -> Values {
    bigints(
        "copy_job_id",
        entries.map(|entry| {
            entry
                .load
                .as_ref()
                .map_or(0, |(_, report)| report.job.into())
        }),
    )
}

/// The first columns of `stl_load_errors` and of `stl_replacements`.
fn places(all: &[(&Entry, TableId, &Rejection)]) -> Vec<Values> {
    let (entries, rows) = (|| all.iter().map(|it| it.0), || all.iter().map(|it| it.2));
    vec![
        user_ids("userid", entries()),
        integers("slice", rows().map(|row| u32::from(row.slice.0))),
        integers("tbl", all.iter().map(|it| it.1.0)),
        timestamps("starttime", entries().map(|entry| entry.start_micros)),
        process_ids("session", entries().map(|entry| entry.process_id)),
        query_ids("query", entries()),
        remarks("filename", rows().map(|row| Some(&*row.file))),
        bigints("line_number", rows().map(|row| row.line)),
    ]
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
    let entries = viewer.statements(usize::MAX)?;
    let all = listed(&entries, |report| &report.rejections);
    let rows = || all.iter().map(|it| it.2);
    let [name, sql_type, length] = column_values(["colname", "type", "col_length"], &all);
    let mut columns = places(&all);
    columns.extend([
        name,
        sql_type,
        length,
        integers("position", rows().map(|row| row.position)),
        remarks("raw_line", rows().map(|row| Some(&*row.raw_line))),
        remarks("raw_field_value", rows().map(|row| Some(&*row.raw_value))),
        integers("err_code", rows().map(|row| row.code)),
        remarks("err_reason", rows().map(|row| Some(&*row.reason))),
        job_ids(all.iter().map(|it| it.0)),
    ]);
    Ok(columns)
}

pub fn stl_replacements(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.statements(usize::MAX)?;
    let all = listed(&entries, |report| &report.replacements);
    let [name, ..] = column_values(["colname", "", ""], &all);
    let mut columns = places(&all);
    columns.extend([
        name,
        remarks("raw_line", all.iter().map(|it| Some(&*it.2.raw_line))),
    ]);
    Ok(columns)
}

pub fn sys_load_error_detail(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.statements(usize::MAX)?;
    let all = listed(&entries, |report| &report.rejections);
    let (entries, rows) = (|| all.iter().map(|it| it.0), || all.iter().map(|it| it.2));
    let [name, sql_type, length] =
        column_values(["column_name", "column_type", "column_length"], &all);
    Ok(vec![
        user_ids("user_id", entries()),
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
    let entries = viewer.statements(usize::MAX)?;
    let loads = entries
        .iter()
        .filter(|entry| entry.status == Status::Success);
    let loads = loads.filter_map(|entry| Some((entry, &entry.load.as_ref()?.1)));
    let all = Vec::from_iter(
        loads.flat_map(|(entry, report)| report.files.iter().map(move |file| (entry, file))),
    );
    let files = || all.iter().map(|it| it.1);
    Ok(vec![
        user_ids("userid", all.iter().map(|it| it.0)),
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
        job_ids(all.iter().map(|it| it.0)),
    ])
}

/// A row for each slice of each running load.
pub fn stv_load_state(viewer: &Viewer, binder: &Context) -> Result<Arc<dyn TableSource>> {
    let mut columns = Vec::from(PROGRESS_COLUMNS.map(|name| bigints(name, empty())));
    columns.push(remarks("current_file", empty::<Option<&str>>()));
    let mut loads = assemble("loads", columns)?;
    loads.storage = Arc::new(Storage::Loads);
    let running = viewer.visible(viewer.workload.running());
    let known = assemble(
        "statements",
        vec![
            user_ids("userid", running.iter()),
            query_ids("id", running.iter()),
        ],
    )?;
    let sql = "SELECT userid, session::INT AS session, query, slice::INT AS slice, session::INT AS pid, \
         getdate() AS recordtime, bytes_to_load, bytes_loaded, bytes_to_load_compressed, bytes_loaded_compressed, \
         lines, num_files::INT AS num_files, num_files_complete::INT AS num_files_complete, current_file, \
         pct_complete::INT AS pct_complete, current_file_bytes, current_file_bytes_loaded \
         FROM loads JOIN known ON query = id";
    derived(
        binder,
        sql,
        &[("loads", Arc::new(loads)), ("known", Arc::new(known))],
    )
}

pub fn sys_copy_job(viewer: &Viewer) -> Vec<Values> {
    let all = Vec::from_iter(
        viewer
            .snapshot
            .copy_jobs_in(viewer.database.id)
            .filter(|(_, job)| viewer.rights.sees_activity_of(job.user)),
    );
    let jobs = || all.iter().map(|it| it.1);
    let roles = jobs().map(|job| match &job.access.credentials {
        Credentials::Role(role) => Some(role.as_str()),
        _ => None,
    });
    vec![
        bigints("job_id", jobs().map(|job| job.id.0.into())),
        names("job_name", jobs().map(|job| &*job.name)),
        integers("job_owner", jobs().map(|job| job.user.0)),
        integers("table_id", all.iter().map(|it| it.0.definition.id.0)),
        remarks("data_source", jobs().map(|job| Some(&*job.location))),
        remarks("iam_role", roles),
        remarks("copy_query", jobs().map(|job| Some(&*job.text))),
        booleans("is_auto", jobs().map(|job| job.is_auto)),
        timestamps("job_create_time", jobs().map(|job| job.created_micros)),
    ]
}
