//! The system tables that show sessions, locks and statements. Durations are in microseconds.

use slipher_common::Result;
use slipher_common::types::SqlType;
use slipher_transport::membership::RELEASE;

use super::Viewer;
use super::values::{Values, bigints, booleans, integers, names, remarks, texts, timestamps};
use crate::catalog::LockMode;
use crate::plan::usage::Use;
use crate::workload::{Attendee, Entry, Status};

/// How many statements `stv_recents` shows after they have ended.
const RECENTS: usize = 100;

pub(super) fn user_ids<'a>(name: &'static str, entries: impl Iterator<Item = &'a Entry>) -> Values {
    integers(name, entries.map(|entry| entry.user_id.0))
}

pub(super) fn process_ids(name: &'static str, ids: impl Iterator<Item = i32>) -> Values {
    integers(name, ids.map(i32::cast_unsigned))
}

pub(super) fn query_ids<'a>(
    name: &'static str,
    entries: impl Iterator<Item = &'a Entry>,
) -> Values {
    bigints(name, entries.map(|entry| entry.query.0))
}

fn durations(name: &'static str, micros: impl Iterator<Item = i64>) -> Values {
    bigints(name, micros.map(i64::cast_unsigned))
}

fn flags(name: &'static str, values: impl Iterator<Item = bool>) -> Values {
    let letters = values.map(|value| Some(if value { "t" } else { "f" }));
    texts(name, SqlType::Char(1), letters)
}

fn elapsed(entry: &Entry) -> i64 {
    entry.phase_micros.iter().sum()
}

/// Those that have ended, without DDL and utility statements.
pub fn stl_query(viewer: &Viewer) -> Result<Vec<Values>> {
    let mut entries = viewer.statements(usize::MAX)?;
    entries.retain(|it| it.end_micros.is_some() && !matches!(&*it.kind, "DDL" | "UTILITY"));
    let all = || entries.iter();
    Ok(vec![
        user_ids("userid", all()),
        query_ids("query", all()),
        remarks("label", all().map(|it| Some(&*it.query_group))),
        bigints("xid", all().map(|it| it.transaction)),
        process_ids("pid", all().map(|it| it.process_id)),
        names("database", all().map(|it| &*it.database)),
        remarks("querytxt", all().map(|it| Some(&*it.text))),
        timestamps("starttime", all().map(|it| it.start_micros)),
        timestamps("endtime", all().map(|it| it.end_micros)),
        integers(
            "aborted",
            all().map(|it| u32::from(it.status != Status::Success)),
        ),
        integers("insert_pristine", all().map(|_| 0_u32)),
        integers("concurrency_scaling_status", all().map(|_| 0_u32)),
    ])
}

pub fn sys_query_history(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.statements(usize::MAX)?;
    let all = || entries.iter();
    let status = |entry: &Entry| match entry.status {
        Status::Planning => "planning",
        Status::Queued => "queued",
        Status::Running => "running",
        Status::Returning => "returning",
        Status::Success => "success",
        Status::Failed => "failed",
        Status::Canceled => "canceled",
    };
    Ok(vec![
        user_ids("user_id", all()),
        query_ids("query_id", all()),
        remarks("query_label", all().map(|it| Some(&*it.query_group))),
        bigints("transaction_id", all().map(|it| it.transaction)),
        process_ids("session_id", all().map(|it| it.process_id)),
        names("database_name", all().map(|it| &*it.database)),
        names("query_type", all().map(|it| &*it.kind)),
        names("status", all().map(status)),
        booleans("result_cache_hit", all().map(|it| it.is_from_cache)),
        timestamps("start_time", all().map(|it| it.start_micros)),
        timestamps("end_time", all().map(|it| it.end_micros)),
        durations("elapsed_time", all().map(elapsed)),
        durations("queue_time", all().map(|it| it.phase_micros[1])),
        durations("execution_time", all().map(|it| it.phase_micros[2])),
        remarks("error_message", all().map(|it| it.error.as_deref())),
        bigints("returned_rows", all().map(|it| it.returned_rows)),
        bigints("returned_bytes", all().map(|it| it.returned_bytes)),
        remarks("query_text", all().map(|it| Some(&*it.text))),
        names("redshift_version", all().map(|_| RELEASE)),
        durations("planning_time", all().map(|it| it.phase_micros[0])),
        integers("service_class_id", all().map(|it| it.service_class)),
        names("username", all().map(|it| &*it.user)),
    ])
}

/// A row for each step of EXPLAIN. `stm` counts the plans that the statement ran.
pub fn svl_query_summary(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.statements(usize::MAX)?;
    let plans = (entries.iter())
        .flat_map(|entry| (0_u32..).zip(&entry.plans).map(move |plan| (entry, plan)));
    let rows =
        plans.flat_map(|(entry, (stm, steps))| steps.iter().map(move |step| (entry, stm, step)));
    let rows = Vec::from_iter(rows);
    let steps = || rows.iter().map(|row| row.2);
    Ok(vec![
        user_ids("userid", rows.iter().map(|row| row.0)),
        query_ids("query", rows.iter().map(|row| row.0)),
        integers("stm", rows.iter().map(|row| row.1)),
        integers("seg", steps().map(|step| step.stage)),
        integers("step", steps().map(|step| step.step)),
        bigints("maxtime", steps().map(|step| step.micros)),
        bigints("rows", steps().map(|step| step.rows)),
        bigints("bytes", steps().map(|step| step.bytes)),
        remarks("label", steps().map(|step| Some(&*step.label))),
        flags("is_diskbased", steps().map(|step| step.spilled_bytes > 0)),
        bigints("workmem", steps().map(|step| step.peak_bytes)),
        flags("is_rrscan", steps().map(|step| step.skips_zones)),
        bigints("spilled_bytes", steps().map(|step| step.spilled_bytes)),
        bigints("moved_bytes", steps().map(|step| step.moved_bytes)),
        integers("parent_step", steps().map(|step| step.parent)),
        remarks("detail", steps().map(|step| Some(&*step.detail))),
    ])
}

/// A row for each delete from a stored table or insert into one, in the statements that succeeded,
/// and for each scan that has a [`Use`]: a filtered one of a large table. The times are the statement's.
pub fn sys_query_detail(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.statements(usize::MAX)?;
    let mut steps = Vec::new();
    for entry in entries
        .iter()
        .filter(|entry| entry.status == Status::Success)
    {
        for step in entry.plans.iter().flatten() {
            if let Some(Use::Scan(scan)) = &step.usage {
                steps.push((entry, "scan", scan.table, step.rows));
            }
        }
        for &(table, counts) in &entry.writes {
            let kinds = ["delete", "insert"]
                .into_iter()
                .zip(counts)
                .filter(|(_, rows)| *rows > 0);
            steps.extend(kinds.map(|(kind, rows)| (entry, kind, table, rows)));
        }
    }
    let all = || steps.iter().map(|step| step.0);
    let tables = steps
        .iter()
        .map(|step| Some(&viewer.snapshot.tables.get(&step.2)?.definition.name));
    Ok(vec![
        user_ids("user_id", all()),
        query_ids("query_id", all()),
        names("step_name", steps.iter().map(|step| step.1)),
        integers("table_id", steps.iter().map(|step| step.2.0)),
        remarks("table_name", tables),
        timestamps("start_time", all().map(|it| it.start_micros)),
        timestamps("end_time", all().map(|it| it.end_micros)),
        bigints("output_rows", steps.iter().map(|step| step.3)),
    ])
}

pub fn settings(viewer: &Viewer) -> Vec<Values> {
    let all = viewer.settings.all();
    vec![
        names("name", all.iter().map(|it| &it.0)),
        remarks("setting", all.iter().map(|it| Some(&it.1))),
    ]
}

pub fn stv_recents(viewer: &Viewer) -> Result<Vec<Values>> {
    let entries = viewer.statements(RECENTS)?;
    let all = || entries.iter();
    Ok(vec![
        user_ids("userid", all()),
        names(
            "status",
            all().map(|it| it.end_micros.map_or("Running", |_| "Done")),
        ),
        timestamps("starttime", all().map(|it| it.start_micros)),
        durations("duration", all().map(elapsed)),
        names("user_name", all().map(|it| &*it.user)),
        names("db_name", all().map(|it| &*it.database)),
        remarks("query", all().map(|it| Some(&*it.text))),
        process_ids("pid", all().map(|it| it.process_id)),
    ])
}

pub fn stv_wlm_query_state(viewer: &Viewer) -> Vec<Values> {
    let mut entries = viewer.visible(viewer.workload.running());
    entries.retain(|it| it.service_class.is_some());
    let all = || entries.iter();
    let state = |entry: &Entry| match entry.status {
        Status::Queued => "QueuedWaiting",
        Status::Returning => "Returning",
        _ => "Running",
    };
    vec![
        bigints("xid", all().map(|it| it.transaction)),
        query_ids("task", all()),
        query_ids("query", all()),
        integers("service_class", all().map(|it| it.service_class)),
        integers("slot_count", all().map(|it| it.slot_count)),
        timestamps("wlm_start_time", all().map(|it| it.queued_micros)),
        names("state", all().map(state)),
        durations("queue_time", all().map(|it| it.phase_micros[1])),
        durations("exec_time", all().map(|it| it.phase_micros[2])),
    ]
}

pub fn stv_sessions(viewer: &Viewer) -> Vec<Values> {
    let mut sessions = viewer.workload.sessions.all();
    sessions.retain(|it| viewer.rights.sees_activity_of(it.user));
    let account = |it: &Attendee| Some(&viewer.rights.access.principals.get(&it.user)?.account);
    let all = || sessions.iter();
    vec![
        timestamps("starttime", all().map(|it| it.start_micros)),
        process_ids("process", all().map(|it| it.login.process_id)),
        names("user_name", all().map(|it| &*it.login.user)),
        names("db_name", all().map(|it| &*it.login.database)),
        integers(
            "timeout_sec",
            all().map(|it| {
                account(it)
                    .and_then(|it| it.session_timeout_seconds)
                    .unwrap_or(0)
            }),
        ),
    ]
}

/// A row for each lock that is held or awaited.
pub fn stv_locks(viewer: &Viewer) -> Vec<Values> {
    let locks = viewer.locks.claims();
    let claims = || locks.iter().map(|(_, claim)| claim);
    let status = claims().map(|claim| match (claim.granted, claim.mode) {
        (true, LockMode::Append) => "Holding insert lock",
        (true, LockMode::Update | LockMode::Exclusive) => "Holding write lock",
        (false, _) => "Waiting for lock",
    });
    vec![
        bigints("table_id", locks.iter().map(|(table, _)| table.0.into())),
        timestamps("last_update", claims().map(|claim| claim.asked_micros)),
        bigints("lock_owner", claims().map(|claim| claim.owner)),
        process_ids("lock_owner_pid", claims().map(|claim| claim.process_id)),
        timestamps(
            "lock_owner_start_ts",
            claims().map(|claim| claim.asked_micros),
        ),
        names("lock_status", status),
    ]
}
