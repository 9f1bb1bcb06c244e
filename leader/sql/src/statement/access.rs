//! The statements about users, groups, roles and privileges.

use std::fmt;

use slipher_common::access::{ObjectClass, PrincipalKind, Privileges, Verb};

use super::{FunctionName, Removal, TableName};

#[derive(Clone, Debug)]
pub enum AccessCommand {
    Create {
        principal: PrincipalName,
        options: Vec<UserOption>,
        members: Vec<String>,
    },
    /// With no name, the current user.
    AlterUser(Option<String>, Vec<UserOption>),
    Rename(PrincipalName, String),
    /// `cascade` stands for a role's FORCE.
    Drop(PrincipalKind, Removal<String>),
    /// GRANT ROLE and REVOKE ROLE, and a group's ADD USER and DROP USER.
    Membership {
        verb: Verb,
        of: Vec<PrincipalName>,
        members: Vec<PrincipalName>,
    },
    Privileges(Securables, Grant),
    FunctionOwner(FunctionName, String),
    /// With no users, the current one. With no schemas, in all.
    DefaultPrivileges {
        users: Vec<String>,
        schemas: Vec<String>,
        class: ObjectClass,
        grant: Grant,
    },
}

#[derive(Clone, Debug)]
pub struct PrincipalName {
    pub kind: PrincipalKind,
    pub name: String,
}

#[derive(Clone, Debug)]
pub enum UserOption {
    /// `None` for DISABLE.
    Password(Option<Secret>),
    CreateDb(bool),
    Superuser(bool),
    /// SYSLOG ACCESS UNRESTRICTED, or RESTRICTED.
    SeesAllActivity(bool),
    InGroups(Vec<String>),
    /// The text of a timestamp, or `infinity`.
    ValidUntil(String),
    ConnectionLimit(Option<u32>),
    SessionTimeoutSeconds(Option<u32>),
    /// What each new session begins with. With no value, RESET.
    Setting(String, Option<String>),
}

#[derive(Clone)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Secret").finish_non_exhaustive()
    }
}

/// Also a REVOKE.
#[derive(Clone, Debug)]
pub struct Grant {
    pub verb: Verb,
    /// `None` for ALL.
    pub privileges: Option<Privileges>,
    /// `None` stands for PUBLIC.
    pub grantees: Vec<Option<PrincipalName>>,
}

#[derive(Clone, Debug)]
pub enum Securables {
    Databases(Vec<String>),
    Schemas(Vec<String>),
    Relations(Vec<TableName>),
    Functions(Vec<FunctionName>),
    /// SQL, the only one that functions have.
    Language,
    /// All that these schemas hold now.
    AllIn(ObjectClass, Vec<String>),
}
