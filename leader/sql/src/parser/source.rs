//! Points an error at the text that it is about.
//!
//! Plans keep no positions, and equal expressions must stay equal wherever they were written.
//! But a message names its subject, so that is looked for among the statement's tokens. If any
//! of several places could be the one at fault, the error gets none.

use std::ops::Range;
use std::str::CharIndices;
use std::sync::Arc;

use slipher_common::lexicon::Lexicon;
use slipher_common::{SqlError, SqlState};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::Redshift;
use super::tokens;

/// Where a statement was written.
#[derive(Clone, Debug)]
pub struct Source {
    /// All that the client sent with it.
    pub(super) text: Arc<str>,
    pub(super) bytes: Range<usize>,
    /// That of the first of those bytes.
    pub(super) position: u32,
    pub(super) lexicon: Lexicon,
}

impl Source {
    pub(super) fn whole(sql: &str, lexicon: Lexicon) -> Self {
        Self {
            text: sql.into(),
            bytes: 0..sql.len(),
            position: 1,
            lexicon,
        }
    }

    /// `offsets` must be those of this source.
    pub(super) fn part(
        &self,
        positions: Range<u32>,
        offsets: &mut Offsets,
        lexicon: Lexicon,
    ) -> Self {
        let [start, end] =
            [positions.start, positions.end].map(|at| self.bytes.start + offsets.of(at));
        Self {
            text: Arc::clone(&self.text),
            bytes: start..end,
            position: positions.start,
            lexicon,
        }
    }

    pub(super) fn untrimmed(&self) -> &str {
        &self.text[self.bytes.clone()]
    }

    pub(super) fn offsets(&self) -> Offsets<'_> {
        Offsets::new(self.untrimmed(), self.position)
    }

    fn tokens(&self) -> Vec<TokenWithSpan> {
        let tokens = tokens::tokenize(
            &Redshift::default(),
            self.untrimmed(),
            self.position,
            self.lexicon,
        );
        tokens.unwrap_or_default().list
    }

    /// The statement, with the comments before it.
    pub fn text(&self) -> &str {
        self.untrimmed().trim()
    }

    /// Without its comments, and with `'***'` for each string that follows PASSWORD.
    pub fn text_without_passwords(&self) -> String {
        let (mut offsets, mut kept, mut is_secret) = (self.offsets(), String::new(), false);
        for token in self.tokens() {
            let bytes = offsets.of(position(&token))..offsets.of(token.span.end.column as u32);
            kept += match &token.token {
                Token::Whitespace(_) => " ",
                Token::Word(word) => {
                    is_secret = word.value.eq_ignore_ascii_case("password");
                    &self.untrimmed()[bytes]
                }
                _ if is_secret => "'***'",
                _ => &self.untrimmed()[bytes],
            };
        }
        kept.trim().to_owned()
    }

    /// Gives an error from this statement a position, if it has none and one can be found.
    pub fn locate(&self, error: SqlError) -> SqlError {
        let about_text = matches!(
            &error.state.code()[..2],
            "0A" | "22" | "26" | "3D" | "3F" | "42"
        );
        if error.position.is_some() || !about_text {
            return error;
        }
        let mut tokens = self.tokens();
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        SqlError {
            position: Tokens(&tokens)
                .subject(&error)
                .map(|at| position(&tokens[at])),
            ..error
        }
    }
}

/// Turns positions, which count characters from 1, into byte offsets. They must not decrease.
pub(super) struct Offsets<'a> {
    rest: CharIndices<'a>,
    position: u32,
}

impl<'a> Offsets<'a> {
    /// `position` is that of the first character.
    pub(super) fn new(text: &'a str, position: u32) -> Self {
        let rest = text.char_indices();
        Self { rest, position }
    }

    pub(super) fn of(&mut self, position: u32) -> usize {
        while self.position < position && self.rest.next().is_some() {
            self.position += 1;
        }
        self.rest.offset()
    }
}

fn position(token: &TokenWithSpan) -> u32 {
    token.span.start.column as u32
}

struct Tokens<'a>(&'a [TokenWithSpan]);

impl Tokens<'_> {
    fn subject(&self, error: &SqlError) -> Option<usize> {
        let message = error.message.as_str();
        let quoted = message.split('"').nth(1);
        if let Some(operation) = message.strip_prefix("operator does not exist: ") {
            return self.operator(operation);
        }
        if error.state.code().starts_with("22") {
            let (_, value) = message.rsplit_once('"')?.0.split_once('"')?;
            let is_value =
                |at| matches!(self.token(at), Token::SingleQuotedString(text) if text == value);
            return only(self.find(is_value));
        }
        match (error.state, quoted) {
            (SqlState::UndefinedParameter, _) => {
                let name = message.rsplit(' ').next()?;
                self.find(|at| matches!(self.token(at), Token::Placeholder(text) if text == name))
                    .next()
            }
            (SqlState::CannotCoerce, _) => {
                only(self.find(|at| {
                    self.token(at) == &Token::DoubleColon || self.word(at) == Some("cast")
                }))
            }
            (SqlState::UndefinedTable, Some(name)) if message.starts_with("relation") => {
                self.table(name)
            }
            (
                SqlState::UndefinedTable
                | SqlState::InvalidSchemaName
                | SqlState::InvalidCatalogName,
                Some(name),
            ) => self
                .names(name)
                .find(|&at| self.token(at + 1) == &Token::Period),
            (SqlState::DuplicateAlias | SqlState::DuplicateColumn, Some(name)) => self
                .names(name)
                .filter(|&at| self.token(at + 1) != &Token::Period)
                .last(),
            (SqlState::GroupingError, Some(name)) => {
                let mut places = self.names(name).peekable();
                match places.peek() {
                    Some(_) => only(places),
                    None => only(self.names(name.rsplit('.').next()?)),
                }
            }
            (_, Some(name)) => self
                .names(name)
                .next()
                .or_else(|| self.names(name.rsplit('.').next()?).next()),
            (_, None) => self.function(message).or_else(|| self.keyword(message)),
        }
    }

    fn token(&self, at: usize) -> &Token {
        self.0.get(at).map_or(&Token::EOF, |token| &token.token)
    }

    fn word(&self, at: usize) -> Option<&str> {
        match self.token(at) {
            Token::Word(word) => Some(&word.value),
            _ => None,
        }
    }

    fn find(&self, test: impl Fn(usize) -> bool) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(move |&at| test(at))
    }

    /// Where a name, which may have several parts, begins.
    fn names(&self, name: &str) -> impl Iterator<Item = usize> {
        self.find(move |at| {
            let mut parts = name.split('.').zip((at..).step_by(2));
            parts.all(|(part, at)| self.word(at) == Some(part))
        })
    }

    fn table(&self, name: &str) -> Option<usize> {
        let follows_keyword = |&at: &usize| {
            matches!(
                self.word(at.wrapping_sub(1)),
                Some("from" | "join" | "into" | "table" | "update" | "using")
            )
        };
        self.names(name)
            .find(follows_keyword)
            .or_else(|| self.names(name).last())
    }

    fn operator(&self, operation: &str) -> Option<usize> {
        let symbol = operation
            .split(' ')
            .find(|part| !part.starts_with(|ch: char| ch.is_ascii_lowercase()))?;
        only(self.find(|at| match self.word(at) {
            Some(word) => word.eq_ignore_ascii_case(symbol) || (word, symbol) == ("in", "="),
            None => self.token(at).to_string() == symbol,
        }))
    }

    /// The call of the function that a message names after the word "function".
    fn function(&self, message: &str) -> Option<usize> {
        let name = message
            .split_once("function ")?
            .1
            .split(['(', ' '])
            .next()?;
        let length = 2 * name.split('.').count() - 1;
        let mut calls = self
            .names(name)
            .filter(|&at| self.token(at + length) == &Token::LParen);
        match crate::typing::is_builtin(name) {
            true => only(calls),
            false => calls.next(),
        }
    }

    /// The first keyword in a message, where those are in capitals.
    fn keyword(&self, message: &str) -> Option<usize> {
        let mut words = message.split(|ch: char| !ch.is_ascii_alphabetic() && ch != '_');
        let keyword = words.find(|word| word.len() > 1 && !word.contains(char::is_lowercase))?;
        only(self.names(&keyword.to_lowercase()))
    }
}

fn only(mut places: impl Iterator<Item = usize>) -> Option<usize> {
    places.next().filter(|_| places.next().is_none())
}
