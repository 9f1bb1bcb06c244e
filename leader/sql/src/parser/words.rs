//! Words that `sqlparser` reserves for other dialects, and that are plain names in Redshift.

use sqlparser::ast::{DataType, Expr};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

/// Whether the word just read, with no AS before it, is an alias.
pub(super) fn is_alias(word: Keyword, of_table: bool, parser: &Parser) -> bool {
    use Keyword::*;
    match word {
        ANTI | ASOF | CLUSTER | DISTRIBUTE | EXPLAIN | FORMAT | GLOBAL | LATERAL
        | MATCH_CONDITION | MATCH_RECOGNIZE | OUTPUT | PREWHERE | SAMPLE | SEMI | SETTINGS
        | SORT | VALUES | VIEW => true,
        ON => false,
        START => !parser.peek_keyword(WITH),
        CONNECT => !parser.peek_keyword(BY),
        _ if of_table => !RESERVED_FOR_TABLE_ALIAS.contains(&word),
        QUALIFY => parser.peek_keyword(FROM) || parser.peek_token_ref().token == Token::Comma,
        _ => !RESERVED_FOR_COLUMN_ALIAS.contains(&word),
    }
}

/// Whether the next word would be taken for another dialect's operator.
pub(super) fn sees_foreign_operator(parser: &Parser) -> bool {
    use Keyword::*;
    matches!(&parser.peek_token_ref().token, Token::Word(word)
        if matches!(word.keyword, DIV | MATCH | MEMBER | OPERATOR | REGEXP | RLIKE | XOR))
}

/// Reads a call that follows APPROXIMATE. A percentile is exact anyway.
pub(super) fn approximate(parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
    let word = |ahead| match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.as_str()),
        _ => None,
    };
    if word(0)? != "approximate" || parser.peek_nth_token_ref(2).token != Token::LParen {
        return None;
    }
    let name = match word(1)? {
        "count" => "approximate count",
        "percentile_disc" => "percentile_disc",
        _ => return None,
    };
    parser.advance_token();
    let name = sqlparser::ast::Ident::with_span(parser.next_token().span, name);
    Some(parser.parse_function(name.into()))
}

/// Whether TRIM or INTERVAL comes next, and what follows shows it to be a column.
pub(super) fn sees_column_named_as_keyword(parser: &Parser) -> bool {
    let is_interval = parser.peek_keyword(Keyword::INTERVAL);
    if !is_interval && !parser.peek_keyword(Keyword::TRIM) {
        return false;
    }
    match parser.peek_nth_token_ref(1).token {
        Token::LParen => false,
        Token::SingleQuotedString(_) | Token::Number(..) | Token::Placeholder(_) => !is_interval,
        _ => true,
    }
}

/// Reads the column in `SELECT date "day"`, which `sqlparser` would take for a literal's type.
pub(super) fn column_named_as_type(parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
    let [Token::Word(name), Token::Word(alias)] =
        [0, 1].map(|n| &parser.peek_nth_token_ref(n).token)
    else {
        return None;
    };
    alias.quote_style?;
    let column = Expr::Identifier(name.to_ident(parser.peek_token_ref().span));
    let is_type = parser.maybe_parse(|parser| match parser.parse_data_type()? {
        DataType::Custom(..) => parser.expected_ref("a type", parser.peek_token_ref()),
        _ => Ok(()),
    });
    is_type.map(|found| found.map(|()| column)).transpose()
}

/// Turns `SELECT DISTINCT TOP 5` into `SELECT TOP 5 DISTINCT`, the one order that `sqlparser` reads.
pub(super) fn put_top_first(tokens: &mut [TokenWithSpan]) {
    for at in 0..tokens.len() {
        if !is(&tokens[at], Keyword::DISTINCT) {
            continue;
        }
        let mut rest = (at + 1..tokens.len()).filter(|&next| !is_blank(&tokens[next]));
        if let (Some(top), Some(count)) = (rest.next(), rest.next())
            && is(&tokens[top], Keyword::TOP)
            && matches!(tokens[count].token, Token::Number(..))
        {
            tokens[at..=count].rotate_left(1);
        }
    }
}

pub(super) fn is(token: &TokenWithSpan, keyword: Keyword) -> bool {
    is_among(&token.token, &[keyword])
}

pub(super) fn is_among(token: &Token, keywords: &[Keyword]) -> bool {
    matches!(token, Token::Word(word) if keywords.contains(&word.keyword))
}

pub(super) fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

/// Puts the list of `EXCLUDE a, b FROM` in the parentheses that `sqlparser` needs.
pub(super) fn enclose_excluded(tokens: &mut [TokenWithSpan]) {
    let mut after_wildcard = false;
    for at in 0..tokens.len() {
        if after_wildcard && is(&tokens[at], Keyword::EXCLUDE) {
            let rest = &mut tokens[at + 1..];
            let in_list = |token: &TokenWithSpan| {
                matches!(
                    token.token,
                    Token::Word(_) | Token::Comma | Token::Whitespace(_)
                ) && !is(token, Keyword::FROM)
            };
            let length = rest.iter().take_while(|token| in_list(token)).count();
            if let [open, .., close] = &mut rest[..length]
                && is_blank(open)
                && is_blank(close)
            {
                (open.token, close.token) = (Token::LParen, Token::RParen);
            }
        }
        if !is_blank(&tokens[at]) {
            after_wildcard = tokens[at].token == Token::Mul;
        }
    }
}

/// Turns `OPERATOR(pg_catalog.~)` into `~`: there are no operators but the catalog's.
pub(super) fn unwrap_operators(tokens: &mut [TokenWithSpan]) {
    for at in 0..tokens.len() {
        if let [word, open, schema, dot, _, close, ..] = &mut tokens[at..]
            && is(word, Keyword::OPERATOR)
            && matches!(&schema.token, Token::Word(schema) if schema.value == "pg_catalog")
            && (&open.token, &dot.token, &close.token)
                == (&Token::LParen, &Token::Period, &Token::RParen)
        {
            for wrapping in [word, open, schema, dot, close] {
                wrapping.token = Token::Whitespace(Whitespace::Space);
            }
        }
    }
}
