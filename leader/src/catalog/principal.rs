//! Users, groups and roles.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slipher_common::access::PrincipalKind;

pub const SUPERUSER: &str = "admin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PrincipalId(pub u32);

impl PrincipalId {
    /// Stands for everyone in a grant.
    pub const PUBLIC: Self = Self(0);
    /// Sees every user's statements.
    pub const MONITOR: Self = Self(10);
    /// Also cancels them, and may ANALYZE and VACUUM any table.
    pub const OPERATOR: Self = Self(11);
    /// May read the server's files, and S3 as the server.
    pub const FILE_READER: Self = Self(12);
    /// Likewise, may write.
    pub const FILE_WRITER: Self = Self(13);
    /// The first user's in Redshift, where lower ones are the system's own.
    pub const ADMIN: Self = Self(100);

    pub fn is_built_in(self) -> bool {
        self <= Self::ADMIN
    }
}

impl Default for PrincipalId {
    fn default() -> Self {
        Self::ADMIN
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    pub id: PrincipalId,
    /// Counts the changes to it, but not those to `member_of`. One made from an older version is a conflict.
    pub version: u32,
    pub kind: PrincipalKind,
    pub name: String,
    /// Only a user's is ever set.
    pub account: Account,
    /// Its groups and roles, each with whether it may grant that to others.
    pub member_of: BTreeMap<PrincipalId, bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// They check a password, but are not one. `None` until a password is set or disabled.
    pub verifiers: Option<Vec<String>>,
    pub is_superuser: bool,
    pub creates_databases: bool,
    pub sees_all_activity: bool,
    /// When the password expires, since 1970.
    pub valid_until_micros: Option<i64>,
    pub connection_limit: Option<u32>,
    pub session_timeout_seconds: Option<u32>,
    /// What each of its sessions begins with.
    pub settings: BTreeMap<String, String>,
}

impl Principal {
    pub fn new(id: PrincipalId, kind: PrincipalKind, name: &str) -> Self {
        Self {
            id,
            version: 0,
            kind,
            name: name.to_owned(),
            account: Account::default(),
            member_of: BTreeMap::new(),
        }
    }

    /// A copy to change and then put in this one's place.
    pub fn next_version(&self) -> Self {
        Self {
            version: self.version + 1,
            ..self.clone()
        }
    }

    pub(super) fn built_in() -> [Self; 5] {
        let role = |id, name| Self::new(id, PrincipalKind::Role, name);
        let mut admin = Self::new(PrincipalId::ADMIN, PrincipalKind::User, SUPERUSER);
        (admin.account.is_superuser, admin.account.creates_databases) = (true, true);
        let mut operator = role(PrincipalId::OPERATOR, "sys:operator");
        operator.member_of.insert(PrincipalId::MONITOR, false);
        [
            admin,
            operator,
            role(PrincipalId::MONITOR, "sys:monitor"),
            role(PrincipalId::FILE_READER, "sys:read_files"),
            role(PrincipalId::FILE_WRITER, "sys:write_files"),
        ]
    }
}
