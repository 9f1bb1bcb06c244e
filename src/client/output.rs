//! The ways in which rows are written: as a table, as records, as CSV or as JSON.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write as _};

use clap::ValueEnum;
use serde_json::{Number, Value};
use tokio_postgres::types::Type;

use super::connection::print;
use super::report::harmless;
use super::table::{Table, is_number, width};

/// How much is gathered before it is written.
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Aligned,
    Csv,
    Json,
}

#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub format: Format,
    /// Only aligned output can be.
    pub is_expanded: bool,
}

impl Layout {
    /// Writes a line that is no row. CSV and JSON are left with nothing else in them.
    pub fn remark(self, text: &str) -> io::Result<()> {
        match self.format {
            Format::Aligned => print(&(harmless(text) + "\n")),
            Format::Csv | Format::Json => writeln!(io::stderr(), "{}", harmless(text)),
        }
    }
}

/// Writes one result to standard output.
pub struct Printer {
    layout: Layout,
    names: Vec<String>,
    type_oids: Vec<u32>,
    table: Table,
    rows: u64,
    pending: String,
}

impl Printer {
    pub fn new(layout: Layout, names: &[&str], type_oids: &[u32]) -> io::Result<Self> {
        Ok(Self {
            layout,
            names: names.iter().map(|&name| name.to_owned()).collect(),
            type_oids: type_oids.to_vec(),
            table: Table::new(names.iter().copied(), type_oids),
            rows: 0,
            pending: match layout.format {
                Format::Csv => csv_line(names.iter().copied())?,
                Format::Aligned | Format::Json => String::new(),
            },
        })
    }

    pub fn push(&mut self, cells: &[Option<&str>]) -> io::Result<()> {
        self.rows += 1;
        let text = match self.layout.format {
            Format::Aligned if self.layout.is_expanded => self.record(cells),
            Format::Aligned => {
                return self
                    .table
                    .push(cells.iter().copied())
                    .map_or(Ok(()), |page| print(&page));
            }
            // The library would quote it, and so make it an empty string.
            Format::Csv if cells == [None] => "\n".to_owned(),
            // Bare, it would end a COPY's input.
            Format::Csv if cells == [Some("\\.")] => "\"\\.\"\n".to_owned(),
            Format::Csv => csv_line(cells.iter().map(|cell| cell.unwrap_or("")))?,
            Format::Json => self.json_line(cells),
        };
        self.pending += &text;
        if self.pending.len() >= BUFFER_BYTES {
            flush(&std::mem::take(&mut self.pending))?;
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        match self.layout.format {
            Format::Aligned if !self.layout.is_expanded => print(&self.table.finish()),
            Format::Aligned if self.rows == 0 => print("(0 rows)\n\n"),
            Format::Aligned => flush(&(self.pending + "\n")),
            Format::Csv | Format::Json => flush(&self.pending),
        }
    }

    fn record(&self, cells: &[Option<&str>]) -> String {
        let names = Vec::from_iter(self.names.iter().map(|name| harmless(name)));
        let values = Vec::from_iter(cells.iter().map(|cell| harmless(cell.unwrap_or(""))));
        let [left, right] =
            [&names, &values].map(|texts| texts.iter().map(|it| width(it)).max().unwrap_or(0));
        let mut out = format!(
            "{:-<1$}\n",
            format!("-[ RECORD {} ]", self.rows),
            left + 3 + right.min(100)
        );
        for (name, value) in names.iter().zip(&values) {
            let value = value.replace('\n', &format!("\n{:left$} | ", ""));
            let _ = writeln!(out, "{name}{:1$} | {value}", "", left - width(name));
        }
        out
    }

    /// Written by hand, as columns keep their order and may share a name, and numbers their digits.
    fn json_line(&self, cells: &[Option<&str>]) -> String {
        let members =
            self.names
                .iter()
                .zip(&self.type_oids)
                .zip(cells)
                .map(|((name, &oid), cell)| {
                    let value = match *cell {
                        None => "null".to_owned(),
                        Some(text) if oid == Type::BOOL.oid() => (text == "t").to_string(),
                        Some(text) if is_number(oid) && text.parse::<Number>().is_ok() => {
                            text.to_owned()
                        }
                        Some(text) => Value::from(text).to_string(),
                    };
                    format!("{}:{value}", Value::from(&**name))
                });
        format!("{{{}}}\n", Vec::from_iter(members).join(","))
    }
}

fn csv_line<'a>(cells: impl Iterator<Item = &'a str>) -> io::Result<String> {
    // Its buffer is made anew for each row.
    let mut writer = csv::WriterBuilder::new()
        .buffer_capacity(256)
        .from_writer(Vec::new());
    writer.write_record(cells)?;
    String::from_utf8(writer.into_inner().map_err(|it| it.into_error())?).map_err(io::Error::other)
}

/// A pipe or a file gets the text exactly.
fn flush(text: &str) -> io::Result<()> {
    match io::stdout().is_terminal() {
        true => print(&harmless(text)),
        false => print(text),
    }
}
