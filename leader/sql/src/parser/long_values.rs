//! Keeps the rows of a long INSERT .. VALUES as text, and parses them a piece at a time.
//!
//! Tokens and syntax trees take more than a hundred times the memory of such rows' text. So all
//! but the last rows are left out as the statement is split into tokens.

use slipher_common::Result;
use sqlparser::ast::Expr;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::Redshift;
use super::reader::Reader;
use super::source::Source;
use super::tokens::Tokens;
use super::words::{is, is_among, is_blank};

const PIECE_TOKENS: usize = 1000;

#[derive(Clone, Debug)]
pub struct LongValues {
    pieces: Vec<Source>,
    last: Vec<Vec<Expr>>,
}

impl LongValues {
    /// Returns `None`, having read nothing, unless such rows come next.
    pub(super) fn parse(reader: &mut Reader) -> Result<Option<Self>> {
        let pieces = reader.left_out_after_next();
        if pieces.is_empty() {
            return Ok(None);
        }
        // No statement of a script runs if any has a syntax error.
        pieces.iter().try_for_each(|it| rows_in(it).map(drop))?;
        reader.expect("values")?;
        let last = rows(reader)?;
        Ok(Some(Self { pieces, last }))
    }

    pub(crate) fn width(&self) -> usize {
        self.last.first().map_or(0, Vec::len)
    }

    /// Shows `visit` all the rows, in order.
    pub(crate) fn each_piece(
        &self,
        mut visit: impl FnMut(&[Vec<Expr>]) -> Result<()>,
    ) -> Result<()> {
        for piece in &self.pieces {
            visit(&rows_in(piece)?).map_err(|error| piece.locate(error))?;
        }
        visit(&self.last)
    }
}

fn rows_in(piece: &Source) -> Result<Vec<Vec<Expr>>> {
    let dialect = Redshift::default();
    let mut reader = Reader::new(&dialect, piece, piece.lexicon)?;
    let rows = rows(&mut reader)?;
    reader.expect_token(Token::EOF).map(|()| rows)
}

fn rows(reader: &mut Reader) -> Result<Vec<Vec<Expr>>> {
    reader.separated(Token::Comma, |reader| reader.list(Reader::expression))
}

/// Collects a script's tokens, but for those of such rows.
#[derive(Default)]
pub(super) struct Sifter {
    tokens: Tokens,
    place: Place,
    parentheses: isize,
    /// Whether rows were left out that turned out to be only a part of their query.
    was_misled: bool,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    StatementStart,
    InPrepare,
    /// A word here is INTO, or a part of the table's name.
    BeforeName,
    AfterName,
    Rows {
        first_token: usize,
        is_long: bool,
    },
    Elsewhere,
}

impl Sifter {
    pub(super) fn push(&mut self, token: TokenWithSpan) {
        match token.token {
            Token::Whitespace(_) => {}
            Token::SemiColon => (self.place, self.parentheses) = (Place::StatementStart, 0),
            Token::LParen => self.parentheses += 1,
            Token::RParen => self.parentheses -= 1,
            _ if self.parentheses != 0 => {}
            Token::Comma if self.leaves_out_before(&token) => return,
            _ => self.place = self.place_after(&token),
        }
        self.tokens.list.push(token);
    }

    /// `None` if every token is needed after all.
    pub(super) fn finish(self) -> Option<Tokens> {
        (!self.was_misled).then_some(self.tokens)
    }

    fn place_after(&mut self, token: &TokenWithSpan) -> Place {
        use Keyword::{
            ANALYZE, AS, EXCEPT, EXPLAIN, FETCH, FOR, INSERT, INTERSECT, INTO, LIMIT, MINUS,
            OFFSET, ORDER, PREPARE, UNION, VALUES, VERBOSE,
        };
        match (self.place, &token.token) {
            (Place::StatementStart, word) if is_among(word, &[EXPLAIN, ANALYZE, VERBOSE]) => {
                self.place
            }
            (Place::StatementStart, _) if is(token, PREPARE) => Place::InPrepare,
            (Place::InPrepare, _) if is(token, AS) => Place::StatementStart,
            (Place::InPrepare, _) => Place::InPrepare,
            (Place::StatementStart, _) if is(token, INSERT) => Place::BeforeName,
            (Place::BeforeName, _) if is(token, INTO) => Place::BeforeName,
            (Place::BeforeName, Token::Word(_)) => Place::AfterName,
            (Place::BeforeName | Place::AfterName, Token::Period | Token::Sharp) => {
                Place::BeforeName
            }
            (Place::AfterName, _) if is(token, VALUES) => Place::Rows {
                first_token: self.tokens.list.len() + 1,
                is_long: false,
            },
            (rows @ Place::Rows { .. }, Token::Comma) => rows,
            (Place::Rows { is_long: true, .. }, next) => {
                let clauses = [
                    ORDER, LIMIT, OFFSET, FETCH, FOR, UNION, EXCEPT, INTERSECT, MINUS,
                ];
                self.was_misled |= is_among(next, &clauses);
                Place::Elsewhere
            }
            _ => Place::Elsewhere,
        }
    }

    fn leaves_out_before(&mut self, comma: &TokenWithSpan) -> bool {
        let Tokens { list, left_out } = &mut self.tokens;
        let Place::Rows {
            first_token,
            ref mut is_long,
        } = self.place
        else {
            return false;
        };
        let rows = &list[first_token..];
        let ends_row =
            || (rows.iter().rfind(|it| !is_blank(it))).is_some_and(|it| it.token == Token::RParen);
        if rows.len() < PIECE_TOKENS || !ends_row() {
            return false;
        }
        left_out.push(rows[0].span.start.column as u32..comma.span.start.column as u32);
        list.truncate(first_token);
        *is_long = true;
        true
    }
}
