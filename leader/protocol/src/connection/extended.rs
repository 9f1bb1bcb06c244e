//! The extended query protocol: prepared statements, and the portals that run them.
//!
//! A statement is described once, at Parse, and the client decodes every later result by that
//! description. The session plans it afresh for each run, so a run whose columns no longer
//! match is refused.

use std::sync::Arc;

use datafusion::scalar::ScalarValue;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    BindComplete, CloseComplete, ParseComplete, PortalSuspended,
};
use pgwire::messages::response::EmptyQueryResponse;
use slipher_common::types::{MAX_VARCHAR_BYTES, ResultColumn, SqlType, oid};
use slipher_common::{Result, SqlError, SqlState};

use super::cursor::Cursor;
use super::{Connection, Reply};
use crate::interrupt::Outcome;
use crate::values::{
    Formats, declared_type, decode_parameter, describe_columns, is_encoded_alike, type_oid,
};
use crate::wire::{Bind, Extended, Parse, Target, violation};
use crate::{Description, Session};

const MAX_PARAMETERS: usize = u16::MAX as usize;

pub struct Prepared<S: Session> {
    /// `None` for blank text.
    statement: Option<S::Statement>,
    /// Each with the OID by which the client knows it.
    parameters: Vec<(u32, SqlType)>,
    columns: Option<Vec<ResultColumn>>,
}

pub struct Portal<S: Session> {
    prepared: Arc<Prepared<S>>,
    result_formats: Formats,
    progress: Progress,
}

enum Progress {
    Bound(Vec<(SqlType, ScalarValue)>),
    Suspended(Cursor),
    Finished,
}

impl<S: Session> Connection<'_, S> {
    pub(super) async fn extended(&mut self, request: Result<Extended>) -> Outcome {
        match request? {
            Extended::Parse(parse) => self.prepare(parse).await,
            Extended::Bind(bind) => Ok(self.bind(bind)?),
            Extended::Describe(target) => Ok(self.describe(&target)?),
            Extended::Execute { portal, max_rows } => {
                self.run_portal(portal, max_rows.unwrap_or(usize::MAX))
                    .await
            }
            Extended::Close(target) => {
                match target {
                    Target::Statement(name) => drop(self.statements.remove(&name)),
                    Target::Portal(name) => drop(self.portals.remove(&name)),
                }
                Ok(self.wire.outbox.send(CloseComplete::new())?)
            }
        }
    }

    async fn prepare(&mut self, parse: Parse) -> Outcome {
        let name = parse.statement;
        if name.is_empty() {
            self.statements.remove(&name);
        } else if self.statements.contains_key(&name) {
            let message = format!(r#"prepared statement "{name}" already exists"#);
            return Err(SqlError::new(SqlState::DuplicatePreparedStatement, message).into());
        }
        let mut statements = self.parse(&parse.sql).await?;
        if statements.len() > 1 {
            let message = "cannot insert multiple commands into a prepared statement";
            return Err(SqlError::new(SqlState::SyntaxError, message).into());
        }
        let statement = statements.pop();
        let declared = parse.type_oids.iter().map(|oid| declared_type(*oid));
        let declared = declared.collect::<Result<Vec<_>>>()?;
        let description = match &statement {
            Some(statement) => {
                self.wire
                    .wait(self.session.describe(statement, &declared))
                    .await?
            }
            None => Description::default(),
        };
        let prepared = Prepared {
            statement,
            parameters: parameter_types(&parse.type_oids, &declared, &description)?,
            columns: description.columns,
        };
        self.statements.insert(name, Arc::new(prepared));
        Ok(self.wire.outbox.send(ParseComplete::new())?)
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        let prepared = self.prepared(&bind.statement)?;
        if !bind.portal.is_empty() && self.portals.contains_key(&bind.portal) {
            let message = format!(r#"portal "{}" already exists"#, bind.portal);
            return Err(SqlError::new(SqlState::DuplicateCursor, message));
        }
        let (given, needed) = (bind.parameters.len(), prepared.parameters.len());
        if given != needed {
            return Err(violation(format!(
                "bind message supplies {given} parameters, but the statement requires {needed}"
            )));
        }
        let columns = prepared.columns.as_ref();
        if !bind.parameter_formats.fit(given)
            || columns.is_some_and(|columns| !bind.result_formats.fit(columns.len()))
        {
            return Err(violation("bind message has the wrong number of formats"));
        }

        let zone = self.session.style().zone;
        let values = prepared.parameters.iter().zip(&bind.parameters).enumerate();
        let values = values.map(|(index, (&(oid, sql_type), bytes))| {
            let format = bind.parameter_formats.of(index);
            decode_parameter(oid, sql_type, format, zone, bytes.as_deref()).map_err(|mut error| {
                let place = format!("The value is that of parameter ${}.", index + 1);
                error.detail.get_or_insert(place);
                error
            })
        });
        let portal = Portal {
            progress: Progress::Bound(values.collect::<Result<_>>()?),
            prepared,
            result_formats: bind.result_formats,
        };
        self.portals.insert(bind.portal, portal);
        self.wire.outbox.send(BindComplete::new())
    }

    fn describe(&mut self, target: &Target) -> Result<()> {
        let (prepared, formats) = match target {
            Target::Statement(name) => {
                let prepared = self.prepared(name)?;
                let oids = prepared.parameters.iter().map(|(oid, _)| *oid).collect();
                self.wire.outbox.send(ParameterDescription::new(oids))?;
                (prepared, &Formats::default())
            }
            Target::Portal(name) => {
                let Some(portal) = self.portals.get(name) else {
                    let columns = self
                        .session
                        .cursor_columns(name)
                        .ok_or_else(|| no_portal(name))?;
                    return self
                        .wire
                        .outbox
                        .send(describe_columns(&columns, &Formats::default())?);
                };
                (Arc::clone(&portal.prepared), &portal.result_formats)
            }
        };
        match &prepared.columns {
            Some(columns) => self.wire.outbox.send(describe_columns(columns, formats)?),
            None => self.wire.outbox.send(NoData::new()),
        }
    }

    async fn run_portal(&mut self, name: String, max_rows: usize) -> Outcome {
        self.start_clock();
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_portal(&name))?;
        let prepared = &portal.prepared;
        portal.progress = match (&prepared.statement, portal.progress) {
            (None, progress) => {
                self.wire.outbox.send(EmptyQueryResponse::new())?;
                progress
            }
            (Some(statement), Progress::Bound(parameters)) => {
                match self.execute(statement, parameters).await? {
                    Reply::Done { tag } => self.finish(tag)?,
                    Reply::Rows { columns, batches } => {
                        check_columns(prepared.columns.as_deref(), &columns)?;
                        let formats = portal.result_formats.clone();
                        let cursor = Cursor::new(
                            columns,
                            batches,
                            formats,
                            self.dialect,
                            self.session.style(),
                        );
                        self.fetch(statement, cursor, max_rows).await?
                    }
                }
            }
            (Some(statement), Progress::Suspended(cursor)) => {
                self.fetch(statement, cursor, max_rows).await?
            }
            (Some(statement), Progress::Finished) if prepared.columns.is_some() => {
                self.finish(S::rows_tag(statement, 0))?
            }
            (Some(_), Progress::Finished) => {
                let message = format!(r#"portal "{name}" cannot be run again"#);
                return Err(SqlError::new(SqlState::ObjectNotInPrerequisiteState, message).into());
            }
        };
        self.portals.insert(name, portal);
        Ok(())
    }

    async fn fetch(
        &mut self,
        statement: &S::Statement,
        mut cursor: Cursor,
        max_rows: usize,
    ) -> Outcome<Progress> {
        let sent = cursor.send(self.wire, max_rows).await?;
        if sent < max_rows {
            return Ok(self.finish(S::rows_tag(statement, sent))?);
        }
        self.wire.outbox.send(PortalSuspended::new())?;
        Ok(Progress::Suspended(cursor))
    }

    fn finish(&mut self, tag: String) -> Result<Progress> {
        self.wire.outbox.complete(tag)?;
        Ok(Progress::Finished)
    }

    fn prepared(&self, name: &str) -> Result<Arc<Prepared<S>>> {
        self.statements
            .get(name)
            .cloned()
            .ok_or_else(|| no_statement(name))
    }

    /// Returns the command tag. ALL spares the unnamed statement, as in PostgreSQL.
    pub(super) fn deallocate(&mut self, name: Option<&str>) -> Result<String> {
        let Some(name) = name else {
            self.statements.retain(|name, _| name.is_empty());
            return Ok("DEALLOCATE ALL".to_owned());
        };
        if self.statements.remove(name).is_none() {
            // SQL folds even a quoted name, while Parse keeps its case.
            let mut alike = self
                .statements
                .extract_if(|known, _| known.eq_ignore_ascii_case(name));
            alike.next().ok_or_else(|| no_statement(name))?;
        }
        Ok("DEALLOCATE".to_owned())
    }
}

/// A declared type stands, since the client encodes by it. A parameter that is neither declared
/// nor used is taken as text.
fn parameter_types(
    oids: &[u32],
    declared: &[Option<SqlType>],
    description: &Description,
) -> Result<Vec<(u32, SqlType)>> {
    let inferred = &description.parameters;
    if inferred.len() > MAX_PARAMETERS {
        let message = format!("a statement can have at most {MAX_PARAMETERS} parameters");
        return Err(SqlError::new(SqlState::ProgramLimitExceeded, message));
    }
    let types = (0..declared.len().max(inferred.len())).map(|index| {
        if let (Some(oid), Some(Some(sql_type))) = (oids.get(index), declared.get(index)) {
            return (*oid, *sql_type);
        }
        let sql_type = *inferred
            .get(index)
            .unwrap_or(&SqlType::Varchar(MAX_VARCHAR_BYTES));
        match description.oid_parameters.contains(&index) {
            true => (oid::OID, sql_type),
            false => (type_oid(sql_type), sql_type),
        }
    });
    Ok(types.collect())
}

fn check_columns(described: Option<&[ResultColumn]>, actual: &[ResultColumn]) -> Result<()> {
    let unchanged = described.is_some_and(|described| {
        let mut pairs = described.iter().zip(actual);
        described.len() == actual.len()
            && pairs.all(|(a, b)| is_encoded_alike(a.sql_type, b.sql_type))
    });
    if unchanged {
        return Ok(());
    }
    let message = "cached plan must not change result type";
    Err(SqlError::new(SqlState::FeatureNotSupported, message).hint("Prepare the statement again."))
}

fn no_statement(name: &str) -> SqlError {
    let message = format!(r#"prepared statement "{name}" does not exist"#);
    SqlError::new(SqlState::InvalidSqlStatementName, message)
}

fn no_portal(name: &str) -> SqlError {
    SqlError::new(
        SqlState::InvalidCursorName,
        format!(r#"portal "{name}" does not exist"#),
    )
}
