//! PREPARE, EXECUTE and DEALLOCATE.
//!
//! A prepared statement is kept as parsed, and planned afresh with each EXECUTE's values. It
//! belongs to the session, and outlasts a rollback.

use std::sync::Arc;

use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::{Description, Response};
use slipher_sql::statement::{Execute, Prepare, Statement};
use slipher_sql::{BoundArguments, Parameters, bind_arguments};

use super::Session;
use crate::commands::Arguments;
use crate::workload::Planning;

pub struct Prepared {
    statement: Statement,
    parameters: Vec<SqlType>,
    _memory: Option<Arc<Planning>>,
}

impl Session {
    pub(super) fn prepare(&mut self, prepare: &Prepare) -> Result<Response> {
        let Prepare {
            name,
            types,
            statement,
        } = prepare;
        if self.prepared.contains_key(name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(SqlError::new(SqlState::DuplicatePreparedStatement, message));
        }
        let declared: Vec<_> = types.iter().copied().map(Some).collect();
        // Copied first, so that the copy is counted as it is described.
        let statement = Statement::clone(statement);
        let prepared = Prepared {
            parameters: self.description(&statement, &declared)?.parameters,
            statement,
            _memory: self.planning.upgrade(),
        };
        self.prepared.insert(name.clone(), Arc::new(prepared));
        Ok(Response::done("PREPARE"))
    }

    /// A name that PREPARE did not make may be that of a statement prepared through the protocol.
    pub(super) fn deallocate(&mut self, name: Option<&str>) -> Response {
        match name {
            Some(name) if self.prepared.remove(name).is_some() => {
                return Response::done("DEALLOCATE");
            }
            Some(_) => {}
            None => self.prepared.clear(),
        }
        let name = name.map(str::to_owned);
        Response::Deallocate { name }
    }

    pub(super) fn describe_execute(
        &self,
        execute: &Execute,
        declared: &[Option<SqlType>],
    ) -> Result<Description> {
        let (prepared, bound) = self.bind_execute(execute, Parameters::Declared(declared))?;
        let types: Vec<_> = bound.values.iter().map(|(known, _)| Some(*known)).collect();
        let description = self.description(&prepared.statement, &types);
        Ok(Description {
            parameters: bound.parameter_types,
            ..description.map_err(SqlError::unplaced)?
        })
    }

    /// `wrap` makes what is run out of the prepared statement, for the sake of EXPLAIN.
    pub(super) async fn execute_prepared(
        &mut self,
        execute: &Execute,
        arguments: Arguments<'_>,
        wrap: impl FnOnce(Statement) -> Statement,
    ) -> Result<Response> {
        self.open_transaction();
        let (prepared, bound) = self.bind_execute(execute, Parameters::Bound(arguments))?;
        let statement = wrap(prepared.statement.clone());
        self.admit(&statement)?;
        (self.run_command(&statement, &bound.values).await).map_err(SqlError::unplaced)
    }

    fn bind_execute(
        &self,
        execute: &Execute,
        parameters: Parameters,
    ) -> Result<(Arc<Prepared>, BoundArguments)> {
        let Execute { name, arguments } = execute;
        let prepared = self.prepared.get(name).ok_or_else(|| {
            let message = format!("prepared statement \"{name}\" does not exist");
            SqlError::new(SqlState::InvalidSqlStatementName, message)
                .suggest(name, self.prepared.keys())
        })?;
        let (expected, given) = (prepared.parameters.len(), arguments.len());
        if expected != given {
            let message = format!("wrong number of parameters for prepared statement \"{name}\"");
            return Err(SqlError::new(SqlState::SyntaxError, message)
                .detail(format!("Expected {expected} parameters but got {given}.")));
        }
        let scope = self.scope_to_describe()?;
        let bound = bind_arguments(&scope.binder(parameters), arguments, &prepared.parameters)?;
        Ok((Arc::clone(prepared), bound))
    }
}
