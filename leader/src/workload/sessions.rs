//! The open sessions, and the ways in which one can stop another.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int32Array};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarUDF, Sort, Volatility, create_udf,
};
use parking_lot::Mutex;
use slipher_common::ids::QueryId;
use slipher_common::{Result, SqlError};
use slipher_protocol::{Control, Login};

use crate::catalog::{DatabaseId, now_micros};

/// By process id.
#[derive(Default)]
pub struct Sessions(Mutex<BTreeMap<i32, Arc<Attendee>>>);

pub struct Attendee {
    pub login: Login,
    pub database: DatabaseId,
    pub start_micros: i64,
    /// By [`Transfer`], the last one's query and its row count.
    transfers: Mutex<[Option<(QueryId, u64)>; 2]>,
}

#[derive(Clone, Copy)]
pub enum Transfer {
    Copy,
    Unload,
}

/// The session counts as open until this is dropped.
pub struct Presence {
    sessions: Arc<Sessions>,
    process_id: i32,
}

impl Sessions {
    pub fn enter(self: &Arc<Self>, login: &Login, database: DatabaseId) -> Presence {
        let attendee = Attendee {
            login: login.clone(),
            database,
            start_micros: now_micros(),
            transfers: Mutex::default(),
        };
        self.0.lock().insert(login.process_id, Arc::new(attendee));
        Presence {
            sessions: Arc::clone(self),
            process_id: login.process_id,
        }
    }

    pub fn all(&self) -> Vec<Arc<Attendee>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn count_in(&self, database: DatabaseId) -> usize {
        let sessions = self.0.lock();
        (sessions.values().filter(|it| it.database == database)).count()
    }

    pub fn control(&self, process_id: i32) -> Option<Control> {
        Some(self.0.lock().get(&process_id)?.login.control.clone())
    }

    pub fn note_transfer(&self, process_id: i32, kind: Transfer, query: QueryId, rows: u64) {
        if let Some(session) = self.0.lock().get(&process_id) {
            session.transfers.lock()[kind as usize] = Some((query, rows));
        }
    }

    /// The value of PG_LAST_COPY_ID, or of a function like it.
    pub fn last_transfer(&self, process_id: i32, function: &str) -> Option<i64> {
        let kind = if function.contains("unload") {
            Transfer::Unload
        } else {
            Transfer::Copy
        };
        let last = self.0.lock().get(&process_id)?.transfers.lock()[kind as usize];
        Some(match function.ends_with("_id") {
            true => last.map_or(-1, |(query, _)| query.0.cast_signed()),
            false => last.map_or(0, |(_, rows)| rows.cast_signed()),
        })
    }

    /// The SQL function of this name. It takes a process id, and returns 1 if a session has that.
    pub fn function(self: &Arc<Self>, name: &str) -> Option<ScalarUDF> {
        let signal = signal_of(name)?;
        let sessions = Arc::clone(self);
        let call = move |args: &[ColumnarValue]| {
            let process_ids = ColumnarValue::values_to_arrays(args)?.remove(0);
            let found = (process_ids.as_primitive::<Int32Type>().iter())
                .map(|id| Some(i32::from(sessions.control(id?).map(signal).is_some())));
            Ok(ColumnarValue::Array(Arc::new(Int32Array::from_iter(found))))
        };
        let (takes, returns) = (vec![DataType::Int32], DataType::Int32);
        Some(create_udf(
            name,
            takes,
            returns,
            Volatility::Volatile,
            Arc::new(call),
        ))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.sessions.0.lock().remove(&self.process_id);
    }
}

fn signal_of(function: &str) -> Option<fn(Control)> {
    match function {
        "pg_cancel_backend" => Some(|control| control.cancel(None)),
        "pg_terminate_backend" => Some(|control| control.terminate()),
        _ => None,
    }
}

/// Refuses a plan that would signal a session and then leave its row out for a LIMIT.
pub fn check_signals(plan: &LogicalPlan, is_limited: bool) -> Result<()> {
    let signals = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if signal_of(call.name()).is_some()))
    };
    if is_limited && let LogicalPlan::Projection(projection) = plan {
        for expr in &projection.expr {
            if expr.exists(signals)? {
                return Err(
                    SqlError::unsupported("cancelling or ending sessions before a LIMIT").hint(
                        "Choose the sessions in a subquery, and call the function outside it.",
                    ),
                );
            }
        }
    }
    let limits = matches!(
        plan,
        LogicalPlan::Limit(_) | LogicalPlan::Sort(Sort { fetch: Some(_), .. })
    );
    (plan.inputs().into_iter()).try_for_each(|input| check_signals(input, is_limited || limits))
}
