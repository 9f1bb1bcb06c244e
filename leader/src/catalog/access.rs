//! The part of a snapshot that says who may do what.
//!
//! It stands apart from the objects' definitions, so a GRANT conflicts with no other GRANT, takes
//! no lock, and is not undone by reading an earlier version of a table.

use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use serde::{Deserialize, Serialize};
use slipher_common::access::{ObjectClass, PrincipalKind, Privileges, Verb};
use slipher_common::{Result, SqlError, SqlState};

use super::acl::{Acl, Grant};
use super::change::changed_meanwhile;
use super::namespace::{DatabaseId, SchemaId, check_follows};
use super::principal::{Principal, PrincipalId};
use super::rights::denied;
use super::snapshot::{FIRST_DATABASE, PUBLIC_SCHEMA, Snapshot};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    pub principals: OrdMap<PrincipalId, Arc<Principal>>,
    /// By the OID of a database, a schema, a relation or a function.
    pub acls: OrdMap<u32, Acl>,
    pub defaults: Arc<Vec<(Future, Acl)>>,
}

/// The objects that default privileges are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Future {
    pub creator: PrincipalId,
    pub class: ObjectClass,
    pub database: DatabaseId,
    /// Those for one schema add to those for all.
    pub schema: Option<SchemaId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AccessChange {
    /// Fails unless `user` is still a superuser, or has the admin option on `role`. So an open
    /// transaction cannot hand back what has been taken from its user.
    Authorize {
        user: PrincipalId,
        role: Option<PrincipalId>,
    },
    Put(Principal),
    /// With `force`, a role goes even if it has members or privileges.
    Drop {
        id: PrincipalId,
        force: bool,
    },
    Membership {
        verb: Verb,
        member: PrincipalId,
        of: PrincipalId,
    },
    /// For an object that has just been made.
    Begin {
        object: u32,
        class: ObjectClass,
        owner: PrincipalId,
        schema: Option<SchemaId>,
    },
    HandOver {
        object: u32,
        owner: PrincipalId,
    },
    Grant {
        object: u32,
        verb: Verb,
        grant: Grant,
    },
    Default {
        future: Future,
        verb: Verb,
        grant: Grant,
    },
}

impl Default for Access {
    fn default() -> Self {
        let admin = PrincipalId::ADMIN;
        let mut public = Acl::initial(ObjectClass::Schema, admin);
        public.add(Grant::new(
            PrincipalId::PUBLIC,
            admin,
            Privileges::USAGE | Privileges::CREATE,
        ));
        let acls = [
            (FIRST_DATABASE.0, Acl::initial(ObjectClass::Database, admin)),
            (PUBLIC_SCHEMA.0, public),
        ];
        Self {
            principals: Principal::built_in()
                .into_iter()
                .map(|it| (it.id, Arc::new(it)))
                .collect(),
            acls: acls.into_iter().collect(),
            defaults: Arc::default(),
        }
    }
}

impl Future {
    /// Before any ALTER DEFAULT PRIVILEGES.
    fn first_acl(self) -> Acl {
        match self.schema {
            None => Acl::initial(self.class, self.creator),
            Some(_) => Acl::empty(self.creator),
        }
    }
}

impl Access {
    pub fn named(&self, kind: PrincipalKind, name: &str) -> Result<&Principal> {
        let mut of_kind = self.principals.values().filter(|it| it.kind == kind);
        let found = of_kind.find(|it| it.name == name).map(|it| &**it);
        found.ok_or_else(|| {
            SqlError::new(
                SqlState::UndefinedObject,
                format!("{kind} \"{name}\" does not exist"),
            )
        })
    }

    pub fn name_of(&self, id: PrincipalId) -> Option<&str> {
        Some(&self.principals.get(&id)?.name)
    }

    /// What has no ACL is the system's, and counts as the first user's.
    pub fn owner_of(&self, object: u32) -> PrincipalId {
        self.acls
            .get(&object)
            .map_or(PrincipalId::ADMIN, |acl| acl.owner)
    }

    /// Itself, its groups, its roles, and theirs.
    pub fn identities_of(&self, id: PrincipalId) -> Vec<PrincipalId> {
        let (mut found, mut visited) = (vec![id], 0);
        while let Some(principal) = found.get(visited).and_then(|id| self.principals.get(id)) {
            let new = Vec::from_iter(principal.member_of.keys().filter(|id| !found.contains(id)));
            found.extend(new);
            visited += 1;
        }
        found
    }

    /// Takes in what has been committed between `known` and `latest`. The ACL of an object that has
    /// been dropped stays, as an earlier snapshot still has the object.
    pub(super) fn catch_up(&mut self, known: &Self, latest: &Self) {
        for item in known.acls.diff(&latest.acls) {
            if let DiffItem::Add(object, acl)
            | DiffItem::Update {
                new: (object, acl), ..
            } = item
            {
                self.acls.insert(*object, acl.clone());
            }
        }
        self.principals = latest.principals.clone();
        self.defaults = Arc::clone(&latest.defaults);
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.acls.ptr_eq(&other.acls)
            && self.principals.ptr_eq(&other.principals)
            && Arc::ptr_eq(&self.defaults, &other.defaults)
    }

    /// For an object that has been dropped.
    pub(super) fn forget(&mut self, object: u32) {
        self.acls.remove(&object);
        let is_within = |future: &Future| {
            future.database.0 == object || future.schema == Some(SchemaId(object))
        };
        if self.defaults.iter().any(|(future, _)| is_within(future)) {
            Arc::make_mut(&mut self.defaults).retain(|(future, _)| !is_within(future));
        }
    }

    fn default_acl(&self, future: Future) -> Acl {
        let stored = self.defaults.iter().find(|known| known.0 == future);
        stored.map_or_else(|| future.first_acl(), |(_, acl)| acl.clone())
    }

    fn check_exists(&self, id: PrincipalId) -> Result<()> {
        match id == PrincipalId::PUBLIC || self.principals.contains_key(&id) {
            true => Ok(()),
            false => Err(changed_meanwhile("a user, a group or a role")),
        }
    }

    fn acl_mut(&mut self, object: u32) -> Result<&mut Acl> {
        self.acls
            .get_mut(&object)
            .ok_or_else(|| changed_meanwhile("the object"))
    }

    fn put(&mut self, principal: &Principal) -> Result<()> {
        let Principal { id, kind, name, .. } = principal;
        let stored = self.principals.get(id);
        check_follows(stored.map(|it| it.version), principal.version, name)?;
        if self.named(*kind, name).is_ok_and(|other| other.id != *id) {
            return Err(SqlError::new(
                SqlState::DuplicateObject,
                format!("{kind} \"{name}\" already exists"),
            ));
        }
        let member_of = stored.map(|it| it.member_of.clone()).unwrap_or_default();
        self.principals.insert(
            *id,
            Arc::new(Principal {
                member_of,
                ..principal.clone()
            }),
        );
        Ok(())
    }

    fn change_membership(
        &mut self,
        verb: Verb,
        member: PrincipalId,
        of: PrincipalId,
    ) -> Result<()> {
        self.check_exists(of)?;
        if matches!(verb, Verb::Grant { .. }) && self.identities_of(of).contains(&member) {
            return Err(SqlError::new(
                SqlState::InvalidGrantOperation,
                "a role cannot be granted to itself, even through others",
            ));
        }
        let member = self
            .principals
            .get_mut(&member)
            .ok_or_else(|| changed_meanwhile("the member"))?;
        let member_of = &mut Arc::make_mut(member).member_of;
        match verb {
            Verb::Grant { with_option } => *member_of.entry(of).or_default() |= with_option,
            Verb::Revoke {
                only_option: true, ..
            } => _ = member_of.entry(of).and_modify(|option| *option = false),
            Verb::Revoke { .. } => _ = member_of.remove(&of),
        }
        Ok(())
    }

    fn change_default(&mut self, future: Future, verb: Verb, grant: Grant) -> Result<()> {
        self.check_exists(future.creator)
            .and(self.check_exists(grant.grantee))?;
        self.acl_mut(future.schema.map_or(future.database.0, |schema| schema.0))?;
        let mut acl = self.default_acl(future);
        acl.change(verb, grant)?;
        let defaults = Arc::make_mut(&mut self.defaults);
        defaults.retain(|known| known.0 != future);
        defaults.extend((acl != future.first_acl()).then_some((future, acl)));
        Ok(())
    }

    fn remove(&mut self, id: PrincipalId) {
        self.principals.remove(&id);
        let members = self
            .principals
            .values()
            .filter(|it| it.member_of.contains_key(&id));
        for mut member in Vec::from_iter(members.cloned()) {
            Arc::make_mut(&mut member).member_of.remove(&id);
            self.principals.insert(member.id, member);
        }
        for (object, mut acl) in self
            .acls
            .clone()
            .into_iter()
            .filter(|(_, acl)| acl.mentions(id))
        {
            acl.grants.retain(|grant| grant.grantee != id);
            self.acls.insert(object, acl);
        }
        for (_, acl) in Arc::make_mut(&mut self.defaults) {
            acl.grants.retain(|grant| grant.grantee != id);
        }
    }
}

impl Snapshot {
    pub(super) fn change_access(&mut self, change: &AccessChange) -> Result<()> {
        match *change {
            AccessChange::Authorize { user, role } => {
                let may = |it: &Arc<Principal>| {
                    it.account.is_superuser
                        || role.is_some_and(|role| it.member_of.get(&role) == Some(&true))
                };
                match self.access.principals.get(&user).is_some_and(may) {
                    true => Ok(()),
                    false => Err(denied(
                        ": the user has lost a right that this transaction used",
                    )),
                }
            }
            AccessChange::Put(ref principal) => {
                self.note_oid(principal.id.0);
                self.access.put(principal)
            }
            AccessChange::Drop { id, force } => self.drop_principal(id, force),
            AccessChange::Membership { verb, member, of } => {
                self.access.change_membership(verb, member, of)
            }
            AccessChange::Begin {
                object,
                class,
                owner,
                schema,
            } => {
                self.access.check_exists(owner)?;
                let mut acl = Acl::initial(class, owner);
                if let Some(database) = schema.and_then(|schema| self.database_of(schema)) {
                    let future = Future {
                        creator: owner,
                        class,
                        database: database.id,
                        schema,
                    };
                    acl = self.access.default_acl(Future {
                        schema: None,
                        ..future
                    });
                    self.access
                        .default_acl(future)
                        .grants
                        .into_iter()
                        .for_each(|grant| acl.add(grant));
                }
                self.note_oid(object);
                self.access.acls.insert(object, acl);
                Ok(())
            }
            AccessChange::HandOver { object, owner } => {
                self.access.check_exists(owner)?;
                self.access.acl_mut(object).map(|acl| acl.hand_over(owner))
            }
            AccessChange::Grant {
                object,
                verb,
                grant,
            } => {
                self.access.check_exists(grant.grantee)?;
                self.access.acl_mut(object)?.change(verb, grant)
            }
            AccessChange::Default {
                future,
                verb,
                grant,
            } => self.access.change_default(future, verb, grant),
        }
    }

    fn drop_principal(&mut self, id: PrincipalId, force: bool) -> Result<()> {
        let Some(principal) = self.access.principals.get(&id) else {
            return Ok(());
        };
        let is_role = principal.kind == PrincipalKind::Role;
        let reason = if let Some((&object, acl)) =
            self.access.acls.iter().find(|(_, acl)| acl.mentions(id))
        {
            let tie = if acl.owner == id {
                "owns"
            } else {
                "has privileges on"
            };
            Some(format!("It {tie} {}.", self.describe(object)))
        } else if self.access.defaults.iter().any(|(_, acl)| acl.mentions(id)) {
            Some("Default privileges name it.".to_owned())
        } else if let Some((_, job)) = self.copy_jobs().find(|(_, job)| job.user == id) {
            Some(format!("It owns COPY job \"{}\".", job.name))
        } else {
            let member = self
                .access
                .principals
                .values()
                .find(|it| is_role && it.member_of.contains_key(&id));
            member.map(|member| format!("It is granted to {} \"{}\".", member.kind, member.name))
        };
        if let Some(reason) = reason.filter(|_| !force) {
            let message = format!(
                "{} \"{}\" cannot be dropped because some objects depend on it",
                principal.kind, principal.name
            );
            let hint = if is_role {
                "Use DROP ROLE ... FORCE."
            } else {
                "Revoke its privileges, and give its objects another owner."
            };
            return Err(SqlError::new(SqlState::DependentObjectsStillExist, message)
                .detail(reason)
                .hint(hint));
        }
        self.access.remove(id);
        Ok(())
    }

    fn describe(&self, object: u32) -> String {
        let relation = self
            .definitions()
            .find(|it| it.id.0 == object)
            .map(|it| (it.kind.to_string(), &it.name));
        let schema = self
            .schemas
            .get(&SchemaId(object))
            .map(|it| ("schema".to_owned(), &it.name));
        let database = self
            .databases
            .get(&DatabaseId(object))
            .map(|it| ("database".to_owned(), &it.name));
        let function = self
            .functions
            .iter()
            .find(|it| it.id == object)
            .map(|it| ("function".to_owned(), &it.definition.name));
        (relation.or(schema).or(database).or(function)).map_or_else(
            || format!("object {object}"),
            |(kind, name)| format!("{kind} \"{name}\""),
        )
    }
}
