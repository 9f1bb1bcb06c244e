//! The steps that the grammars of our own statements are written in.

use std::ops::Range;

use slipher_common::lexicon::Lexicon;
use slipher_common::text::parse::excerpt;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{Expr, Query, VisitMut};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::Redshift;
use super::source::{Offsets, Source};
use super::tokens::Tokens;
use super::{depth, keywords, split_as_of, tokens};
use crate::limits::{MAX_NESTING, MAX_STATEMENT_BYTES, too_complex};
use crate::statement::TableName;

/// Words that name nothing unless quoted, because a statement would then read two ways.
const RESERVED: &str = "all and as case cast check constraint create default distinct else end \
    false foreign from group having in into like limit not null on or order primary references \
    select table then true union unique using values when where with";

pub(super) struct Reader<'a> {
    parser: Parser<'a>,
    source: &'a Source,
    offsets: Offsets<'a>,
    left_out: Vec<Range<u32>>,
    /// The position just past the text.
    end: u32,
    /// Whether errors must not quote the statement, which may hold credentials.
    pub(super) confidential: bool,
    pub(super) lexicon: Lexicon,
}

impl<'a> Reader<'a> {
    pub(super) fn new(dialect: &'a Redshift, source: &'a Source, lexicon: Lexicon) -> Result<Self> {
        let sql = source.untrimmed();
        if sql.len() > MAX_STATEMENT_BYTES {
            let message = format!("statement is longer than {} MB", MAX_STATEMENT_BYTES >> 20);
            return Err(SqlError::new(SqlState::ProgramLimitExceeded, message));
        }
        let Tokens {
            list: tokens,
            left_out,
        } = tokens::tokenize(dialect, sql, source.position, lexicon)?;
        depth::check_tokens(&tokens)?;
        dialect.allow_work_for(tokens.len());
        let end = source.position + sql.chars().count() as u32;
        let parser = Parser::new(dialect)
            .with_recursion_limit(MAX_NESTING)
            .with_tokens_with_locations(tokens);
        Ok(Self {
            parser,
            source,
            offsets: source.offsets(),
            left_out,
            end,
            confidential: false,
            lexicon,
        })
    }

    pub(super) fn peek(&self) -> &Token {
        &self.parser.peek_token_ref().token
    }

    /// The token that was read last.
    pub(super) fn previous(&self) -> &Token {
        let read = (0..self.parser.index())
            .rev()
            .map(|index| &self.parser.token_at(index).token);
        let mut read = read.filter(|token| !matches!(token, Token::Whitespace(_)));
        read.next().unwrap_or(&Token::EOF)
    }

    /// The tokens from here to the statement's end, without whitespace.
    pub(super) fn rest_of_statement(&self) -> impl Iterator<Item = &TokenWithSpan> {
        (self.parser.index()..)
            .map(|index| self.parser.token_at(index))
            .take_while(|token| !matches!(token.token, Token::SemiColon | Token::EOF))
            .filter(|token| !matches!(token.token, Token::Whitespace(_)))
    }

    /// Skips what another reader of the same text has read.
    pub(super) fn catch_up_with(&mut self, other: &Self) {
        while self.position() < other.position() {
            self.advance();
        }
    }

    /// The text that was left out between the next token and the one after it.
    pub(super) fn left_out_after_next(&mut self) -> Vec<Source> {
        let after = match self.parser.peek_nth_token_ref(1) {
            last if last.token == Token::EOF => self.end,
            token => token.span.start.column as u32,
        };
        let [first, end] =
            [self.position(), after].map(|at| self.left_out.partition_point(|it| it.start < at));
        let part = |it: &Range<u32>| {
            self.source
                .part(it.clone(), &mut self.offsets, self.lexicon)
        };
        self.left_out[first..end].iter().map(part).collect()
    }

    /// The `n`th token from here, if it is an unquoted word.
    pub(super) fn word_at(&self, n: usize) -> Option<&str> {
        match &self.parser.peek_nth_token_ref(n).token {
            Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
            _ => None,
        }
    }

    pub(super) fn at_statement_end(&self) -> bool {
        matches!(self.peek(), Token::SemiColon | Token::EOF)
    }

    pub(super) fn advance(&mut self) {
        self.parser.advance_token();
    }

    /// Whether these blank-separated words come next.
    pub(super) fn sees(&self, words: &str) -> bool {
        words
            .split(' ')
            .enumerate()
            .all(|(n, word)| self.word_at(n) == Some(word))
    }

    /// Consumes these blank-separated words if all of them come next.
    pub(super) fn eat(&mut self, words: &str) -> bool {
        let found = self.sees(words);
        if found {
            words.split(' ').for_each(|_| self.advance());
        }
        found
    }

    pub(super) fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    pub(super) fn expect(&mut self, words: &str) -> Result<()> {
        words.split(' ').try_for_each(|word| match self.eat(word) {
            true => Ok(()),
            false => Err(self.unexpected()),
        })
    }

    pub(super) fn expect_any(&mut self, choices: &[&'static str]) -> Result<&'static str> {
        self.eat_any(choices).ok_or_else(|| self.unexpected())
    }

    /// Fails with 0A000 if one of `choices` comes next, naming it after `prefix`.
    pub(super) fn refuse(&self, prefix: &str, choices: &[&str]) -> Result<()> {
        match choices.iter().find(|words| self.sees(words)) {
            None => Ok(()),
            Some(words) => Err(self.unsupported(&format!("{prefix}{}", words.to_uppercase()))),
        }
    }

    pub(super) fn eat_token(&mut self, token: Token) -> bool {
        self.parser.consume_token(&token)
    }

    pub(super) fn expect_token(&mut self, token: Token) -> Result<()> {
        self.with(|parser| parser.expect_token(&token)).map(drop)
    }

    pub(super) fn identifier(&mut self) -> Result<String> {
        let reserved = |word| RESERVED.split(' ').any(|reserved| reserved == word);
        match self.peek() {
            Token::Word(word)
                if !self.word_at(0).is_some_and(reserved)
                    && split_as_of(&word.value).1.is_none() =>
            {
                let name = word.value.clone();
                self.advance();
                Ok(name)
            }
            _ => Err(self.unexpected()),
        }
    }

    /// As in Redshift, one in quotes keeps its capitals whatever the settings.
    pub(super) fn user(&mut self) -> Result<String> {
        let (span, is_quoted) = (self.parser.peek_token_ref().span, self.word_at(0).is_none());
        let name = self.separated(Token::Colon, Self::identifier)?.join(":");
        let [start, end] = [span.start, span.end].map(|at| self.offsets.of(at.column as u32));
        let written = self
            .source
            .untrimmed()
            .get(start + 1..end.saturating_sub(1))
            .filter(|_| is_quoted);
        let written = written
            .map(|inner| inner.replace("\"\"", "\""))
            .filter(|it| it.eq_ignore_ascii_case(&name));
        Ok(written.unwrap_or(name))
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let Token::SingleQuotedString(text) = self.peek().clone() else {
            return Err(self.unexpected());
        };
        self.advance();
        Ok(text)
    }

    pub(super) fn separated<T>(
        &mut self,
        separator: Token,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in parentheses.
    pub(super) fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(Token::LParen)?;
        let items = self.separated(Token::Comma, item)?;
        self.expect_token(Token::RParen)?;
        Ok(items)
    }

    /// A list of names in parentheses, or nothing.
    pub(super) fn optional_names(&mut self) -> Result<Vec<String>> {
        match self.peek() {
            Token::LParen => self.list(Self::identifier),
            _ => Ok(Vec::new()),
        }
    }

    /// Whether a query comes next, in any number of parentheses.
    pub(super) fn sees_query(&self) -> bool {
        let tokens = (self.parser.index()..).map(|index| &self.parser.token_at(index).token);
        let mut tokens =
            tokens.filter(|token| !matches!(token, Token::LParen | Token::Whitespace(_)));
        matches!(tokens.next(), Some(Token::Word(word))
            if word.quote_style.is_none() && matches!(&*word.value, "select" | "with" | "values"))
    }

    pub(super) fn table_name(&mut self) -> Result<TableName> {
        self.dotted_name(Self::identifier)
    }

    /// A table's name, and the timestamp of the AS OF that may follow it.
    pub(super) fn table_version(&mut self) -> Result<(TableName, Option<String>)> {
        let mut as_of = None;
        let name = self.dotted_name(|reader| {
            if let Token::Word(word) = reader.peek().clone()
                && let (name, Some(time)) = split_as_of(&word.value)
            {
                as_of = Some(time.to_owned());
                reader.advance();
                return Ok(name.to_owned());
            }
            reader.identifier()
        })?;
        Ok((name, as_of))
    }

    fn dotted_name(&mut self, part: impl FnMut(&mut Self) -> Result<String>) -> Result<TableName> {
        let position = self.position();
        let parts = self.separated(Token::Period, part)?;
        name_of_parts(parts).map_err(|error| error.at(position))
    }

    /// The name of a table, and then that of its column.
    pub(super) fn column_name(&mut self) -> Result<(TableName, String)> {
        let position = self.position();
        let mut parts = self.separated(Token::Period, Self::identifier)?;
        match parts.pop() {
            Some(column) if !parts.is_empty() => Ok((
                name_of_parts(parts).map_err(|error| error.at(position))?,
                column,
            )),
            _ => Err(
                SqlError::new(SqlState::SyntaxError, "column name must be qualified").at(position),
            ),
        }
    }

    /// An integer, with or without a sign.
    pub(super) fn integer<T: std::str::FromStr>(&mut self) -> Result<T> {
        let negative = !self.eat_token(Token::Plus) && self.eat_token(Token::Minus);
        let value = match self.peek() {
            Token::Number(digits, _) if negative => format!("-{digits}").parse().ok(),
            Token::Number(digits, _) => digits.parse().ok(),
            _ => None,
        };
        let value = value.ok_or_else(|| self.unexpected())?;
        self.advance();
        Ok(value)
    }

    /// Whether CASCADE comes next, rather than RESTRICT or neither.
    pub(super) fn cascade(&mut self) -> bool {
        self.eat_any(&["cascade", "restrict"]) == Some("cascade")
    }

    /// Has `sqlparser` read a syntax tree, and bounds its depth.
    pub(super) fn tree<T: VisitMut>(
        &mut self,
        step: impl FnOnce(&mut Parser<'a>) -> Result<T, ParserError>,
    ) -> Result<T> {
        let mut tree = self.with(step)?;
        depth::check_tree(&mut tree)?;
        Ok(tree)
    }

    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        self.tree(Parser::parse_query)
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.tree(Parser::parse_expr)
    }

    /// Reads a query, and returns it as it was written.
    pub(super) fn query_text(&mut self) -> Result<String> {
        let start = self.position();
        self.query()?;
        Ok(self.text_since(start))
    }

    /// What has been read since that position, as it was written.
    pub(super) fn text_since(&self, start: u32) -> String {
        let written = (self.source).part(
            start..self.position(),
            &mut self.source.offsets(),
            self.lexicon,
        );
        written.untrimmed().trim_end().to_owned()
    }

    /// Reads an expression, and returns text that reads as the same one.
    pub(super) fn expression_text(&mut self) -> Result<String> {
        let start = self.parser.index();
        self.expression()?;
        let read = (start..self.parser.index()).map(|index| &self.parser.token_at(index).token);
        Ok(read
            .map(tokens::spelling)
            .collect::<String>()
            .trim()
            .to_owned())
    }

    /// Runs one of `sqlparser`'s steps.
    pub(super) fn with<T>(
        &mut self,
        step: impl FnOnce(&mut Parser<'a>) -> Result<T, ParserError>,
    ) -> Result<T> {
        step(&mut self.parser).map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_complex(),
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                // The place is only to be had from the end of the message.
                let column = text
                    .rsplit_once("Column: ")
                    .and_then(|(_, at)| at.parse().ok());
                let at_end = text.ends_with("EOF").then_some(self.end);
                self.syntax_error(column.or(at_end).unwrap_or_else(|| self.position()))
            }
        })
    }

    pub(super) fn position(&self) -> u32 {
        match self.parser.peek_token_ref() {
            next if next.token == Token::EOF => self.end,
            next => next.span.start.column as u32,
        }
    }

    pub(super) fn unsupported(&self, feature: &str) -> SqlError {
        SqlError::unsupported(feature).at(self.position())
    }

    /// A syntax error at the next token.
    pub(super) fn unexpected(&self) -> SqlError {
        self.syntax_error(self.position())
    }

    fn syntax_error(&self, position: u32) -> SqlError {
        let tokens = (0..).map(|index| self.parser.token_at(index));
        let tokens: Vec<_> = tokens
            .take_while(|token| token.token != Token::EOF)
            .filter(|token| !matches!(token.token, Token::Whitespace(_)))
            .collect();
        let at = tokens.partition_point(|token| token.span.start.column < position.into());
        let found = tokens.get(at);
        let nearby = tokens.iter().take(at + 1).rev().map(|token| &token.token);
        let hint = match tokens[at..] {
            _ if self.confidential => None,
            [word, next, ..] if keywords::lacks_by(&word.token, &next.token) => Some(format!(
                "Did you mean {} BY?",
                word.token.to_string().to_uppercase()
            )),
            _ => keywords::hint(nearby),
        };
        let message = match found.map(|found| &found.token) {
            None => "syntax error at end of input".to_owned(),
            Some(_) if self.confidential => "syntax error".to_owned(),
            Some(Token::SingleQuotedString(_)) => "syntax error at or near a string".to_owned(),
            Some(token) => {
                format!(
                    "syntax error at or near \"{}\"",
                    excerpt(token.to_string().as_bytes())
                )
            }
        };
        SqlError {
            hint,
            ..SqlError::new(SqlState::SyntaxError, message).at(position)
        }
    }
}

fn name_of_parts(mut parts: Vec<String>) -> Result<TableName> {
    let name = TableName {
        table: parts.pop().unwrap_or_default(),
        schema: parts.pop(),
        database: parts.pop(),
    };
    if !parts.is_empty() {
        let message = "improper qualified name (too many dotted names)";
        return Err(SqlError::new(SqlState::SyntaxError, message));
    }
    Ok(name)
}
