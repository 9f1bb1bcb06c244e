//! The tables of `pg_internal` that list users, groups and roles, and what they have been granted.
//! None shows a verifier.

use slipher_common::access::{ObjectClass, PrincipalKind};
use slipher_common::array::Array;
use slipher_common::ids::TableId;
use slipher_common::lexicon::quote_identifier;

use super::Viewer;
use super::values::{Values, booleans, integers, names, remarks, timestamps, written};
use crate::catalog::{Access, Acl, DatabaseId, Future, Grant, PrincipalId, SchemaId};

impl Viewer<'_> {
    /// `None` while it is as a new object's would be, which is how PostgreSQL shows that.
    pub(super) fn changed_acl(&self, object: u32) -> Option<&Acl> {
        let class = match self.snapshot {
            it if it.tables.contains_key(&TableId(object)) => ObjectClass::Relation,
            it if it.schemas.contains_key(&SchemaId(object)) => ObjectClass::Schema,
            it if it.databases.contains_key(&DatabaseId(object)) => ObjectClass::Database,
            _ => ObjectClass::Function,
        };
        self.rights
            .access
            .acls
            .get(&object)
            .filter(|acl| **acl != Acl::initial(class, acl.owner))
    }

    fn default_acls(&self) -> impl Iterator<Item = &(Future, Acl)> + Clone {
        self.rights
            .access
            .defaults
            .iter()
            .filter(|(future, _)| future.database == self.database.id)
    }
}

/// An array of `aclitem`. As in Redshift, it leaves out what roles have.
pub(super) fn acl_text(access: &Access, acl: &Acl) -> String {
    Array::text_of(acl.grants.iter().filter_map(|grant| {
        let mut item = match access
            .principals
            .get(&grant.grantee)
            .map(|it| (it.kind, quote_identifier(&it.name)))
        {
            None => "=".to_owned(),
            Some((PrincipalKind::User, name)) => format!("{name}="),
            Some((PrincipalKind::Group, name)) => format!("group {name}="),
            Some((PrincipalKind::Role, _)) => return None,
        };
        for (privilege, _, letter) in grant.privileges.each() {
            item.push(letter);
            item.extend(grant.grantable.meets(privilege).then_some('*'));
        }
        Some(format!(
            "{item}/{}",
            quote_identifier(access.name_of(grant.grantor)?)
        ))
    }))
}

pub fn principals(viewer: &Viewer) -> Vec<Values> {
    let principals = Vec::from_iter(viewer.rights.access.principals.values());
    let all = || principals.iter();
    let accounts = || all().map(|it| &it.account);
    let unless_empty = |items: Vec<String>| (!items.is_empty()).then(|| Array::text_of(items));
    let members = all().map(|of| {
        let members =
            all().filter(|it| of.kind != PrincipalKind::User && it.member_of.contains_key(&of.id));
        unless_empty(members.map(|it| it.id.0.to_string()).collect())
    });
    let settings = accounts().map(|it| {
        unless_empty(
            it.settings
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
        )
    });
    vec![
        integers("id", all().map(|it| it.id.0)),
        written("kind", all().map(|it| it.kind)),
        names("name", all().map(|it| &it.name)),
        booleans("is_superuser", accounts().map(|it| it.is_superuser)),
        booleans(
            "creates_databases",
            accounts().map(|it| it.creates_databases),
        ),
        booleans(
            "sees_all_activity",
            accounts().map(|it| it.sees_all_activity),
        ),
        timestamps("valid_until", accounts().map(|it| it.valid_until_micros)),
        integers("connection_limit", accounts().map(|it| it.connection_limit)),
        integers(
            "session_timeout",
            accounts().map(|it| it.session_timeout_seconds),
        ),
        remarks("settings", settings),
        remarks("members", members),
    ]
}

/// The id, the name and the kind of each.
fn identified(
    access: &Access,
    [id, name, kind]: [&'static str; 3],
    ids: impl Iterator<Item = PrincipalId> + Clone,
) -> [Values; 3] {
    let all = || ids.clone().map(|id| access.principals.get(&id));
    [
        integers(id, ids.clone().map(|id| id.0)),
        names(name, all().map(|it| it.map_or("public", |it| &it.name))),
        written(
            kind,
            all().map(|it| it.map_or("public".to_owned(), |it| it.kind.to_string())),
        ),
    ]
}

pub fn memberships(viewer: &Viewer) -> Vec<Values> {
    let access = &viewer.rights.access;
    let rows = Vec::from_iter(access.principals.values().flat_map(|it| {
        it.member_of
            .iter()
            .map(|(of, option)| (it.id, *of, *option))
    }));
    let mut columns = vec![booleans("admin_option", rows.iter().map(|row| row.2))];
    columns.extend(identified(
        access,
        ["member_id", "member_name", "member_kind"],
        rows.iter().map(|row| row.0),
    ));
    columns.extend(identified(
        access,
        ["id", "name", "kind"],
        rows.iter().map(|row| row.1),
    ));
    columns
}

/// A row for each privilege in each grant, with what `leading` makes of the ACLs' subjects.
fn each_privilege<'a, S: Copy>(
    access: &Access,
    acls: impl Iterator<Item = (S, &'a Acl)>,
    leading: impl FnOnce(&[S]) -> Vec<Values>,
) -> Vec<Values> {
    let grants =
        acls.flat_map(|(subject, acl)| acl.grants.iter().map(move |grant| (subject, grant)));
    let rows = grants.flat_map(|(subject, grant)| {
        grant
            .privileges
            .each()
            .map(move |it| (subject, (grant, it)))
    });
    let (subjects, rows): (Vec<S>, Vec<(&Grant, _)>) = rows.unzip();
    let mut columns = leading(&subjects);
    columns.extend(identified(
        access,
        ["grantee_id", "grantee_name", "grantee_kind"],
        rows.iter().map(|row| row.0.grantee),
    ));
    columns.extend([
        remarks(
            "grantor_name",
            rows.iter().map(|row| access.name_of(row.0.grantor)),
        ),
        names("privilege", rows.iter().map(|(_, privilege)| privilege.1)),
        booleans(
            "is_grantable",
            rows.iter()
                .map(|(grant, privilege)| grant.grantable.meets(privilege.0)),
        ),
    ]);
    columns
}

pub fn grants(viewer: &Viewer) -> Vec<Values> {
    let access = &viewer.rights.access;
    each_privilege(access, access.acls.iter(), |objects| {
        vec![integers("object_id", objects.iter().map(|object| **object))]
    })
}

fn futures(futures: &[&Future]) -> Vec<Values> {
    vec![
        integers("creator_id", futures.iter().map(|it| it.creator.0)),
        integers(
            "schema_id",
            futures.iter().map(|it| it.schema.map(|schema| schema.0)),
        ),
        written("class", futures.iter().map(|it| it.class)),
    ]
}

pub fn default_acls(viewer: &Viewer) -> Vec<Values> {
    let mut columns = futures(&Vec::from_iter(viewer.default_acls().map(|it| &it.0)));
    columns.push(written(
        "acl",
        viewer
            .default_acls()
            .map(|it| acl_text(&viewer.rights.access, &it.1)),
    ));
    columns
}

pub fn default_grants(viewer: &Viewer) -> Vec<Values> {
    each_privilege(
        &viewer.rights.access,
        viewer.default_acls().map(|(future, acl)| (future, acl)),
        futures,
    )
}
