//! GRANT and REVOKE of privileges, default privileges, and changes of owner.

use slipher_common::access::{ObjectClass, PrincipalKind, Privileges, Verb};
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::statement::{self, Securables};

use super::Command;
use crate::catalog::{AccessChange, Change, Future, Grant, Need, PrincipalId, denied};
use crate::system::is_schema;

impl Command {
    pub(super) fn grant(&mut self, on: &Securables, statement: &statement::Grant) -> Result<()> {
        let (class, objects) = self.securables(on, statement)?;
        let (named, grantees) = (privileges_on(class, statement)?, self.grantees(statement)?);
        let mut changes = Vec::new();
        for (object, name) in objects {
            let rights = &self.scope.names.rights;
            // A superuser grants in the owner's name.
            let (grantor, allowed) = match rights.access.acls.get(&object) {
                Some(acl) if !rights.owns(object) => {
                    (rights.user.id, acl.grantable_by(rights.user.id))
                }
                _ => (rights.access.owner_of(object), named),
            };
            let privileges = named & allowed;
            if privileges.is_empty()
                || statement
                    .privileges
                    .is_some_and(|named| named != privileges)
            {
                return Err(denied(format_args!(" for {class} {name}"))
                    .detail("It takes ownership, or the grant option."));
            }
            let grants = grantees
                .iter()
                .map(|&grantee| Grant::new(grantee, grantor, privileges));
            changes.extend(grants.map(|grant| AccessChange::Grant {
                object,
                verb: statement.verb,
                grant,
            }));
        }
        changes
            .into_iter()
            .try_for_each(|change| self.apply(Change::Access(change)))
    }

    /// Their class, and the OID and name of each.
    fn securables(
        &self,
        on: &Securables,
        statement: &statement::Grant,
    ) -> Result<(ObjectClass, Vec<(u32, String)>)> {
        let (names, mut objects) = (&self.scope.names, Vec::new());
        // Everyone may read the system's tables and sees in them only what is theirs to see, so a
        // grant of that has nothing to add.
        let gives_only = |privilege| {
            matches!(statement.verb, Verb::Grant { .. })
                && statement.privileges == Some(privilege)
                && names.rights.is_superuser()
        };
        let class =
            match on {
                Securables::Databases(databases) => {
                    for name in databases {
                        objects.push((names.database(Some(name))?.id.0, name.clone()));
                    }
                    ObjectClass::Database
                }
                Securables::Schemas(schemas) => {
                    for name in schemas
                        .iter()
                        .filter(|name| !gives_only(Privileges::USAGE) || !is_schema(name))
                    {
                        objects.push((names.schema(None, name)?.id.0, name.clone()));
                    }
                    ObjectClass::Schema
                }
                Securables::Relations(relations) => {
                    for name in relations.iter().filter(|name| {
                        !gives_only(Privileges::SELECT) || names.system_table(name).is_none()
                    }) {
                        objects.push((
                            names.relation(name, Need::NOTHING)?.definition.id.0,
                            name.table.clone(),
                        ));
                    }
                    ObjectClass::Relation
                }
                Securables::Functions(functions) => {
                    for name in functions {
                        objects.push((names.function(name)?.id, name.name.table.clone()));
                    }
                    ObjectClass::Function
                }
                // Its one privilege is also a schema's.
                Securables::Language if gives_only(Privileges::USAGE) => ObjectClass::Schema,
                Securables::Language => {
                    return Err(denied(" for language sql")
                        .detail("Everyone has USAGE on it, and keeps that."));
                }
                Securables::AllIn(class, schemas) => {
                    for name in schemas
                        .iter()
                        .filter(|name| !gives_only(Privileges::SELECT) || !is_schema(name))
                    {
                        let schema = names
                            .schema_for(None, name, Need::Every(Privileges::USAGE))?
                            .id;
                        let functions = names
                            .snapshot
                            .functions
                            .iter()
                            .filter(|it| it.schema == schema);
                        let relations = names
                            .snapshot
                            .definitions()
                            .filter(|it| it.schema == schema);
                        match class {
                            ObjectClass::Function => objects
                                .extend(functions.map(|it| (it.id, it.definition.name.clone()))),
                            _ => objects.extend(relations.map(|it| (it.id.0, it.name.clone()))),
                        }
                    }
                    *class
                }
            };
        Ok((class, objects))
    }

    fn grantees(&self, statement: &statement::Grant) -> Result<Vec<PrincipalId>> {
        let ids = statement.grantees.iter().map(|name| {
            let is_user = name
                .as_ref()
                .is_some_and(|name| name.kind == PrincipalKind::User);
            if statement.verb == (Verb::Grant { with_option: true }) && !is_user {
                return Err(SqlError::new(
                    SqlState::InvalidGrantOperation,
                    "only a user can have the grant option",
                ));
            }
            name.as_ref()
                .map_or(Ok(PrincipalId::PUBLIC), |name| Ok(self.principal(name)?.id))
        });
        ids.collect()
    }

    pub(super) fn grant_by_default(
        &mut self,
        users: &[String],
        schemas: &[String],
        class: ObjectClass,
        statement: &statement::Grant,
    ) -> Result<()> {
        let names = &self.scope.names;
        let (privileges, grantees) = (privileges_on(class, statement)?, self.grantees(statement)?);
        let mut creators = users
            .iter()
            .map(|name| names.user(name))
            .collect::<Result<Vec<_>>>()?;
        creators.extend(users.is_empty().then_some(names.rights.user.id));
        let places = schemas
            .iter()
            .map(|name| Ok(Some(names.schema(None, name)?.id)));
        let mut places = places.collect::<Result<Vec<_>>>()?;
        places.extend(schemas.is_empty().then_some(None));

        let database = names.database;
        for creator in creators {
            if creator != self.scope.user.id {
                self.scope
                    .names
                    .rights
                    .require_superuser("change another user's default privileges")?;
            }
            for (&schema, &grantee) in places
                .iter()
                .flat_map(|place| grantees.iter().map(move |it| (place, it)))
            {
                self.apply(Change::Access(AccessChange::Default {
                    future: Future {
                        creator,
                        class,
                        database,
                        schema,
                    },
                    verb: statement.verb,
                    grant: Grant::new(grantee, creator, privileges),
                }))?;
            }
        }
        Ok(())
    }

    /// Only a superuser can give an object away, since a view reads with its owner's privileges.
    pub(super) fn hand_over(&mut self, object: u32, user: &str) -> Result<()> {
        let (owner, rights) = (self.scope.names.user(user)?, &self.scope.names.rights);
        if owner == rights.access.owner_of(object) {
            return Ok(());
        }
        rights.require_superuser("change an owner")?;
        self.authorize(None)?;
        self.apply(Change::Access(AccessChange::HandOver { object, owner }))
    }
}

fn privileges_on(class: ObjectClass, statement: &statement::Grant) -> Result<Privileges> {
    let possible = Privileges::all_on(class);
    let named = statement.privileges.unwrap_or(possible);
    match named - possible {
        Privileges::NONE => Ok(named),
        unfit => Err(SqlError::new(
            SqlState::InvalidGrantOperation,
            format!("invalid privilege type {unfit} for {class}"),
        )),
    }
}
