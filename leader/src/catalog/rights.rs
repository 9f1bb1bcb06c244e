//! What one user may do. Every check of a privilege ends here.

use std::fmt::Display;
use std::sync::Arc;

use slipher_common::access::{PrincipalKind, Privileges};
use slipher_common::files::FileAccess;
use slipher_common::{Result, SqlError, SqlState};

use super::access::Access;
use super::definition::TableDefinition;
use super::principal::{Principal, PrincipalId};

#[derive(Clone)]
pub struct Rights {
    pub access: Access,
    pub user: Arc<Principal>,
    /// All whose privileges it has: itself, its groups and roles, and PUBLIC.
    holders: Vec<PrincipalId>,
}

/// What a statement must have on an object.
#[derive(Clone, Copy)]
pub enum Need {
    Every(Privileges),
    OwnershipOrAny(Privileges),
}

impl Need {
    /// For a name that is only looked up.
    pub const NOTHING: Self = Self::Every(Privileges::NONE);
    pub const SELECT: Self = Self::Every(Privileges::SELECT);
    pub const INSERT: Self = Self::Every(Privileges::INSERT);
    pub const CREATE: Self = Self::Every(Privileges::CREATE);
    pub const OWNERSHIP: Self = Self::OwnershipOrAny(Privileges::NONE);
    pub const ALTER: Self = Self::OwnershipOrAny(Privileges::ALTER);
    pub const DROP: Self = Self::OwnershipOrAny(Privileges::DROP);
}

impl Rights {
    pub fn of(access: Access, user: PrincipalId) -> Result<Self> {
        let mut holders = access.identities_of(user);
        holders.push(PrincipalId::PUBLIC);
        let everyone = || {
            (user == PrincipalId::PUBLIC)
                .then(|| Arc::new(Principal::new(user, PrincipalKind::Group, "public")))
        };
        let user = access.principals.get(&user).cloned().or_else(everyone);
        let user = user.ok_or_else(|| denied(": the session's user has been dropped"))?;
        Ok(Self {
            access,
            user,
            holders,
        })
    }

    pub fn of_another(&self, user: PrincipalId) -> Result<Self> {
        Self::of(self.access.clone(), user)
    }

    pub fn of_owner(&self, object: u32) -> Result<Self> {
        self.of_another(self.access.owner_of(object))
    }

    pub fn is_superuser(&self) -> bool {
        self.user.account.is_superuser
    }

    pub fn acts_as(&self, principal: PrincipalId) -> bool {
        self.is_superuser() || self.holders.contains(&principal)
    }

    /// Its groups and roles, however it has them.
    pub fn memberships(&self) -> impl Iterator<Item = &Arc<Principal>> {
        self.holders
            .iter()
            .skip(1)
            .filter_map(|id| self.access.principals.get(id))
    }

    pub fn owns(&self, object: u32) -> bool {
        self.acts_as(self.access.owner_of(object))
    }

    pub fn held_on(&self, object: u32) -> Privileges {
        self.access
            .acls
            .get(&object)
            .map_or(Privileges::NONE, |acl| acl.held_by(&self.holders))
    }

    pub fn has(&self, object: u32, need: Need) -> bool {
        match need {
            _ if self.is_superuser() => true,
            Need::Every(privileges) => (privileges - self.held_on(object)).is_empty(),
            Need::OwnershipOrAny(privileges) => {
                self.owns(object) || self.held_on(object).meets(privileges)
            }
        }
    }

    pub fn may_use(&self, schema: u32) -> bool {
        self.has(schema, Need::Every(Privileges::USAGE))
    }

    /// As in Redshift, whoever may use an external schema may read its tables, and whoever owns a
    /// schema may drop what is in it.
    pub fn has_on(&self, relation: &TableDefinition, need: Need) -> bool {
        let schema = relation.schema.0;
        self.has(relation.id.0, need)
            || match need {
                Need::Every(Privileges::SELECT) => {
                    relation.external.is_some() && self.may_use(schema)
                }
                Need::OwnershipOrAny(Privileges::DROP) => self.owns(schema),
                _ => false,
            }
    }

    pub fn require(&self, object: u32, need: Need, kind: impl Display, name: &str) -> Result<()> {
        match need {
            _ if self.has(object, need) => Ok(()),
            Need::Every(privileges) => {
                let lacking =
                    Vec::from_iter((privileges - self.held_on(object)).each().map(|it| it.1));
                Err(denied(format_args!(" for {kind} {name}")).detail(format!(
                    "User \"{}\" lacks {}.",
                    self.user.name,
                    lacking.join(" and ")
                )))
            }
            Need::OwnershipOrAny(privileges) => Err(SqlError {
                detail: (!privileges.is_empty())
                    .then(|| format!("A grant of {privileges} would also do.")),
                ..SqlError::new(
                    SqlState::InsufficientPrivilege,
                    format!("must be owner of {kind} {name}"),
                )
            }),
        }
    }

    pub fn require_on(&self, relation: &TableDefinition, need: Need) -> Result<()> {
        match self.has_on(relation, need) {
            true => Ok(()),
            false => self.require(relation.id.0, need, "relation", &relation.name),
        }
    }

    /// `deed` follows "to".
    pub fn require_superuser(&self, deed: &str) -> Result<()> {
        match self.is_superuser() {
            true => Ok(()),
            false => Err(SqlError::new(
                SqlState::InsufficientPrivilege,
                format!("must be superuser to {deed}"),
            )),
        }
    }

    pub fn sees_activity_of(&self, user: PrincipalId) -> bool {
        user == self.user.id
            || self.user.account.sees_all_activity
            || self.acts_as(PrincipalId::MONITOR)
    }

    /// For cancelling a statement or ending a session.
    pub fn require_sway_over(&self, user: PrincipalId) -> Result<()> {
        let is_superusers = self
            .access
            .principals
            .get(&user)
            .is_some_and(|it| it.account.is_superuser);
        match user == self.user.id || (self.acts_as(PrincipalId::OPERATOR) && !is_superusers) {
            true => Ok(()),
            false => self.require_superuser("stop another user's statement"),
        }
    }

    /// `all`, less the server's own files and identity unless the user has `role`.
    pub fn files(&self, all: &FileAccess, role: PrincipalId) -> FileAccess {
        let missing_role =
            (!self.acts_as(role)).then(|| self.access.name_of(role).unwrap_or_default().to_owned());
        FileAccess {
            missing_role,
            ..all.clone()
        }
    }
}

pub fn denied(rest: impl Display) -> SqlError {
    SqlError::new(
        SqlState::InsufficientPrivilege,
        format!("permission denied{rest}"),
    )
}
