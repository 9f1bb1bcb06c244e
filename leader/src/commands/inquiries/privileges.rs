//! HAS_TABLE_PRIVILEGE and its like. They ask the same [`Rights`] that statements do.

use datafusion::common::ScalarValue;
use slipher_common::access::{ObjectClass, PrincipalKind, Privileges};
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::Args;

use crate::catalog::{Access, Need, PrincipalId, Rights};
use crate::commands::Scope;
use crate::system::{self, SystemTable};

const WITH_OPTION: &str = " with grant option";

/// A name means a user before a group, and a group before a role.
fn principal(access: &Access, args: &Args, position: usize) -> Result<PrincipalId> {
    if !args.is_text(position) {
        return Ok(PrincipalId(args.oid(position)?));
    }
    if args.text(position) == "public" {
        return Ok(PrincipalId::PUBLIC);
    }
    let named = |kind| access.named(kind, &args.text(position)).map(|it| it.id);
    named(PrincipalKind::User).or_else(|missing| {
        named(PrincipalKind::Group)
            .or_else(|_| named(PrincipalKind::Role))
            .or(Err(missing))
    })
}

/// Those of the user that an extra first argument names, or else the session's, and the position
/// of the next argument. An id that is nobody's gives `None`.
fn asked_of(scope: &Scope, args: &Args, usual_count: usize) -> Result<(Option<Rights>, usize)> {
    let rights = &scope.names.rights;
    Ok(match args.0.len() - usual_count {
        0 => (Some(Rights::clone(rights)), 0),
        next => (
            rights.of_another(principal(&rights.access, args, 0)?).ok(),
            next,
        ),
    })
}

/// True if any in the last argument's list is held.
pub fn has(
    scope: &Scope,
    args: &Args,
    class: ObjectClass,
    usual_count: usize,
) -> Result<ScalarValue> {
    let (rights, next) = asked_of(scope, args, usual_count)?;
    let (object, built_in) = match class {
        ObjectClass::Database => (scope.database_oid(args, next)?, None),
        ObjectClass::Function => (scope.function_oid(args, next)?, None),
        ObjectClass::Schema => {
            let oid = scope.schema_oid(args, next)?;
            (
                oid,
                system::SCHEMAS
                    .iter()
                    .any(|it| it.0 == oid)
                    .then_some(Privileges::USAGE),
            )
        }
        ObjectClass::Relation => {
            let oid = scope.relation_oid(args, next)?;
            (oid, SystemTable::with_oid(oid).map(|_| Privileges::SELECT))
        }
    };
    let Some(rights) = rights else {
        return Ok(false.into());
    };
    let (list, mut is_held) = (args.text(args.0.len() - 1).to_lowercase(), false);
    for item in list.split(',').map(str::trim) {
        let name = item.strip_suffix(WITH_OPTION).unwrap_or(item);
        // Every user may connect to every database.
        if class == ObjectClass::Database && item == "connect" {
            is_held = true;
            continue;
        }
        let privilege = Privileges::named(name).filter(|it| it.meets(Privileges::all_on(class)));
        let privilege = privilege.ok_or_else(|| {
            SqlError::new(
                SqlState::InvalidParameterValue,
                format!("unrecognized privilege type: \"{item}\""),
            )
        })?;
        is_held |= match (
            built_in,
            rights.access.acls.get(&object),
            scope.table_with(object),
        ) {
            (Some(of_everyone), ..) => privilege == of_everyone && name == item,
            (None, None, _) => return Ok(ScalarValue::Null),
            (None, Some(acl), _) if name != item => {
                rights.owns(object) || acl.grantable_by(rights.user.id).meets(privilege)
            }
            (None, _, Some(table)) => rights.has_on(&table.definition, Need::Every(privilege)),
            (None, _, None) => rights.has(object, Need::Every(privilege)),
        };
    }
    Ok(is_held.into())
}

pub fn has_role(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let (rights, next) = asked_of(scope, args, 2)?;
    let role = principal(&scope.names.rights.access, args, next)?;
    Ok(rights.is_some_and(|rights| rights.acts_as(role)).into())
}

pub fn is_member(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let access = &scope.names.rights.access;
    let identities = access.identities_of(principal(access, args, 0)?);
    Ok(identities
        .iter()
        .skip(1)
        .any(|&id| access.name_of(id) == Some(&args.text(1)))
        .into())
}
