//! The parts of the grammar for SUPER values that `sqlparser` lacks.

use sqlparser::ast::Expr;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::words::{is, is_among, is_blank};

/// The first part of a table's name, where FROM has `UNPIVOT path`.
pub(crate) const UNPIVOT: &str = "unpivot ";

/// Makes `UNPIVOT path AS value AT name` read as a table with an alias.
pub(super) fn join_unpivot_to_path(tokens: &mut [TokenWithSpan]) {
    let mut may_start_item = false;
    for at in 0..tokens.len() {
        if may_start_item
            && is(&tokens[at], Keyword::UNPIVOT)
            && let [word, gap, rest @ ..] = &mut tokens[at..]
            && is_blank(gap)
            && starts_with_path(rest)
        {
            (word.token, gap.token) = (Token::make_word(UNPIVOT, Some('"')), Token::Period);
        }
        may_start_item = match &tokens[at].token {
            Token::Whitespace(_) => may_start_item,
            Token::Comma => true,
            token => is_among(token, &[Keyword::FROM, Keyword::JOIN]),
        };
    }
}

/// Otherwise the word before is the name of a column or a table.
fn starts_with_path(tokens: &[TokenWithSpan]) -> bool {
    let tokens = tokens.iter().map(|token| &token.token);
    let mut tokens = tokens.filter(|token| !matches!(token, Token::Whitespace(_)));
    matches!(tokens.next(), Some(Token::Word(_)))
        && tokens.next().is_some_and(|next| {
            matches!(next, Token::Period | Token::LBracket) || is_among(next, &[Keyword::AS])
        })
}

/// Reads `ARRAY(1, 2)`, where `sqlparser` would want a query.
pub(super) fn array_call(parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
    let is_call = parser.peek_keyword(Keyword::ARRAY)
        && parser.peek_nth_token_ref(1).token == Token::LParen
        && !is_among(&parser.peek_nth_token_ref(2).token, &[Keyword::SELECT]);
    is_call.then(|| {
        let name = parser.parse_identifier()?;
        parser.parse_function(name.into())
    })
}
