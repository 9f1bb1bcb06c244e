//! The functions that look into the catalog or the sessions, such as FORMAT_TYPE.

mod objects;
mod privileges;

use std::sync::Arc;

use datafusion::common::ScalarValue;
use slipher_common::Result;
use slipher_common::access::ObjectClass;
use slipher_common::array::Array;
use slipher_common::encoding::ColumnEncoding;
use slipher_common::types::{MAX_VARCHAR_BYTES, SqlType};
use slipher_sql::{Args, LeaderFunction};

use super::Scope;
use crate::catalog::PrincipalId;
use crate::system::{self, ENCODINGS, format_type};
use crate::workload::signal_of;

const TEXT: SqlType = SqlType::Varchar(MAX_VARCHAR_BYTES);
const INTEGER: SqlType = SqlType::Integer;
const BOOLEAN: SqlType = SqlType::Boolean;
/// PostgreSQL's number for UTF-8, which is the only encoding.
const UTF8: i64 = 6;

type Body = fn(&Scope, &Args) -> Result<ScalarValue>;

/// The one that takes `count` arguments. It sees the catalog as `scope` does.
pub fn function(scope: &Scope, name: &str, count: usize) -> Option<LeaderFunction> {
    if let (Some(signal), 1) = (signal_of(name), count) {
        // In a view, it takes the right of both the owner and the reader.
        let (of_view, scope) = (Arc::clone(&scope.names.rights), of_session(scope)?);
        let stop = move |args: &Args| {
            let process_id = args.integer(0)?.try_into().unwrap_or(-1);
            let sessions = &scope.warehouse.workload.sessions;
            let control = sessions
                .control(process_id, &of_view)
                .and(sessions.control(process_id, &scope.names.rights))?;
            Ok(i32::from(control.map(signal).is_some()).into())
        };
        return Some(LeaderFunction::new(name, INTEGER, stop).volatile());
    }
    let (returns, body): (_, Body) = match (name, count) {
        ("regclassin", 1) => (INTEGER, |it, args| Ok(it.relation_oid(args, 0)?.into())),
        ("regnamespacein", 1) => (INTEGER, |it, args| Ok(it.schema_oid(args, 0)?.into())),
        ("regprocin" | "regprocedurein", 1) => {
            (INTEGER, |it, args| Ok(it.function_oid(args, 0)?.into()))
        }
        ("regtypein", 1) => (INTEGER, |_, args| Ok(objects::type_oid(args)?.into())),
        ("regclassout", 1) => (TEXT, |it, args| {
            or_number(it.relation_name(args.oid(0)?), args)
        }),
        ("regnamespaceout", 1) => (TEXT, |it, args| {
            or_number(it.schema_name(args.oid(0)?), args)
        }),
        ("regprocout" | "regprocedureout", 1) => (TEXT, |it, args| {
            or_number(it.function_name(args.oid(0)?), args)
        }),
        ("regtypeout", 1) => (TEXT, |_, args| Ok(format_type(args.oid(0)?, -1).into())),
        ("to_regclass", 1) => (INTEGER, |it, args| Ok(it.relation_oid(args, 0).ok().into())),
        ("to_regtype", 1) => (INTEGER, |_, args| Ok(objects::type_oid(args).ok().into())),

        ("format_type", 2) => {
            let body = |args: &Args| {
                Ok(format_type(
                    args.oid(0)?,
                    if args.is_null(1) {
                        -1
                    } else {
                        args.integer(1)?
                    },
                )
                .into())
            };
            return Some(LeaderFunction::new(name, TEXT, body).needing(1));
        }
        ("format_encoding", 1) => (TEXT, |_, args| Ok(encoding_name(args.oid(0)?).into())),
        ("pg_encoding_to_char", 1) => (TEXT, |_, args| {
            Ok(if args.integer(0)? == UTF8 { "UTF8" } else { "" }.into())
        }),
        ("pg_size_pretty", 1) => (TEXT, |_, args| Ok(pretty_size(args.integer(0)?).into())),
        // Expressions are stored as their text.
        ("pg_get_expr", 2 | 3) => (TEXT, |_, args| Ok(args.text(0).into())),
        // An IDENTITY column's sequence has no name.
        ("pg_get_serial_sequence", 2) => (TEXT, |it, args| {
            it.relation_oid(args, 0).map(|_| ScalarValue::Null)
        }),
        // There are no triggers, so no OID is one's.
        ("pg_get_triggerdef", 1 | 2) => (TEXT, |_, _| Ok(ScalarValue::Null)),
        ("pg_get_viewdef", 1 | 2) => (TEXT, objects::view_definition),
        ("pg_get_constraintdef", 1 | 2) => (TEXT, objects::key_definition),
        ("pg_get_indexdef", 1 | 3) => (TEXT, objects::index_definition),
        ("pg_get_function_arguments" | "pg_get_function_identity_arguments", 1) => {
            (TEXT, |it, args| {
                it.function_types(args, |it| &it.parameters)
            })
        }
        ("pg_get_function_result", 1) => (TEXT, |it, args| {
            it.function_types(args, |it| std::slice::from_ref(&it.returns))
        }),
        ("obj_description" | "shobj_description", 1 | 2) => (TEXT, objects::comment),
        ("col_description", 2) => (TEXT, objects::column_comment),
        ("pg_table_is_visible", 1) => (BOOLEAN, objects::is_relation_visible),
        ("pg_function_is_visible", 1) => (BOOLEAN, objects::is_function_visible),
        // Every type is in `pg_catalog`.
        ("pg_type_is_visible", 1) => (BOOLEAN, |_, _| Ok(true.into())),
        ("pg_relation_size" | "pg_table_size" | "pg_total_relation_size", 1) => {
            (SqlType::BigInt, objects::relation_bytes)
        }
        ("pg_database_size", 1) => (SqlType::BigInt, objects::database_bytes),

        ("current_user_id", 0) => (INTEGER, |it, _| Ok(it.user.id.0.into())),
        ("current_schemas", 1) => (TEXT, current_schemas),
        ("pg_get_userbyid", 1) => (TEXT, |it, args| {
            let name = it.names.rights.access.name_of(PrincipalId(args.oid(0)?));
            Ok(name
                .map_or_else(|| format!("unknown (UID={})", args.text(0)), str::to_owned)
                .into())
        }),
        ("has_database_privilege", 2 | 3) => (BOOLEAN, |it, args| {
            privileges::has(it, args, ObjectClass::Database, 2)
        }),
        ("has_schema_privilege", 2 | 3) => (BOOLEAN, |it, args| {
            privileges::has(it, args, ObjectClass::Schema, 2)
        }),
        ("has_function_privilege", 2 | 3) => (BOOLEAN, |it, args| {
            privileges::has(it, args, ObjectClass::Function, 2)
        }),
        // Privileges are granted on whole tables.
        ("has_table_privilege" | "has_any_column_privilege", 2 | 3) => (BOOLEAN, |it, args| {
            privileges::has(it, args, ObjectClass::Relation, 2)
        }),
        ("has_column_privilege", 3 | 4) => (BOOLEAN, |it, args| {
            privileges::has(it, args, ObjectClass::Relation, 3)
        }),
        ("pg_has_role", 2 | 3) => (BOOLEAN, privileges::has_role),
        ("user_is_member_of" | "role_is_member_of", 2) => (BOOLEAN, privileges::is_member),
        _ => return None,
    };
    let scope = of_session(scope)?;
    Some(LeaderFunction::new(name, returns, move |args| {
        body(&scope, args)
    }))
}

/// With the rights of the session's user, even inside another's view.
fn of_session(scope: &Scope) -> Option<Scope> {
    let mut scope = scope.clone();
    scope.names.rights = Arc::new(scope.names.rights.of_another(scope.user.id).ok()?);
    scope.names.touched_table = Arc::default();
    Some(scope)
}

fn or_number(name: Option<String>, args: &Args) -> Result<ScalarValue> {
    Ok(match args.oid(0)? {
        0 => "-".to_owned(),
        oid => name.unwrap_or_else(|| oid.to_string()),
    }
    .into())
}

fn encoding_name(code: u32) -> Option<&'static str> {
    let (_, encoding) = ENCODINGS.into_iter().find(|known| known.0 == code)?;
    Some(ColumnEncoding::catalog_name(encoding))
}

/// As PostgreSQL rounds it.
fn pretty_size(bytes: i64) -> String {
    let units = (0..).zip(["bytes", "kB", "MB", "GB", "TB"]);
    let mut sizes =
        units.map(|(power, unit)| ((bytes as f64 / 1024_f64.powi(power)).round(), unit));
    let (count, unit) = sizes
        .find(|(count, _)| count.abs() < 10_240.0)
        .unwrap_or(((bytes >> 50) as f64, "PB"));
    format!("{count} {unit}")
}

fn current_schemas(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let names = &scope.names;
    let named = names
        .search_path
        .iter()
        .filter(|&name| system::is_schema(name) || names.path().any(|it| it.name == *name));
    let mut schemas = Vec::from_iter(named.map(String::as_str));
    if args.flag(0)? {
        let temporary = names
            .temporary
            .get()
            .and_then(|id| names.snapshot.schemas.get(id));
        let catalog = Some(system::SCHEMA).filter(|name| !schemas.contains(name));
        schemas.splice(
            ..0,
            temporary.map(|it| &*it.name).into_iter().chain(catalog),
        );
    }
    Ok(Array::text_of(schemas).into())
}
