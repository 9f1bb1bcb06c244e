//! COPY TO STDOUT, which is PostgreSQL's, and has its defaults.

use slipher_common::Result;
use slipher_common::lexicon::Lexicon;
use slipher_common::unload::StdoutLayout;
use sqlparser::ast::{Ident, Query};
use sqlparser::tokenizer::Token;

use super::options::{character, conflict, invalid, switch};
use super::parse_query;
use super::reader::Reader;
use crate::statement::{Statement, TableName};

#[derive(Default)]
struct OutOptions {
    is_csv: bool,
    has_header: bool,
    delimiter: Option<u8>,
    quote: Option<u8>,
    null_text: Option<String>,
}

/// With no `columns`, all.
pub(super) fn query_of(table: &TableName, columns: &[String]) -> Result<Box<Query>> {
    let quoted = |name: &String| Ident::with_quote('"', name).to_string();
    let columns = match columns {
        [] => "*".to_owned(),
        _ => Vec::from_iter(columns.iter().map(quoted)).join(", "),
    };
    let table = Vec::from_iter(table.parts().map(quoted)).join(".");
    parse_query(&format!("SELECT {columns} FROM {table}"), Lexicon::FOLDED)
}

pub(super) fn parse(reader: &mut Reader, query: Box<Query>) -> Result<Statement> {
    reader.expect("to")?;
    if !reader.eat("stdout") {
        return Err(reader
            .unsupported("COPY TO a file")
            .hint("Use UNLOAD, COPY TO STDOUT or psql's \\copy."));
    }
    let mut options = OutOptions::default();
    reader.eat("with");
    while !reader.at_statement_end() {
        match reader.peek() {
            Token::LParen => drop(reader.list(|reader| options.read_one(reader))?),
            _ => options.read_one(reader)?,
        }
    }
    Ok(Statement::CopyOut(query, options.layout()?))
}

impl OutOptions {
    fn read_one(&mut self, reader: &mut Reader) -> Result<()> {
        reader.eat("format");
        reader.eat("as");
        if reader.eat_token(Token::SingleQuotedString("csv".to_owned())) {
            self.is_csv = true;
            return Ok(());
        }
        let unsupported = [
            "binary",
            "encoding",
            "escape",
            "force",
            "force_quote",
            "json",
            "parquet",
        ];
        reader.refuse("COPY TO with ", &unsupported)?;
        let option = reader.expect_any(&["csv", "delimiter", "header", "null", "quote", "text"])?;
        reader.eat("as");
        match option {
            "delimiter" => self.delimiter = Some(character(reader, "DELIMITER")?),
            "header" => self.has_header = switch(reader),
            "null" => self.null_text = Some(reader.string()?),
            "quote" => self.quote = Some(character(reader, "QUOTE")?),
            format => self.is_csv = format == "csv",
        }
        Ok(())
    }

    fn layout(self) -> Result<StdoutLayout> {
        if self.quote.is_some() && !self.is_csv {
            return Err(conflict("QUOTE can be used only with CSV".to_owned()));
        }
        let (delimiter, null_text) = if self.is_csv {
            (b',', "")
        } else {
            (b'\t', "\\N")
        };
        let delimiter = self.delimiter.unwrap_or(delimiter);
        let null_text = self.null_text.unwrap_or_else(|| null_text.to_owned());
        let quote = self.is_csv.then(|| self.quote.unwrap_or(b'"'));
        // After a backslash, these would mean something else.
        let is_escape = matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9');
        if quote.map_or(is_escape, |quote| quote == delimiter) {
            return Err(invalid(format!(
                "the DELIMITER cannot be \"{}\"",
                char::from(delimiter)
            )));
        }
        if null_text
            .bytes()
            .any(|byte| [delimiter, b'\n', b'\r'].contains(&byte) || Some(byte) == quote)
        {
            return Err(invalid(
                "NULL cannot hold the delimiter, the quote or a line break".to_owned(),
            ));
        }
        Ok(StdoutLayout {
            delimiter,
            quote,
            null_text,
            has_header: self.has_header,
        })
    }
}
