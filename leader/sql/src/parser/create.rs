//! CREATE, and SELECT INTO. Names of columns are looked up later, as LIKE or a query may bring them.

use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{Query, SelectInto, SetExpr};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{columns, ddl, external, function};
use crate::limits::{MAX_COLUMNS, too_many_columns};
use crate::resolve::names::name_of;
use crate::statement::{
    ColumnRef, CreateTable, CreateTableAs, CreateView, Ddl, DistStyle, Like, NewTable, SortKey,
    Statement, ViewQuery,
};

/// CREATE has been read.
pub(super) fn parse(reader: &mut Reader) -> Result<Statement> {
    if reader.eat("external") {
        return Ok(Statement::Ddl(Box::new(external::create(reader)?)));
    }
    let or_replace = reader.eat("or replace");
    ddl::refuse_other_objects(reader, "CREATE ")?;
    let temporary = reader
        .eat_any(&["temp", "temporary", "local temp", "local temporary"])
        .is_some();
    let objects: &[_] = match (or_replace, temporary) {
        (true, true) => &["view"],
        (true, false) => &["view", "function"],
        (false, true) => &["view", "table"],
        (false, false) => &[
            "view",
            "function",
            "table",
            "materialized view",
            "schema",
            "database",
        ],
    };
    let ddl = match reader.expect_any(objects)? {
        "table" => return table(reader, temporary),
        "view" => Ddl::CreateView(view(reader, or_replace, temporary)?),
        "materialized view" => materialized_view(reader)?,
        "function" => Ddl::CreateFunction(function::create(reader, or_replace)?),
        "schema" => ddl::create_schema(reader)?,
        _ => ddl::create_database(reader)?,
    };
    Ok(Statement::Ddl(Box::new(ddl)))
}

pub(super) fn query_or_select_into(mut query: Box<Query>) -> Statement {
    fn take_into(body: &mut SetExpr) -> Option<SelectInto> {
        match body {
            SetExpr::Select(select) => select.into.take(),
            SetExpr::Query(query) => take_into(&mut query.body),
            SetExpr::SetOperation { left, .. } => take_into(left),
            _ => None,
        }
    }
    match take_into(&mut query.body) {
        None => Statement::Query(query),
        Some(into) => Statement::CreateTableAs(CreateTableAs {
            table: NewTable::named(name_of(&into.name), into.temporary),
            column_names: Vec::new(),
            query,
        }),
    }
}

fn new_table(reader: &mut Reader, temporary: bool) -> Result<NewTable> {
    Ok(NewTable {
        if_not_exists: reader.eat("if not exists"),
        ..NewTable::named(reader.table_name()?, temporary)
    })
}

fn table(reader: &mut Reader, temporary: bool) -> Result<Statement> {
    let mut table = new_table(reader, temporary)?;
    if reader.eat("clone") {
        let (source, as_of) = reader.table_version()?;
        return Ok(Statement::Ddl(Box::new(Ddl::CloneTable {
            table,
            source,
            as_of,
        })));
    }
    let first_item = reader
        .rest_of_statement()
        .map(|token| &token.token)
        .take(3)
        .collect::<Vec<_>>();
    if matches!(first_item[..], [Token::LParen, _, next] if !matches!(next, Token::Comma | Token::RParen))
    {
        return table_of_columns(reader, table)
            .map(|create| Statement::Ddl(Box::new(Ddl::CreateTable(create))));
    }
    let column_names = reader.optional_names()?;
    Attributes::default().finish(reader, &mut table)?;
    reader.expect("as")?;
    Ok(Statement::CreateTableAs(CreateTableAs {
        table,
        column_names,
        query: reader.query()?,
    }))
}

fn table_of_columns(reader: &mut Reader, table: NewTable) -> Result<CreateTable> {
    let mut create = CreateTable {
        table,
        columns: Vec::new(),
        likes: Vec::new(),
        keys: Vec::new(),
    };
    let mut attributes = Attributes::default();
    reader.list(|reader| item(reader, &mut create, &mut attributes))?;
    attributes.finish(reader, &mut create.table)?;
    Ok(create)
}

fn item(reader: &mut Reader, create: &mut CreateTable, attributes: &mut Attributes) -> Result<()> {
    if reader.eat("like") {
        create.likes.push(Like {
            after: create.columns.len(),
            parent: reader.table_name()?,
            with_defaults: reader.eat_any(&["including defaults", "excluding defaults"])
                == Some("including defaults"),
        });
        return reader.refuse("this form of LIKE with ", &["including", "excluding"]);
    }
    if let Some(key) = columns::key(reader)? {
        create.keys.push(key);
        return Ok(());
    }
    if create.columns.len() == MAX_COLUMNS {
        return Err(too_many_columns("tables"));
    }
    let item = columns::column(reader)?;
    let itself = || ColumnRef::Name(item.column.name.clone());
    if item.is_dist_key {
        once(&mut attributes.dist_key, itself(), "DISTKEY")?;
    }
    if item.is_sort_key {
        once(
            &mut attributes.sort_key,
            SortKey::Compound(vec![itself()]),
            "SORTKEY",
        )?;
    }
    create.keys.extend(item.keys);
    create.columns.push(item.column);
    Ok(())
}

fn view(reader: &mut Reader, or_replace: bool, temporary: bool) -> Result<CreateView> {
    let name = reader.table_name()?;
    let column_names = reader.optional_names()?;
    Ok(CreateView {
        name,
        or_replace,
        temporary,
        query: view_query(reader, column_names)?,
        late_binding: reader.eat("with no schema binding"),
    })
}

fn materialized_view(reader: &mut Reader) -> Result<Ddl> {
    let mut table = new_table(reader, false)?;
    let column_names = reader.optional_names()?;
    Attributes::default().finish(reader, &mut table)?;
    let auto_refresh = reader.eat("auto refresh") && reader.expect_any(&["yes", "no"])? == "yes";
    let query = view_query(reader, column_names)?;
    Ok(Ddl::CreateMaterializedView {
        table,
        query,
        auto_refresh,
    })
}

fn view_query(reader: &mut Reader, column_names: Vec<String>) -> Result<ViewQuery> {
    reader.expect("as")?;
    Ok(ViewQuery {
        column_names,
        text: reader.query_text()?,
        lexicon: reader.lexicon,
    })
}

#[derive(Default)]
struct Attributes {
    dist_style: Option<&'static str>,
    dist_key: Option<ColumnRef>,
    sort_key: Option<SortKey>,
}

const ATTRIBUTES: &[&str] = &[
    "diststyle",
    "distkey",
    "sortkey",
    "compound sortkey",
    "interleaved sortkey",
    "encode auto",
    "backup",
];

impl Attributes {
    /// Reads those that come next, and gives `table` all of them.
    fn finish(mut self, reader: &mut Reader, table: &mut NewTable) -> Result<()> {
        while let Some(words) = reader.eat_any(ATTRIBUTES) {
            match words {
                "diststyle" => once(
                    &mut self.dist_style,
                    reader.expect_any(&["auto", "even", "key", "all"])?,
                    "DISTSTYLE",
                )?,
                "distkey" => {
                    let mut columns = reader.list(column_ref)?.into_iter();
                    columns.try_for_each(|column| once(&mut self.dist_key, column, "DISTKEY"))?;
                }
                _ if words.ends_with("sortkey") => {
                    once(&mut self.sort_key, sort_key(reader, words)?, "SORTKEY")?
                }
                "backup" => once(
                    &mut table.backup,
                    reader.expect_any(&["yes", "no"])? == "yes",
                    "BACKUP",
                )?,
                // ENCODE AUTO holds of every column that names no encoding.
                _ => {}
            }
        }
        table.sort_key = self.sort_key;
        table.dist_style = match (self.dist_style, self.dist_key) {
            (None | Some("key"), Some(column)) => Some(DistStyle::Key(column)),
            (Some("key"), None) => return Err(invalid("DISTSTYLE KEY needs a DISTKEY")),
            (Some(style), Some(_)) => {
                let style = style.to_uppercase();
                return Err(invalid(format!(
                    "DISTKEY cannot be used with DISTSTYLE {style}"
                )));
            }
            (Some("even"), None) => Some(DistStyle::Even),
            (Some("all"), None) => Some(DistStyle::All),
            (Some(_), None) => Some(DistStyle::Auto),
            (None, None) => None,
        };
        Ok(())
    }
}

/// What follows `words`, the last of which is SORTKEY.
pub(super) fn sort_key(reader: &mut Reader, words: &str) -> Result<SortKey> {
    Ok(match words {
        "interleaved sortkey" => SortKey::Interleaved(reader.list(column_ref)?),
        "sortkey" if reader.eat("auto") => SortKey::Auto,
        "sortkey" if reader.eat("none") => SortKey::Compound(Vec::new()),
        _ => SortKey::Compound(reader.list(column_ref)?),
    })
}

fn column_ref(reader: &mut Reader) -> Result<ColumnRef> {
    match reader.peek() {
        Token::Number(..) => reader.integer().map(ColumnRef::Ordinal),
        _ => reader.identifier().map(ColumnRef::Name),
    }
}

fn once<T>(slot: &mut Option<T>, value: T, what: &str) -> Result<()> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => Err(invalid(format!("a table can have only one {what}"))),
    }
}

fn invalid(message: impl Into<String>) -> SqlError {
    SqlError::new(SqlState::InvalidTableDefinition, message)
}
