//! Draws rows as psql's aligned table, a page at a time.
//!
//! Only one page is held. Columns never narrow, and the heading is repeated when one widens.

use std::iter::repeat_n;

use tokio_postgres::types::Type;
use unicode_width::UnicodeWidthStr;

use super::report::harmless;

const PAGE_ROWS: usize = 1000;
const NUMBERS: [Type; 7] = [
    Type::INT2,
    Type::INT4,
    Type::INT8,
    Type::NUMERIC,
    Type::FLOAT4,
    Type::FLOAT8,
    Type::OID,
];

pub fn is_number(type_oid: u32) -> bool {
    NUMBERS.iter().any(|number| number.oid() == type_oid)
}

#[derive(Clone, Copy)]
enum Align {
    Left,
    Center,
    Right,
}

pub struct Table {
    names: Vec<String>,
    aligns: Vec<Align>,
    widths: Vec<usize>,
    needs_heading: bool,
    page: Vec<Vec<String>>,
    rows: u64,
}

impl Table {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>, type_oids: &[u32]) -> Self {
        let names: Vec<_> = names.into_iter().map(harmless).collect();
        let align = |column| match type_oids.get(column) {
            Some(&oid) if is_number(oid) => Align::Right,
            _ => Align::Left,
        };
        Self {
            aligns: (0..names.len()).map(align).collect(),
            widths: names.iter().map(|name| width(name)).collect(),
            names,
            needs_heading: true,
            page: Vec::new(),
            rows: 0,
        }
    }

    /// Adds a row, in which NULL shows as nothing. Returns a page when one is full.
    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Option<&'a str>>) -> Option<String> {
        let cells: Vec<_> = cells
            .into_iter()
            .map(|cell| harmless(cell.unwrap_or("")))
            .collect();
        for (cell, widest) in cells.iter().map(|cell| width(cell)).zip(&mut self.widths) {
            self.needs_heading |= cell > *widest;
            *widest = cell.max(*widest);
        }
        self.page.push(cells);
        self.rows += 1;
        (self.page.len() == PAGE_ROWS).then(|| self.draw_page())
    }

    /// The last page, and the count of rows.
    pub fn finish(mut self) -> String {
        let noun = if self.rows == 1 { "row" } else { "rows" };
        format!("{}({} {noun})\n\n", self.draw_page(), self.rows)
    }

    fn draw_page(&mut self) -> String {
        let mut out = String::new();
        if std::mem::take(&mut self.needs_heading) {
            self.draw_row(
                &self.names,
                &vec![Align::Center; self.names.len()],
                &mut out,
            );
            let rules: Vec<_> = self
                .widths
                .iter()
                .map(|width| "-".repeat(width + 2))
                .collect();
            out += &rules.join("+");
            out.push('\n');
        }
        for cells in std::mem::take(&mut self.page) {
            self.draw_row(&cells, &self.aligns, &mut out);
        }
        out
    }

    /// A cell that goes on in the next line ends in `+`.
    fn draw_row(&self, cells: &[String], aligns: &[Align], out: &mut String) {
        let mut cells: Vec<_> = cells
            .iter()
            .map(|cell| cell.split('\n').peekable())
            .collect();
        let count = cells.len();
        while cells.iter_mut().any(|lines| lines.peek().is_some()) {
            let columns = cells.iter_mut().zip(aligns).zip(&self.widths).enumerate();
            for (column, ((lines, align), width)) in columns {
                let line = lines.next();
                let text = line.unwrap_or("");
                let continues = lines.peek().is_some();
                let room = width.saturating_sub(text.width());
                let indent = match align {
                    Align::Left => 0,
                    Align::Center => room / 2,
                    Align::Right => line.map_or(0, |_| room),
                };
                *out += if column == 0 { " " } else { "| " };
                out.extend(repeat_n(' ', indent));
                *out += text;
                if continues || column + 1 < count || matches!(align, Align::Center) {
                    out.extend(repeat_n(' ', room - indent));
                    out.push(if continues { '+' } else { ' ' });
                }
            }
            out.push('\n');
        }
    }
}

pub fn width(cell: &str) -> usize {
    cell.split('\n')
        .map(UnicodeWidthStr::width)
        .max()
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_drawn_as_psql_draws_them() {
        let mut table = Table::new(["n", "name"], &[23, 1043]);
        table.push([Some("100"), Some("日本語")]);
        table.push([Some("7"), Some("two\nlines")]);
        table.push([None, Some("x")]);
        let expected = [
            "  n  |  name  ",
            "-----+--------",
            " 100 | 日本語",
            "   7 | two   +",
            "     | lines",
            "     | x",
            "(3 rows)\n\n",
        ];
        assert_eq!(table.finish(), expected.join("\n"));
    }

    #[test]
    fn a_later_page_has_a_heading_only_if_it_is_wider() {
        let mut table = Table::new(["n"], &[23]);
        let cells = ["1", "2", "30"]
            .into_iter()
            .flat_map(|cell| repeat_n(cell, PAGE_ROWS));
        let pages = cells.filter_map(|cell| table.push([Some(cell)]));
        let headings: Vec<_> = pages.map(|page| page.starts_with(" n ")).collect();
        assert_eq!(headings, [true, false, true]);
        assert_eq!(table.finish(), "(3000 rows)\n\n");
    }
}
