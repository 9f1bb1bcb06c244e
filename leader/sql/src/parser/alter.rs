//! ALTER TABLE.

use slipher_common::{Result, SqlError, SqlState};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{columns, create, external};
use crate::statement::{Alteration, Append, ColumnRef, Ddl, DesignChange, DistStyle};

pub(super) fn parse(reader: &mut Reader) -> Result<Ddl> {
    let name = reader.table_name()?;
    if reader.eat("append from") {
        let source = reader.table_name()?;
        let option = reader.eat_any(&["ignoreextra", "filltarget"]);
        return Ok(Ddl::Append(Append {
            target: name,
            source,
            ignore_extra: option == Some("ignoreextra"),
            fill_target: option == Some("filltarget"),
        }));
    }
    if let Some(change) = external::change(reader)? {
        return Ok(Ddl::AlterExternal(name, change));
    }
    reader.refuse(
        "ALTER with ",
        &["set file format", "set", "row level security", "masking"],
    )?;
    let first = [
        "rename to",
        "rename",
        "owner to",
        "auto refresh",
        "add",
        "drop constraint",
        "drop",
        "alter",
    ];
    let alteration = match reader.expect_any(&first)? {
        "rename to" => Alteration::Rename(reader.identifier()?),
        "rename" => {
            let from = column_name(reader)?;
            reader.expect("to")?;
            Alteration::RenameColumn {
                from,
                to: reader.identifier()?,
            }
        }
        "owner to" => Alteration::Owner(reader.user()?),
        "auto refresh" => Alteration::AutoRefresh(reader.expect_any(&["yes", "no"])? == "yes"),
        "add" => add(reader)?,
        "drop constraint" => Alteration::DropKey {
            name: reader.identifier()?,
            cascade: reader.cascade(),
        },
        "drop" => Alteration::DropColumn {
            name: column_name(reader)?,
            cascade: reader.cascade(),
        },
        _ if sees_column_type(reader) => {
            let name = column_name(reader)?;
            reader.expect("type")?;
            Alteration::ColumnType(name, columns::column_type(reader)?)
        }
        _ => {
            let mut changes = vec![design_change(reader)?];
            while reader.eat_token(Token::Comma) {
                reader.expect("alter")?;
                let (position, change) = (reader.position(), design_change(reader)?);
                if changes.iter().any(|earlier| overlap(earlier, &change)) {
                    let message = "conflicting or redundant ALTER clauses";
                    return Err(SqlError::new(SqlState::SyntaxError, message).at(position));
                }
                changes.push(change);
            }
            return Ok(Ddl::Redesign(name, changes));
        }
    };
    Ok(Ddl::AlterTable(name, alteration))
}

fn column_name(reader: &mut Reader) -> Result<String> {
    reader.eat("column");
    reader.identifier()
}

fn add(reader: &mut Reader) -> Result<Alteration> {
    if let Some(key) = columns::key(reader)? {
        return Ok(Alteration::AddKey(key));
    }
    reader.eat("column");
    let position = reader.position();
    let item = columns::column(reader)?;
    if item.is_dist_key
        || item.is_sort_key
        || !item.keys.is_empty()
        || item.column.identity.is_some()
    {
        return Err(SqlError::unsupported("ADD COLUMN with a key or IDENTITY").at(position));
    }
    Ok(Alteration::AddColumn(item.column))
}

fn sees_column_type(reader: &Reader) -> bool {
    let after_name = if reader.sees("column") { 2 } else { 1 };
    !reader.sees("distkey") && reader.word_at(after_name) == Some("type")
}

fn overlap(a: &DesignChange, b: &DesignChange) -> bool {
    match (a, b) {
        (DesignChange::Encoding(a, _), DesignChange::Encoding(b, _)) => a == b,
        _ => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

/// ALTER has been read.
fn design_change(reader: &mut Reader) -> Result<DesignChange> {
    let first = [
        "diststyle key distkey",
        "distkey",
        "diststyle",
        "encode auto",
        "sortkey",
        "compound sortkey",
        "interleaved sortkey",
    ];
    Ok(match reader.eat_any(&first) {
        Some("diststyle key distkey" | "distkey") => {
            let is_enclosed = reader.eat_token(Token::LParen);
            let column = ColumnRef::Name(reader.identifier()?);
            if is_enclosed {
                reader.expect_token(Token::RParen)?;
            }
            DesignChange::Distribution(DistStyle::Key(column))
        }
        Some("diststyle") => {
            DesignChange::Distribution(match reader.expect_any(&["auto", "even", "all"])? {
                "even" => DistStyle::Even,
                "all" => DistStyle::All,
                _ => DistStyle::Auto,
            })
        }
        Some("encode auto") => DesignChange::EncodeAuto,
        Some(words) => DesignChange::SortKey(create::sort_key(reader, words)?),
        None => {
            let name = column_name(reader)?;
            reader.refuse("ALTER COLUMN with ", &["set", "drop"])?;
            reader.expect("encode")?;
            DesignChange::Encoding(name, columns::encoding(reader)?)
        }
    })
}
