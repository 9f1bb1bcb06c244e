//! Splits text into tokens, with identifiers folded and escapes decoded.
//!
//! Every token is placed on line 1, at the column of its character in the whole text. So any
//! span in a syntax tree is a position as the wire protocol counts them.

use std::ops::Range;

use slipher_common::checkpoint::checkpoint;
use slipher_common::lexicon::{Lexicon, quote_literal};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, TokenizerError};

use super::dialect::Redshift;
use super::long_values::Sifter;
use super::source::Offsets;
use crate::limits::MAX_IDENTIFIER_BYTES;

/// How much text is split at a time, unless one token is longer.
const WINDOW_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Tokens {
    pub list: Vec<TokenWithSpan>,
    /// The positions of the rows that the list [leaves out](super::long_values), in order.
    pub left_out: Vec<Range<u32>>,
}

/// `position` is that of the first character of `sql`.
pub(super) fn tokenize(
    dialect: &Redshift,
    sql: &str,
    position: u32,
    lexicon: Lexicon,
) -> Result<Tokens> {
    dialect.conforming_strings.set(lexicon.conforming_strings);
    let mut sifter = Sifter::default();
    split(dialect, sql, position, lexicon, |token| sifter.push(token))?;
    let mut tokens = match sifter.finish() {
        Some(tokens) => tokens,
        None => {
            let mut all = Tokens::default();
            split(dialect, sql, position, lexicon, |it| all.list.push(it))?;
            all
        }
    };
    let list = &mut tokens.list;
    super::table_names::join_sharps(list);
    super::table_names::join_as_of(list);
    super::words::enclose_excluded(list);
    super::words::unwrap_operators(list);
    super::words::put_top_first(list);
    super::partiql::join_unpivot_to_path(list);
    Ok(tokens)
}

/// Tokens take many times their text's memory, so `take` gets them as they come.
fn split(
    dialect: &Redshift,
    mut sql: &str,
    mut position: u32,
    lexicon: Lexicon,
    mut take: impl FnMut(TokenWithSpan),
) -> Result<()> {
    let mut window_bytes = WINDOW_BYTES;
    loop {
        let window = &sql[..sql.floor_char_boundary(window_bytes)];
        let (mut tokens, outcome) = split_window(dialect, window, position);
        let is_last = window.len() == sql.len();
        if is_last {
            outcome?;
        } else {
            // The last may be cut short. After a separator, text reads the same whatever came before.
            tokens.pop();
            while tokens.pop_if(|it| !is_separator(&it.token)).is_some() {}
        }
        let end = tokens.last().map(|last| last.span.end.column as u32);
        for mut token in tokens {
            let start = token.span.start.column as u32;
            normalize(&mut token.token, lexicon).map_err(|error| error.at(start))?;
            take(token);
        }
        match end {
            _ if is_last => return Ok(()),
            Some(end) => {
                sql = &sql[Offsets::new(sql, position).of(end)..];
                (position, window_bytes) = (end, WINDOW_BYTES);
            }
            None => window_bytes *= 2,
        }
    }
}

fn is_separator(token: &Token) -> bool {
    matches!(
        token,
        Token::Comma | Token::SemiColon | Token::Whitespace(_)
    )
}

/// The tokens up to the first error, if there is one.
fn split_window(dialect: &Redshift, sql: &str, position: u32) -> (Vec<TokenWithSpan>, Result<()>) {
    let newlines = sql.chars().zip(1..).filter(|&(ch, _)| ch == '\n');
    let before_line: Vec<u64> = [0].into_iter().chain(newlines.map(|(_, at)| at)).collect();
    let flatten = |at: Location| {
        let before = before_line.get((at.line as usize).saturating_sub(1));
        Location::new(
            1,
            u64::from(position) - 1 + before.unwrap_or(&0) + at.column,
        )
    };
    let mut tokens = Vec::new();
    let outcome = Tokenizer::new(dialect, sql)
        .with_unescape(false)
        .tokenize_with_location_into_buf_with_mapper(&mut tokens, |mut token| {
            checkpoint();
            token.span.start = flatten(token.span.start);
            token.span.end = flatten(token.span.end);
            token
        });
    let place = |error: TokenizerError| reword(&error).at(flatten(error.location).column as u32);
    (tokens, outcome.map_err(place))
}

fn reword(error: &TokenizerError) -> SqlError {
    let message = match error.message.starts_with("Expected close delimiter") {
        true => "unterminated quoted identifier".to_owned(),
        false if error.message.ends_with("comment") => "unterminated /* comment".to_owned(),
        false => error.message.to_lowercase(),
    };
    SqlError::new(SqlState::SyntaxError, message)
}

fn normalize(token: &mut Token, lexicon: Lexicon) -> Result<()> {
    match token {
        Token::Word(word) => {
            if word.quote_style.is_some() {
                word.value = word.value.replace("\"\"", "\"");
            }
            if word.value.is_empty() {
                let message = "zero-length delimited identifier";
                return Err(SqlError::new(SqlState::SyntaxError, message));
            }
            if word.quote_style.is_none() || !lexicon.case_sensitive {
                word.value.make_ascii_lowercase();
            }
            word.value
                .truncate(word.value.floor_char_boundary(MAX_IDENTIFIER_BYTES));
        }
        Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => {
            *token = Token::SingleQuotedString(match lexicon.conforming_strings {
                true => text.replace("''", "'"),
                false => unescape(std::mem::take(text))?,
            });
        }
        Token::EscapedStringLiteral(text) => {
            *token = Token::SingleQuotedString(std::mem::take(text))
        }
        Token::DollarQuotedString(text) => {
            *token = Token::SingleQuotedString(std::mem::take(&mut text.value));
        }
        _ => {}
    }
    Ok(())
}

fn unescape(raw: String) -> Result<String> {
    if !raw.contains(['\\', '\'']) {
        return Ok(raw);
    }
    let mut decoded = Vec::with_capacity(raw.len());
    let mut bytes = raw.bytes().peekable();
    while let Some(byte) = bytes.next() {
        decoded.push(match byte {
            b'\'' => bytes.next().unwrap_or(byte),
            b'\\' => match bytes.next().unwrap_or(byte) {
                b'b' => 0x08,
                b'f' => 0x0c,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                first @ b'0'..=b'7' => {
                    std::iter::from_fn(|| bytes.next_if(|next| matches!(next, b'0'..=b'7')))
                        .take(2)
                        .fold(first - b'0', |value, digit| value << 3 | (digit - b'0'))
                }
                other => other,
            },
            other => other,
        });
    }
    String::from_utf8(decoded).map_err(|_| {
        SqlError::new(
            SqlState::CharacterNotInRepertoire,
            "invalid byte sequence for encoding \"UTF8\"",
        )
    })
}

/// Text that [`tokenize`] turns back into this token.
pub(super) fn spelling(token: &Token) -> String {
    match token {
        Token::SingleQuotedString(text) => quote_literal(text),
        Token::Word(word) if word.quote_style.is_some() => {
            format!("\"{}\"", word.value.replace('"', "\"\""))
        }
        Token::Whitespace(_) => " ".to_owned(),
        other => other.to_string(),
    }
}
