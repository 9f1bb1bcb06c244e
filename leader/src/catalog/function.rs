//! The functions that users have made.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slipher_common::function::{SqlFunction, same_kind};
use slipher_common::{Result, SqlError, SqlState};

use super::change::changed_meanwhile;
use super::namespace::SchemaId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// Its OID, which a replacement keeps.
    pub id: u32,
    pub schema: SchemaId,
    pub definition: Arc<SqlFunction>,
}

/// By name. Snapshots share them until one changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Functions(Arc<BTreeMap<String, Vec<Function>>>);

impl Functions {
    /// In any schema.
    pub fn named(&self, name: &str) -> &[Function] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Function> {
        self.0.values().flatten()
    }

    /// The place among its namesakes of the function with the same schema and signature.
    fn position(&self, function: &Function) -> Option<usize> {
        let SqlFunction {
            name, parameters, ..
        } = &*function.definition;
        (self.named(name).iter())
            .position(|known| known.schema == function.schema && known.definition.takes(parameters))
    }

    /// The one that `function` would replace.
    pub fn twin_of(&self, function: &Function) -> Option<&Function> {
        self.named(&function.definition.name)
            .get(self.position(function)?)
    }

    fn namesakes(&mut self, function: &Function) -> &mut Vec<Function> {
        let name = function.definition.name.clone();
        Arc::make_mut(&mut self.0).entry(name).or_default()
    }

    pub(super) fn create(&mut self, function: &Function, or_replace: bool) -> Result<()> {
        let SqlFunction { name, returns, .. } = &*function.definition;
        match self.position(function) {
            found
                if or_replace && found.is_none_or(|at| self.named(name)[at].id != function.id) =>
            {
                return Err(changed_meanwhile("the function"));
            }
            None => self.namesakes(function).push(function.clone()),
            Some(_) if !or_replace => {
                let message =
                    format!("function \"{name}\" already exists with same argument types");
                return Err(SqlError::new(SqlState::DuplicateFunction, message));
            }
            Some(at) if !same_kind(self.named(name)[at].definition.returns, *returns) => {
                let message = "cannot change return type of existing function";
                return Err(SqlError::new(SqlState::InvalidFunctionDefinition, message)
                    .hint("Use DROP FUNCTION first."));
            }
            Some(at) => self.namesakes(function)[at] = function.clone(),
        }
        Ok(())
    }

    /// Returns whether it was there.
    pub(super) fn remove(&mut self, function: &Function) -> bool {
        let is_same = |&at: &usize| self.named(&function.definition.name)[at].id == function.id;
        let Some(at) = self.position(function).filter(is_same) else {
            return false;
        };
        self.namesakes(function).remove(at);
        Arc::make_mut(&mut self.0).retain(|_, namesakes| !namesakes.is_empty());
        true
    }
}
