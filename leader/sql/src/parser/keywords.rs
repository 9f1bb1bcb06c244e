//! Finds the misspelt or misplaced keyword behind a syntax error.

use slipher_common::error::near_miss;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::words::is_among;

/// The words that give a statement its shape. Short ones are too near to too many names.
const KEYWORDS: &str = "select from where group order having qualify limit offset distinct join \
    inner outer left right full cross using union intersect except between like case when then \
    else over partition with insert into values update delete create table function returns \
    language replace drop exists copy explain analyze prepare execute deallocate begin commit \
    rollback merge matched truncate alter rename column schema database view show reset default null primary unique references distkey sortkey diststyle encode \
    vacuum interleaved compound desc and by";

/// Whether a token begins a clause. `sqlparser` would take it for a column, and fail further on.
pub(super) fn cannot_be_operand(token: &Token) -> bool {
    use Keyword::{AND, ELSE, FROM, GROUP, HAVING, OR, ORDER, THEN, UNION, WHERE};
    is_among(
        token,
        &[
            AND, ELSE, FROM, GROUP, HAVING, OR, ORDER, THEN, UNION, WHERE,
        ],
    )
}

/// Whether `token` is right as far as it goes, and it is the BY after it that is missing.
pub(super) fn lacks_by(token: &Token, next: &Token) -> bool {
    is_among(token, &[Keyword::GROUP, Keyword::ORDER]) && !is_among(next, &[Keyword::BY])
}

/// `nearby` is the token at fault and then those before it, since a misspelt keyword is often
/// read as an alias, and the error shows only after it.
pub(super) fn hint<'a>(nearby: impl Iterator<Item = &'a Token>) -> Option<String> {
    let words = nearby.take(3).map_while(|token| match token {
        Token::Word(word) if word.quote_style.is_none() => Some(Some(word)),
        Token::Comma | Token::SemiColon => None,
        _ => Some(None),
    });
    let mut names = words
        .flatten()
        .filter(|word| word.keyword == Keyword::NoKeyword && word.value.len() >= 3);
    names.find_map(|word| {
        // A plural, such as `orders`, is a name.
        let keyword = near_miss(&word.value, KEYWORDS.split(' '))
            .filter(|&keyword| word.value.strip_suffix('s') != Some(keyword))?
            .to_uppercase();
        Some(format!(
            "Did you mean {keyword} instead of \"{}\"?",
            word.value
        ))
    })
}
