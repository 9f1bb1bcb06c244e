//! The statements that write what a query yields: INSERT, UPDATE, DELETE, MERGE and CREATE TABLE AS.

use std::sync::Arc;

use slipher_common::spec::Repeats;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError};
use slipher_protocol::Response;
use slipher_sql::statement::{Action, CreateTableAs, Form, Insert, Modify, Statement};
use slipher_sql::{Parameters, bind_fill, bind_insert, bind_modify, bind_query};
use slipher_transport::Batches;

use super::query::Arguments;
use super::tables::{Inherited, add_columns_of, place};
use super::unique::Candidates;
use super::write::{Write, Written, append_lock};
use super::{Command, Scope};
use crate::catalog::{Change, Key, LockMode, Need, Table};
use crate::cluster::StdinFeeds;
use crate::plan::{Plan, Purpose, evaluate, relation_of, relation_with_row_ids};

/// Whether an UPDATE fails if several rows of its FROM match one row.
pub const STRICT_UPDATES: &str = "error_on_nondeterministic_update";

impl Scope {
    /// The types of the parameters of a write.
    pub fn describe_write(
        &self,
        statement: &Statement,
        declared: &[Option<SqlType>],
    ) -> Result<Vec<SqlType>> {
        let binder = self.binder(Parameters::Declared(declared));
        let bound = match statement {
            Statement::Insert(insert) => {
                let table = relation_of(self.names.table(&insert.table, Need::INSERT)?);
                bind_insert(&binder, &table, insert, evaluate)?.query
            }
            Statement::Modify(modify) => {
                let table = relation_with_row_ids(
                    self.names
                        .table(&modify.table, Need::Every(modify.privileges()))?,
                );
                bind_modify(&binder, &Arc::new(table), modify)?.query
            }
            Statement::CreateTableAs(create) => bind_query(&binder, &create.query)?,
            _ => return Err(not_a_write()),
        };
        Ok(bound.parameter_types)
    }
}

fn not_a_write() -> SqlError {
    SqlError::internal("a statement is not a write")
}

impl Command {
    pub(super) async fn write(
        &mut self,
        statement: &Statement,
        arguments: Arguments<'_>,
    ) -> Result<Response> {
        let Some((plan, write)) = self.plan_write(statement, arguments, Purpose::Run).await? else {
            return Ok(Response::done("CREATE TABLE AS"));
        };
        let reports = self.start(&plan, StdinFeeds::new()).await?.batches;
        let Written {
            added,
            deleted,
            updated,
        } = self.conclude(write, reports).await?;
        Ok(Response::done(match statement {
            Statement::Modify(modify) => match &modify.form {
                Form::Merge { clauses, .. } if clauses.is_empty() => format!("MERGE {added}"),
                _ => format!("{} {}", modify.verb(), added + deleted - updated),
            },
            Statement::CreateTableAs(_) => format!("SELECT {added}"),
            _ => format!("INSERT 0 {added}"),
        }))
    }

    /// `None` if IF NOT EXISTS leaves nothing to do.
    pub(super) async fn plan_write(
        &mut self,
        statement: &Statement,
        arguments: Arguments<'_>,
        purpose: Purpose,
    ) -> Result<Option<(Plan, Write)>> {
        match statement {
            Statement::Insert(insert) => {
                self.plan_insert(insert, arguments, purpose).await.map(Some)
            }
            Statement::Modify(modify) => {
                self.plan_modify(modify, arguments, purpose).await.map(Some)
            }
            Statement::CreateTableAs(create) => {
                self.plan_table_as(create, arguments, purpose).await
            }
            _ => Err(not_a_write()),
        }
    }

    /// Sees a write that has been started to its end.
    pub(super) async fn conclude(&mut self, write: Write, reports: Batches) -> Result<Written> {
        let (id, rounds) = (
            write.table.definition.id,
            write
                .candidates
                .as_ref()
                .and_then(Candidates::for_later_rounds),
        );
        let mut written = self.finish_write(write, reports).await?;
        let mut added = written.added;
        while added > 0
            && let Some(candidates) = &rounds
        {
            self.query = self.warehouse.catalog.new_query_id().await?;
            let table = self
                .transaction
                .view()
                .tables
                .get(&id)
                .cloned()
                .ok_or_else(|| SqlError::internal("a locked table has gone"))?;
            added = self
                .run_write(
                    self.plan_absent(&table, candidates.clone(), Purpose::Run)
                        .await?,
                )
                .await?
                .added;
            written.added += added;
        }
        Ok(written)
    }

    async fn plan_insert(
        &mut self,
        insert: &Insert,
        arguments: Arguments<'_>,
        purpose: Purpose,
    ) -> Result<(Plan, Write)> {
        let table = self
            .table_to_write(&insert.table, Need::INSERT, append_lock, purpose)
            .await?;
        let rows = bind_insert(
            &self.scope.binder(Parameters::Bound(arguments)),
            &relation_of(&table),
            insert,
            evaluate,
        )?;
        let Some(target) = &insert.on_conflict else {
            return self
                .plan_append(&table, rows.query.plan, rows.generated, purpose)
                .await;
        };
        let ordered = insert.rows.are_ordered();
        self.plan_absent(
            &table,
            Candidates::new(&table.definition, target, rows, ordered)?,
            purpose,
        )
        .await
    }

    async fn plan_absent(
        &self,
        table: &Arc<Table>,
        candidates: Candidates,
        purpose: Purpose,
    ) -> Result<(Plan, Write)> {
        let rows = self.absent_rows(table, &candidates)?;
        let (plan, mut write) = self
            .plan_append(table, rows, candidates.generated.clone(), purpose)
            .await?;
        write.candidates = Some(candidates);
        Ok((plan, write))
    }

    async fn plan_modify(
        &mut self,
        modify: &Modify,
        arguments: Arguments<'_>,
        purpose: Purpose,
    ) -> Result<(Plan, Write)> {
        let table = self
            .table_to_write(
                &modify.table,
                Need::Every(modify.privileges()),
                |_| LockMode::Update,
                purpose,
            )
            .await?;
        let relation = Arc::new(relation_with_row_ids(&table));
        let changes = bind_modify(
            &self.scope.binder(Parameters::Bound(arguments)),
            &relation,
            modify,
        )?;
        let repeats = match &modify.form {
            Form::Searched {
                action: Action::Update { .. },
                ..
            } if self.scope.settings.get(STRICT_UPDATES)? == "on" => Repeats::Refuse,
            Form::Searched { .. } => Repeats::Skip,
            Form::Merge { .. } => Repeats::Refuse,
        };
        let (plan, mut write) = self.plan_changes(&table, changes, repeats, purpose).await?;
        if let Form::Searched {
            action: Action::Update { columns, .. },
            ..
        } = &modify.form
        {
            let is_assigned = |key: &Key| {
                table
                    .definition
                    .names(&key.columns)
                    .iter()
                    .any(|name| columns.iter().any(|set| set == name))
            };
            write.keys_to_check.retain(is_assigned);
        }
        Ok((plan, write))
    }

    async fn plan_table_as(
        &mut self,
        create: &CreateTableAs,
        arguments: Arguments<'_>,
        purpose: Purpose,
    ) -> Result<Option<(Plan, Write)>> {
        let Some(mut definition) = self.begin_table(&create.table)? else {
            return Ok(None);
        };
        // The query is bound before the table exists, as that may hide one that it reads.
        let parameters = Parameters::Bound(arguments);
        let query = bind_query(&self.scope.binder(parameters), &create.query)?;
        add_columns_of(&mut definition, &query, &create.column_names)?;
        place(&mut definition, &create.table, Inherited::through(&query))?;
        let table = Arc::new(Table::empty(definition, 0));
        let rows = bind_fill(
            &self.scope.binder(parameters),
            &relation_of(&table),
            &create.query,
        )?;
        if purpose != Purpose::Explain {
            self.apply(Change::PutTable(table.definition.clone()))?;
        }
        self.plan_append(&table, rows.query.plan, Vec::new(), purpose)
            .await
            .map(Some)
    }
}
