//! Splits text into tokens, with identifiers folded and escapes decoded.
//!
//! Every token is placed on line 1, at the column of its character in the whole text. So any
//! span in a syntax tree is a position as the wire protocol counts them.

use slipher_common::lexicon::Lexicon;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::dialect::Redshift;
use crate::limits::MAX_IDENTIFIER_BYTES;
use slipher_common::lexicon::quote_literal;

pub(super) fn tokenize(
    dialect: &Redshift,
    sql: &str,
    lexicon: Lexicon,
) -> Result<Vec<TokenWithSpan>> {
    let newlines = sql.chars().zip(1..).filter(|&(ch, _)| ch == '\n');
    let before_line: Vec<u64> = [0].into_iter().chain(newlines.map(|(_, at)| at)).collect();
    let flatten = |at: Location| {
        let before = before_line.get((at.line as usize).saturating_sub(1));
        Location::new(1, before.unwrap_or(&0) + at.column)
    };

    dialect.conforming_strings.set(lexicon.conforming_strings);
    let mut tokens = Tokenizer::new(dialect, sql)
        .with_unescape(false)
        .tokenize_with_location()
        .map_err(|error| {
            let message = match error.message.starts_with("Expected close delimiter") {
                true => "unterminated quoted identifier".to_owned(),
                false if error.message.ends_with("comment") => "unterminated /* comment".to_owned(),
                false => error.message.to_lowercase(),
            };
            SqlError::new(SqlState::SyntaxError, message).at(flatten(error.location).column as u32)
        })?;
    for TokenWithSpan { token, span } in &mut tokens {
        (span.start, span.end) = (flatten(span.start), flatten(span.end));
        normalize(token, lexicon).map_err(|error| error.at(span.start.column as u32))?;
    }
    super::table_names::join_sharps(&mut tokens);
    super::table_names::join_as_of(&mut tokens);
    super::words::enclose_excluded(&mut tokens);
    super::words::unwrap_operators(&mut tokens);
    super::words::put_top_first(&mut tokens);
    super::partiql::join_unpivot_to_path(&mut tokens);
    Ok(tokens)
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
