//! Functions of a string as words: their case, their sound, and their spelling in SQL.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Int32Type;
use slipher_common::lexicon::{quote_identifier, quote_literal};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};

use super::Param::Text;
use super::{Builtin, Call};

#[rustfmt::skip]
pub const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["ascii_lower"], &[Text], |call| recase(call, str::make_ascii_lowercase, |c| c.to_ascii_lowercase())).helper(),
    Builtin::new(&["difference"], &[Text, Text], difference).returns(SqlType::Integer),
    Builtin::new(&["initcap"], &[Text], initcap),
    Builtin::new(&["like_escape"], &[Text, Text], like_escape).helper(),
    Builtin::new(&["lower"], &[Text], |call| recase(call, str::make_ascii_lowercase, lower)),
    Builtin::new(&["quote_ident"], &[Text], |call| each(call, quote_identifier)),
    Builtin::new(&["quote_literal"], &[Text], |call| each(call, quote_literal)),
    Builtin::new(&["soundex"], &[Text], |call| each(call, soundex)),
    Builtin::new(&["upper"], &[Text], |call| recase(call, str::make_ascii_uppercase, upper)),
];

/// DataFusion knows no other escape character in LIKE.
pub fn with_backslash_escapes(pattern: &str, escape: char) -> Result<String> {
    let mut rewritten = String::with_capacity(pattern.len());
    let mut chars = pattern.chars();
    while let Some(mut ch) = chars.next() {
        let escaped = ch == escape;
        if escaped {
            ch = chars.next().ok_or_else(|| {
                SqlError::new(
                    SqlState::InvalidEscapeSequence,
                    "LIKE pattern must not end with escape character",
                )
            })?;
        }
        if ch == '\\' || (escaped && matches!(ch, '%' | '_')) {
            rewritten.push('\\');
        }
        rewritten.push(ch);
    }
    Ok(rewritten)
}

fn like_escape(call: &Call) -> Result<ArrayRef> {
    let (patterns, escapes) = (call.texts(0), call.texts(1));
    call.strings(|row| {
        with_backslash_escapes(patterns(row), escapes(row).chars().next().unwrap_or('\\'))
    })
}

fn each(call: &Call, op: fn(&str) -> String) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.strings(|row| Ok(op(texts(row))))
}

// A letter changes case only to one letter of no more bytes, so a result fits its argument's type.

fn upper(c: char) -> char {
    let mut capitals = c.to_uppercase();
    match (capitals.next(), capitals.next()) {
        (Some(capital), None) if capital.len_utf8() <= c.len_utf8() => capital,
        _ => c,
    }
}

fn lower(c: char) -> char {
    let small = c.to_lowercase().next();
    small
        .filter(|small| small.len_utf8() <= c.len_utf8())
        .unwrap_or(c)
}

fn recase(call: &Call, ascii: impl Fn(&mut str), any: fn(char) -> char) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.written(|row, out| {
        let text = texts(row);
        if text.is_ascii() {
            out.push_str(text);
            ascii(out);
        } else {
            out.extend(text.chars().map(any));
        }
        Ok(())
    })
}

fn initcap(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.written(|row, out| {
        let mut in_word = false;
        for c in texts(row).chars() {
            out.push(if in_word { lower(c) } else { upper(c) });
            in_word = c.is_alphanumeric();
        }
        Ok(())
    })
}

/// The American Soundex code of a string's English letters, or nothing if it has none.
fn soundex(text: &str) -> String {
    /// For A to Z. A vowel, `0`, parts two consonants of one code; H and W, `-`, do not.
    const CODES: &[u8; 26] = b"0123012-02245501262301-202";
    let code = |letter: u8| CODES[usize::from(letter - b'A')];
    let letters = text.bytes().filter(u8::is_ascii_alphabetic);
    let mut letters = letters.map(|letter| letter.to_ascii_uppercase());
    let Some(initial) = letters.next() else {
        return String::new();
    };
    let mut last = code(initial);
    let digits = (letters.map(code))
        .filter(|&digit| digit != b'-' && std::mem::replace(&mut last, digit) != digit)
        .filter(|&digit| digit != b'0');
    let padded = [initial].into_iter().chain(digits).chain(*b"000");
    padded.take(4).map(char::from).collect()
}

/// In how many places two Soundex codes agree.
fn difference(call: &Call) -> Result<ArrayRef> {
    let (lefts, rights) = (call.texts(0), call.texts(1));
    Ok(Arc::new(call.primitives::<Int32Type>(|row| {
        let (left, right) = (soundex(lefts(row)), soundex(rights(row)));
        let agreeing = left.bytes().zip(right.bytes()).filter(|(a, b)| a == b);
        Ok(if left.is_empty() && right.is_empty() {
            1
        } else {
            agreeing.count() as i32
        })
    })?))
}
