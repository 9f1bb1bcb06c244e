//! The open sessions, and the ways in which one can stop another.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort};
use parking_lot::Mutex;
use slipher_common::ids::QueryId;
use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::{Control, Login};
use slipher_sql::Transfer;

use crate::catalog::{Database, DatabaseId, Principal, PrincipalId, Rights, now_micros};

/// How many connections past the cluster's limit are kept for superusers.
pub const RESERVED_CONNECTIONS: usize = 3;

/// By process id.
#[derive(Default)]
pub struct Sessions(Mutex<BTreeMap<i32, Arc<Attendee>>>);

pub struct Attendee {
    pub login: Login,
    /// The one that logged in.
    pub user: PrincipalId,
    pub database: DatabaseId,
    pub start_micros: i64,
    is_client: bool,
    /// By [`Transfer`], the last one's query and its row count.
    transfers: Mutex<[Option<(QueryId, u64)>; 2]>,
}

/// The session counts as open until this is dropped.
pub struct Presence {
    sessions: Arc<Sessions>,
    process_id: i32,
}

impl Sessions {
    /// A session with no `max_connections` has no client, and counts towards no limit.
    pub fn enter(
        self: &Arc<Self>,
        login: &Login,
        user: &Principal,
        database: &Database,
        max_connections: Option<usize>,
    ) -> Result<Presence> {
        let mut sessions = self.0.lock();
        if let Some(max_connections) = max_connections {
            check_room(
                sessions.values().map(|it| &**it).filter(|it| it.is_client),
                user,
                database,
                max_connections,
            )?;
        }
        let attendee = Attendee {
            login: login.clone(),
            user: user.id,
            database: database.id,
            start_micros: now_micros(),
            is_client: max_connections.is_some(),
            transfers: Mutex::default(),
        };
        sessions.insert(login.process_id, Arc::new(attendee));
        Ok(Presence {
            sessions: Arc::clone(self),
            process_id: login.process_id,
        })
    }

    pub fn all(&self) -> Vec<Arc<Attendee>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn count_in(&self, database: DatabaseId) -> usize {
        let sessions = self.0.lock();
        (sessions.values().filter(|it| it.database == database)).count()
    }

    /// `None` if no session has that id. Fails if the one that has is not the user's to stop.
    pub fn control(&self, process_id: i32, rights: &Rights) -> Result<Option<Control>> {
        let session = self.0.lock().get(&process_id).cloned();
        let control = session.map(|it| {
            rights
                .require_sway_over(it.user)
                .map(|()| it.login.control.clone())
        });
        control.transpose()
    }

    pub fn note_transfer(&self, process_id: i32, kind: Transfer, query: QueryId, rows: u64) {
        if let Some(session) = self.0.lock().get(&process_id) {
            session.transfers.lock()[kind as usize] = Some((query, rows));
        }
    }

    pub fn last_transfer(&self, process_id: i32, kind: Transfer) -> Option<(QueryId, u64)> {
        self.0.lock().get(&process_id)?.transfers.lock()[kind as usize]
    }
}

/// The limits of a user and of a database do not hold for a superuser.
fn check_room<'a>(
    clients: impl Iterator<Item = &'a Attendee> + Clone,
    user: &Principal,
    database: &Database,
    max_connections: usize,
) -> Result<()> {
    let is_superuser = user.account.is_superuser;
    let is_reached = |limit: Option<u32>, counts: &dyn Fn(&&Attendee) -> bool| {
        !is_superuser
            && limit.is_some_and(|limit| clients.clone().filter(counts).count() >= limit as usize)
    };
    let message = if clients.clone().count()
        >= max_connections
            + if is_superuser {
                RESERVED_CONNECTIONS
            } else {
                0
            } {
        format!("connection limit \"{max_connections}\" exceeded")
    } else if is_reached(user.account.connection_limit, &|it| it.user == user.id) {
        format!("too many connections for user \"{}\"", user.name)
    } else if is_reached(database.connection_limit, &|it| it.database == database.id) {
        format!("too many connections for database \"{}\"", database.name)
    } else {
        return Ok(());
    };
    Err(SqlError::new(SqlState::TooManyConnections, message))
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.sessions.0.lock().remove(&self.process_id);
    }
}

/// What the SQL function of this name does to a session.
pub fn signal_of(function: &str) -> Option<fn(Control)> {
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
