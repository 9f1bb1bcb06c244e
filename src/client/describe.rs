//! `\d` and its kin, as queries of the catalog.

use anyhow::ensure;
use slipher_common::lexicon::{quote_identifier, quote_literal};

use super::connection::{Connection, explain};
use super::output::Printer;
use super::report::harmless;

const RELATIONS: &str =
    "FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace";
const KIND: &str = "CASE c.relkind WHEN 'r' THEN 'table' WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' \
    ELSE 'external table' END";
const SYSTEM_SCHEMAS: &str = "('pg_catalog', 'pg_internal', 'information_schema')";
const TOO_MANY_PARTS: &str = "the pattern has too many dotted names";

/// Returns whether `command`, such as `dt`, is one of these.
pub async fn describe(
    connection: &Connection,
    command: &str,
    pattern: Option<&str>,
) -> anyhow::Result<bool> {
    let (schema, name) = parts_of(pattern.unwrap_or("*"))?;
    ensure!(
        schema.is_none() || !matches!(command, "dn" | "du" | "l"),
        TOO_MANY_PARTS
    );
    let named = |column: &str| format!("{column} ~ {name}");
    let in_schema = |is_visible: &str| match (&schema, pattern) {
        (Some(schema), _) => format!("n.nspname ~ {schema}"),
        (None, Some(_)) => is_visible.to_owned(),
        (None, None) => format!("{is_visible} AND n.nspname NOT IN {SYSTEM_SCHEMAS}"),
    };
    let relations = |kinds: &str| {
        let is_wanted = in_schema("pg_catalog.pg_table_is_visible(c.oid)");
        format!(
            "{RELATIONS} WHERE c.relkind IN ({kinds}) AND {} AND {is_wanted} ORDER BY 1, 2",
            named("c.relname")
        )
    };
    let comment = match command.ends_with('+') {
        true => ", pg_catalog.obj_description(c.oid, 'pg_class') AS description",
        false => "",
    };
    let listing = |kinds| {
        format!(
            "SELECT n.nspname AS schema, c.relname AS name, {KIND} AS type, pg_catalog.pg_get_userbyid(c.relowner) AS owner{comment} {}",
            relations(kinds)
        )
    };
    let all = "'r', 'v', 'm', 'f'";
    let sql = match command {
        "d" | "d+" if pattern.is_some() => {
            let sql = format!("SELECT n.nspname, c.relname, c.oid {}", relations(all));
            let found = connection.rows(&sql).await?;
            ensure!(
                !found.is_empty(),
                "no relation matches {}",
                harmless(pattern.unwrap_or_default())
            );
            // A broken view does not hide the relations after it.
            let mut outcome = Ok(true);
            for row in &found {
                let described =
                    describe_relation(connection, &row[0], &row[1], &row[2], command == "d+").await;
                outcome = outcome.and(described.map(|()| true));
            }
            return outcome;
        }
        "d" | "d+" => listing(all),
        "dt" | "dt+" => listing("'r'"),
        "dv" | "dv+" => listing("'v'"),
        "dm" | "dm+" => listing("'m'"),
        "dp" | "z" => format!(
            "SELECT n.nspname AS schema, c.relname AS name, c.relacl AS privileges {}",
            relations(all)
        ),
        "df" => format!(
            "SELECT n.nspname AS schema, p.proname AS name, pg_catalog.pg_get_function_arguments(p.oid) AS arguments, \
             pg_catalog.pg_get_function_result(p.oid) AS result \
             FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace WHERE {} AND {} ORDER BY 1, 2",
            named("p.proname"),
            in_schema("pg_catalog.pg_function_is_visible(p.oid)"),
        ),
        "dn" => format!(
            "SELECT n.nspname AS name, pg_catalog.pg_get_userbyid(n.nspowner) AS owner \
             FROM pg_catalog.pg_namespace n WHERE {} AND n.nspname NOT IN {SYSTEM_SCHEMAS} ORDER BY 1",
            named("n.nspname")
        ),
        "du" => format!(
            "SELECT usename AS name, usesuper AS superuser, usecreatedb AS creates_databases, valuntil AS valid_until \
             FROM pg_catalog.pg_user WHERE {} ORDER BY 1",
            named("usename")
        ),
        "l" => format!(
            "SELECT datname AS name, pg_catalog.pg_get_userbyid(datdba) AS owner FROM pg_catalog.pg_database WHERE {} ORDER BY 1",
            named("datname")
        ),
        _ => return Ok(false),
    };
    connection.run_and_print(&sql, false).await.map(|()| true)
}

async fn describe_relation(
    connection: &Connection,
    schema: &str,
    name: &str,
    oid: &str,
    shows_ddl: bool,
) -> anyhow::Result<()> {
    let (oid, full_name) = (
        oid.parse::<u32>()?,
        format!("{}.{}", quote_identifier(schema), quote_identifier(name)),
    );
    connection.layout.remark(&full_name)?;
    let columns = format!(
        r#"SELECT a.attname AS "column", pg_catalog.format_type(a.atttypid, a.atttypmod) AS type,
            pg_catalog.format_encoding(a.attencodingtype) AS encoding,
            CASE WHEN a.attnotnull THEN 'not null' END AS nullable, d.adsrc AS "default",
            CASE WHEN a.attisdistkey THEN 'yes' END AS distkey, NULLIF(ABS(a.attsortkeyord), 0) AS sortkey
        FROM pg_catalog.pg_attribute a LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
        WHERE a.attrelid = {oid} AND a.attnum > 0 ORDER BY a.attnum"#
    );
    if connection.rows(&columns).await?.is_empty() {
        // The catalog has no columns for a system table or a late-binding view.
        let all = format!("SELECT * FROM {full_name}");
        let statement = connection.client().prepare(&all).await;
        let statement = statement.map_err(|error| explain(error, ""))?;
        let mut printer = Printer::new(connection.layout, &["column", "type"], &[0, 0])?;
        for column in statement.columns() {
            printer.push(&[Some(column.name()), Some(column.type_().name())])?;
        }
        printer.finish()?;
    } else {
        connection.run_and_print(&columns, false).await?;
    }
    let rest = match shows_ddl && !SYSTEM_SCHEMAS.contains(&quote_literal(schema)) {
        true => format!("SHOW TABLE {full_name}"),
        false => format!(
            "SELECT pg_catalog.pg_get_constraintdef(oid) FROM pg_catalog.pg_constraint WHERE conrelid = {oid} ORDER BY oid"
        ),
    };
    for row in connection.rows(&rest).await? {
        connection.layout.remark(&row[0])?;
    }
    Ok(())
}

/// psql's pattern, as literals that hold regular expressions: for the schema, if any, and for the name.
fn parts_of(pattern: &str) -> anyhow::Result<(Option<String>, String)> {
    let (mut schema, mut name, mut is_quoted) = (None, String::new(), false);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, is_quoted) {
            ('"', true) if chars.next_if_eq(&'"').is_some() => name.push('"'),
            ('"', _) => is_quoted = !is_quoted,
            ('.', false) => ensure!(
                schema.replace(std::mem::take(&mut name)).is_none(),
                TOO_MANY_PARTS
            ),
            ('*', false) => name += ".*",
            ('?', false) => name.push('.'),
            _ if r"\.*?+^$|()[]{}".contains(c) => name.extend(['\\', c]),
            (_, false) => name.push(c.to_ascii_lowercase()),
            (_, true) => name.push(c),
        }
    }
    // With the prefix, backslashes mean the same under any setting.
    let literal = |regex: String| format!("E{}", quote_literal(&format!("^{regex}$")));
    Ok((schema.map(literal), literal(name)))
}
