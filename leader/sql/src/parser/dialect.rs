//! Redshift's grammar of queries, where `sqlparser`'s own Redshift dialect departs from it.

use std::any::TypeId;
use std::cell::Cell;

use slipher_common::checkpoint::checkpoint;
use sqlparser::ast::{Expr, UnaryOperator, Value};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence, RedshiftSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::words;

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

#[derive(Debug, Default)]
pub(super) struct Redshift {
    /// How many more operands may be read. The parser backtracks, and on some nested calls with
    /// an error inside it would do so for an exponential time.
    operands_left: Cell<usize>,
    pub(super) conforming_strings: Cell<bool>,
}

/// For a client, which must end strings and comments where the server does.
pub fn token_dialect(conforming_strings: bool) -> impl Dialect {
    Redshift {
        conforming_strings: conforming_strings.into(),
        ..Redshift::default()
    }
}

impl Redshift {
    pub(super) fn allow_work_for(&self, tokens: usize) {
        self.operands_left.set(20_000 + 8 * tokens);
    }

    /// Above that of `=`, so that `flag = a < b` compares the flag with a test.
    fn prec_inequality(&self) -> u8 {
        POSTGRES.prec_value(Precedence::Eq) + 1
    }
}

/// ISNULL or NOTNULL, which `sqlparser` would take for an alias.
fn null_test(parser: &Parser) -> Option<fn(Box<Expr>) -> Expr> {
    match &parser.peek_token_ref().token {
        Token::Word(word) if word.quote_style.is_none() => match word.value.as_str() {
            "isnull" => Some(Expr::IsNull),
            "notnull" => Some(Expr::IsNotNull),
            _ => None,
        },
        _ => None,
    }
}

/// The hook for infix operators only borrows the left operand.
fn copy(operand: &Expr) -> Result<Box<Expr>, ParserError> {
    match super::depth::is_too_deep(operand) {
        true => Err(ParserError::RecursionLimitExceeded),
        false => Ok(Box::new(operand.clone())),
    }
}

fn collated(parser: &mut Parser, operand: &Expr) -> Result<Expr, ParserError> {
    Ok(Expr::Collate {
        expr: copy(operand)?,
        collation: parser.parse_object_name(false)?,
    })
}

fn follows_trim_side(parser: &Parser) -> bool {
    matches!(&parser.get_current_token().token, Token::Word(word)
        if matches!(word.keyword, Keyword::BOTH | Keyword::LEADING | Keyword::TRAILING))
}

macro_rules! features {
    ($($name:ident)*) => {
        $(fn $name(&self) -> bool { true })*
    };
}

impl Dialect for Redshift {
    /// `a JOIN b JOIN c ON .. ON ..` joins `b` and `c` first.
    fn supports_left_associative_joins_without_parens(&self) -> bool {
        false
    }

    fn dialect(&self) -> TypeId {
        TypeId::of::<RedshiftSqlDialect>()
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        !self.conforming_strings.get()
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        POSTGRES.is_identifier_start(ch)
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        POSTGRES.is_identifier_part(ch)
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        ch == '"'
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        // Left unreserved, a syntax error inside one of these is reported at a wrong place.
        matches!(keyword, Keyword::CASE | Keyword::CAST | Keyword::NOT)
            || POSTGRES.is_reserved_for_identifier(keyword)
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        words::is_alias(*keyword, false, parser)
    }

    fn is_table_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        words::is_alias(*keyword, true, parser)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            // As in PostgreSQL before 9.5, `a IS NULL = b IS NULL` compares two tests.
            Precedence::Is => self.prec_inequality() + 1,
            other => POSTGRES.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        // NOT NULL after a DEFAULT is a constraint, not a test of the expression.
        if parser.peek_keyword(Keyword::NOT)
            && matches!(&parser.peek_nth_token_ref(1).token, Token::Word(word) if word.keyword == Keyword::NULL)
        {
            return Some(Ok(self.prec_unknown()));
        }
        if words::sees_foreign_operator(parser) {
            return Some(Ok(self.prec_unknown()));
        }
        if null_test(parser).is_some() {
            return Some(Ok(self.prec_value(Precedence::Is)));
        }
        match parser.peek_token_ref().token {
            Token::Lt | Token::LtEq | Token::Gt | Token::GtEq | Token::Neq => {
                Some(Ok(self.prec_inequality()))
            }
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk
            | Token::DoubleTilde
            | Token::DoubleTildeAsterisk
            | Token::ExclamationMarkDoubleTilde
            | Token::ExclamationMarkDoubleTildeAsterisk => {
                Some(Ok(self.prec_value(Precedence::Like)))
            }
            _ => POSTGRES.get_next_precedence(parser),
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        checkpoint();
        let Some(left) = self.operands_left.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.operands_left.set(left);
        // TRIM(BOTH FROM x) leaves out the characters, which `sqlparser` requires.
        if parser.peek_keyword(Keyword::FROM) && follows_trim_side(parser) {
            return Some(Ok(Expr::value(Value::SingleQuotedString(" ".to_owned()))));
        }
        if super::keywords::cannot_be_operand(&parser.peek_token_ref().token) {
            return Some(parser.expected_ref("an expression", parser.peek_token_ref()));
        }
        if let Some(query) = super::subqueries::compound(parser) {
            return Some(query);
        }
        if let Some(call) = super::partiql::array_call(parser) {
            return Some(call);
        }
        let (op, precedence) = match &parser.peek_token_ref().token {
            // A sign binds more tightly than a power: -2 ^ 2 is 4.
            Token::Minus => (UnaryOperator::Minus, Precedence::Caret),
            // These bind less tightly than a sum: @ 1 - 3 is 2.
            Token::AtSign => (UnaryOperator::PGAbs, Precedence::PgOther),
            Token::PGSquareRoot => (UnaryOperator::PGSquareRoot, Precedence::PgOther),
            Token::PGCubeRoot => (UnaryOperator::PGCubeRoot, Precedence::PgOther),
            Token::Tilde => (UnaryOperator::BitwiseNot, Precedence::PgOther),
            Token::Word(_) if words::sees_column_named_as_keyword(parser) => {
                return Some(parser.parse_identifier().map(Expr::Identifier));
            }
            _ => return words::approximate(parser).or_else(|| words::column_named_as_type(parser)),
        };
        parser.advance_token();
        let operand = parser.parse_subexpr(self.prec_value(precedence));
        Some(operand.map(|operand| Expr::UnaryOp {
            op,
            expr: Box::new(operand),
        }))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        if let Some(test) = null_test(parser) {
            parser.advance_token();
            return Some(copy(left).map(test));
        }
        if let Some(list) = super::subqueries::in_list(parser) {
            return Some(list.and_then(|(list, negated)| {
                copy(left).map(|expr| Expr::InList {
                    expr,
                    list,
                    negated,
                })
            }));
        }
        // `sqlparser` reads COLLATE only straight after an operand, and so not after a cast.
        if parser.parse_keyword(Keyword::COLLATE) {
            return Some(collated(parser, left));
        }
        // `sqlparser` would take all that follows, AND and OR included, as the right operand.
        let test = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        let right = parser.parse_subexpr(precedence);
        Some(right.and_then(|right| Ok(test(copy(left)?, Box::new(right)))))
    }

    features! {
        allow_extract_custom
        allow_extract_single_quotes
        convert_type_before_value
        supports_array_typedef_with_brackets
        supports_bitwise_shift_operators
        supports_comma_separated_trim
        supports_connect_by
        supports_filter_during_aggregation
        supports_group_by_expr
        supports_interval_options
        supports_nested_comments
        supports_outer_join_operator
        supports_partiql
        supports_select_exclude
        supports_select_wildcard_exclude
        supports_string_escape_constant
        supports_string_literal_concatenation_with_newline
        supports_top_before_distinct
        supports_window_function_null_treatment_arg
    }
}
