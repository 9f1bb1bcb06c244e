//! The words of GRANT: who can hold a privilege, which there are, and on what.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use serde::{Deserialize, Serialize};

/// Each kind has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PrincipalKind {
    User,
    Group,
    Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ObjectClass {
    Database,
    Schema,
    Relation,
    Function,
}

/// A set. Its bits are stored, so each keeps its meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Privileges(u16);

impl Privileges {
    pub const NONE: Self = Self(0);
    pub const INSERT: Self = Self(1);
    pub const SELECT: Self = Self(1 << 1);
    pub const UPDATE: Self = Self(1 << 2);
    pub const DELETE: Self = Self(1 << 3);
    const RULE: Self = Self(1 << 4);
    pub const REFERENCES: Self = Self(1 << 5);
    const TRIGGER: Self = Self(1 << 6);
    pub const EXECUTE: Self = Self(1 << 7);
    pub const USAGE: Self = Self(1 << 8);
    pub const CREATE: Self = Self(1 << 9);
    pub const TEMPORARY: Self = Self(1 << 10);
    pub const DROP: Self = Self(1 << 11);
    pub const TRUNCATE: Self = Self(1 << 12);
    pub const ALTER: Self = Self(1 << 13);

    /// Each with its name, and its letter in an `aclitem`.
    const EACH: [(Self, &str, char); 14] = [
        (Self::INSERT, "INSERT", 'a'),
        (Self::SELECT, "SELECT", 'r'),
        (Self::UPDATE, "UPDATE", 'w'),
        (Self::DELETE, "DELETE", 'd'),
        (Self::RULE, "RULE", 'R'),
        (Self::REFERENCES, "REFERENCES", 'x'),
        (Self::TRIGGER, "TRIGGER", 't'),
        (Self::EXECUTE, "EXECUTE", 'X'),
        (Self::USAGE, "USAGE", 'U'),
        (Self::CREATE, "CREATE", 'C'),
        (Self::TEMPORARY, "TEMP", 'T'),
        (Self::DROP, "DROP", 'D'),
        (Self::TRUNCATE, "TRUNCATE", 'P'),
        (Self::ALTER, "ALTER", 'A'),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("temporary") {
            "TEMP"
        } else {
            name
        };
        Some(
            Self::EACH
                .iter()
                .find(|known| known.1.eq_ignore_ascii_case(name))?
                .0,
        )
    }

    pub fn all_on(class: ObjectClass) -> Self {
        match class {
            ObjectClass::Database => Self::CREATE | Self::TEMPORARY | Self::ALTER,
            ObjectClass::Schema => Self::USAGE | Self::CREATE | Self::ALTER | Self::DROP,
            ObjectClass::Relation => {
                let on_rows =
                    Self::INSERT | Self::SELECT | Self::UPDATE | Self::DELETE | Self::TRUNCATE;
                on_rows | Self::RULE | Self::REFERENCES | Self::TRIGGER | Self::DROP | Self::ALTER
            }
            ObjectClass::Function => Self::EXECUTE,
        }
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Each one in the set, with its name and its letter.
    pub fn each(self) -> impl Iterator<Item = (Self, &'static str, char)> {
        Self::EACH
            .into_iter()
            .filter(move |known| self.meets(known.0))
    }
}

impl BitOr for Privileges {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Privileges {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Privileges {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// As alternatives, such as `UPDATE or DELETE`.
impl fmt::Display for Privileges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.each().map(|(_, name, _)| name)).join(" or "))
    }
}

/// What a GRANT or a REVOKE does with the privileges or the roles that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    /// With the option, the holder may pass them on.
    Grant { with_option: bool },
    /// With `cascade`, what the holder has passed on goes too.
    Revoke { only_option: bool, cascade: bool },
}

impl fmt::Display for PrincipalKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::User => "user",
            Self::Group => "group",
            Self::Role => "role",
        })
    }
}

impl fmt::Display for ObjectClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Database => "database",
            Self::Schema => "schema",
            Self::Relation => "relation",
            Self::Function => "function",
        })
    }
}
