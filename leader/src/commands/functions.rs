//! CREATE FUNCTION and DROP FUNCTION.

use std::sync::Arc;

use slipher_common::Result;
use slipher_sql::check_function;
use slipher_sql::statement::{CreateFunction, FunctionName};

use super::Command;
use crate::catalog::{Change, Function, Need};

impl Command {
    pub(super) fn create_function(&mut self, create: &CreateFunction) -> Result<()> {
        let names = &self.scope.names;
        let mut function = Function {
            id: self.warehouse.catalog.new_oid(),
            schema: names.schema_to_create_in(&create.name)?,
            definition: Arc::new(create.function.clone()),
        };
        let replaced = names
            .snapshot
            .functions
            .twin_of(&function)
            .filter(|_| create.or_replace);
        if let Some(old) = replaced {
            (names.rights).require(old.id, Need::OWNERSHIP, "function", &old.definition.name)?;
            function.id = old.id;
        }
        check_function(&self.scope.plain_binder(), &create.function)?;
        let or_replace = replaced.is_some();
        self.apply(Change::CreateFunction {
            function,
            or_replace,
        })
    }

    pub(super) fn drop_function(&mut self, name: &FunctionName, if_exists: bool) -> Result<()> {
        let names = &self.scope.names;
        let Some(function) = self.unless_missing(names.function(name), if_exists)? else {
            return Ok(());
        };
        if !names.rights.owns(function.schema.0) {
            (names.rights).require(
                function.id,
                Need::OWNERSHIP,
                "function",
                &function.definition.name,
            )?;
        }
        self.apply(Change::DropFunction(function.clone()))
    }
}
