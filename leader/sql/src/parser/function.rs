//! CREATE FUNCTION and DROP FUNCTION.

use slipher_common::function::{SqlFunction, Volatility};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::tokenizer::Token;

use super::dialect::Redshift;
use super::reader::Reader;
use super::source::Source;
use super::types;
use crate::limits::MAX_FUNCTION_PARAMETERS;
use crate::statement::{CreateFunction, Ddl, FunctionName};

const FORBIDDEN_CLAUSES: &[&str] = &[
    "from",
    "into",
    "where",
    "group by",
    "having",
    "order by",
    "limit",
    "union",
    "intersect",
    "except",
    "minus",
    "distinct",
    "top",
    "with",
];

/// PostgreSQL's attributes of a function, which Redshift does not have.
const FOREIGN_ATTRIBUTES: &[&str] = &[
    "called on null input",
    "cost",
    "leakproof",
    "parallel",
    "returns null on null input",
    "security",
    "set",
    "strict",
];

pub(super) fn create(reader: &mut Reader, or_replace: bool) -> Result<CreateFunction> {
    refuse_other_language(reader)?;
    let name = reader.table_name()?;
    let parameters = parameters(reader)?;
    reader.expect("returns")?;
    reader.refuse("a function that returns ", &["setof", "table", "void"])?;
    let returns = types::open_ended(reader)?;

    let (mut volatility, mut body, mut language) = (None, None, None);
    while !reader.at_statement_end() {
        reader.refuse("CREATE FUNCTION with ", FOREIGN_ATTRIBUTES)?;
        let position = reader.position();
        let words = ["volatile", "stable", "immutable", "as", "language"];
        let repeated = match reader.expect_any(&words)? {
            "volatile" => volatility.replace(Volatility::Volatile).is_some(),
            "stable" => volatility.replace(Volatility::Stable).is_some(),
            "immutable" => volatility.replace(Volatility::Immutable).is_some(),
            "as" => body.replace(self::body(reader)?).is_some(),
            _ => (language.replace(reader.string().or_else(|_| reader.identifier())?)).is_some(),
        };
        if repeated {
            let message = "conflicting or redundant options";
            return Err(SqlError::new(SqlState::SyntaxError, message).at(position));
        }
    }
    let missing = |message| SqlError::new(SqlState::InvalidFunctionDefinition, message);
    language.ok_or_else(|| missing("no language specified").hint("Add LANGUAGE sql."))?;
    Ok(CreateFunction {
        function: SqlFunction {
            name: name.table.clone(),
            parameters,
            returns,
            volatility: volatility.unwrap_or(Volatility::Volatile),
            body: body.ok_or_else(|| missing("no function body specified"))?,
        },
        name,
        or_replace,
    })
}

pub(super) fn drop(reader: &mut Reader) -> Result<Ddl> {
    let (if_exists, function) = (reader.eat("if exists"), name(reader)?);
    // Nothing depends on a function: as in Redshift, one that calls it fails when it is run.
    reader.eat_any(&["cascade", "restrict"]);
    Ok(Ddl::DropFunction {
        function,
        if_exists,
    })
}

pub(super) fn name(reader: &mut Reader) -> Result<FunctionName> {
    let name = reader.table_name()?;
    let parameters = (reader.peek() == &Token::LParen)
        .then(|| parameters(reader))
        .transpose()?;
    Ok(FunctionName { name, parameters })
}

/// The language comes last, but all that comes before it is in its terms.
fn refuse_other_language(reader: &Reader) -> Result<()> {
    let rest: Vec<_> = reader.rest_of_statement().collect();
    let named = rest
        .windows(2)
        .rev()
        .find_map(|pair| match (&pair[0].token, &pair[1].token) {
            (Token::Word(word), Token::SingleQuotedString(language))
                if word.value == "language" =>
            {
                Some((language, pair[1]))
            }
            (Token::Word(word), Token::Word(language)) if word.value == "language" => {
                Some((&language.value, pair[1]))
            }
            _ => None,
        });
    match named {
        Some((language, token)) if !language.eq_ignore_ascii_case("sql") => {
            Err(SqlError::unsupported(format_args!("LANGUAGE {language}"))
                .hint("Functions can be written in LANGUAGE sql.")
                .at(token.span.start.column as u32))
        }
        _ => Ok(()),
    }
}

fn parameters(reader: &mut Reader) -> Result<Vec<SqlType>> {
    reader.expect_token(Token::LParen)?;
    if reader.eat_token(Token::RParen) {
        return Ok(Vec::new());
    }
    let parameters = reader.separated(Token::Comma, parameter)?;
    reader.expect_token(Token::RParen)?;
    if parameters.len() > MAX_FUNCTION_PARAMETERS {
        let message =
            format!("functions cannot have more than {MAX_FUNCTION_PARAMETERS} arguments");
        return Err(SqlError::new(SqlState::TooManyArguments, message));
    }
    Ok(parameters)
}

/// A name before the type is only a comment: the body refers to arguments by position.
fn parameter(reader: &mut Reader) -> Result<SqlType> {
    reader.refuse("an argument that is ", &["out", "inout", "variadic"])?;
    reader.eat("in");
    let goes_on = matches!(
        reader.word_at(1),
        Some("precision" | "varying" | "with" | "without")
    ) || (reader.sees("interval")
        && matches!(
            reader.word_at(1),
            Some("year" | "month" | "day" | "hour" | "minute" | "second")
        ));
    if reader.word_at(1).is_some() && !goes_on {
        reader.identifier()?;
    }
    let sql_type = types::open_ended(reader)?;
    reader.refuse("an argument with ", &["default"])?;
    Ok(sql_type)
}

/// Reads a string that holds `SELECT expression`, and returns the expression.
fn body(outer: &mut Reader) -> Result<String> {
    let position = outer.position();
    let text = outer.string()?;
    let dialect = Redshift::default();
    let read = |mut reader: Reader| {
        let refuse_clause =
            |reader: &Reader| match FORBIDDEN_CLAUSES.iter().find(|it| reader.sees(it)) {
                None => Ok(()),
                Some(clause) => Err(SqlError::unsupported(format_args!(
                    "{} in a SQL function",
                    clause.to_uppercase()
                ))
                .hint("The body is SELECT and one expression over $1, $2 and so on.")),
            };
        refuse_clause(&reader)?;
        reader.expect("select")?;
        refuse_clause(&reader)?;
        let expression = reader.expression_text()?;
        refuse_clause(&reader)?;
        if reader.eat("as") || matches!(reader.peek(), Token::Word(_)) {
            reader.identifier()?;
        }
        refuse_clause(&reader)?;
        if reader.peek() == &Token::Comma {
            let message = "the body of a function must select exactly one column";
            return Err(SqlError::new(SqlState::InvalidFunctionDefinition, message));
        }
        while reader.eat_token(Token::SemiColon) {}
        reader.expect_token(Token::EOF)?;
        Ok(expression)
    };
    let source = Source::whole(&text, outer.lexicon);
    (Reader::new(&dialect, &source, outer.lexicon).and_then(read))
        .map_err(|error| error.at(position))
}
