//! Finds where statements end, as lines arrive.
//!
//! Each line is tokenized once, unless it ends inside a string or a comment. That token is then
//! tried again when a line comes that might close it.

use sqlparser::dialect::RedshiftSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

#[derive(Debug, PartialEq, Eq)]
pub struct Statement {
    /// From the first token to the semicolon.
    pub sql: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Other,
    CopyFromFiles,
    CopyFromStdin,
    CopyToStdout,
}

#[derive(Default)]
pub struct Splitter {
    /// The tokens so far of the unfinished statement.
    sql: String,
    /// Text that starts with an unclosed token, and what would close it.
    unclosed: Option<(String, &'static str)>,
    previous_keyword: Option<Keyword>,
    open_parentheses: i64,
    kind: Kind,
}

impl Splitter {
    /// Takes a line with its line feed, and returns the statements that it completes.
    pub fn push(&mut self, line: &str) -> Vec<Statement> {
        let mut statements = Vec::new();
        let (text, closer) = self.unclosed.take().unwrap_or_default();
        let text = text + line;
        if !line.contains(closer) {
            self.unclosed = Some((text, closer));
            return statements;
        }
        let mut rest = self.take_tokens(&text, &mut statements);
        while let Some(stray) = rest.chars().next() {
            if let Some(closer) = closer_of(rest) {
                self.unclosed = Some((rest.to_owned(), closer));
                break;
            }
            // No token starts here, which is for the server to complain of.
            self.sql.push(stray);
            rest = self.take_tokens(&rest[stray.len_utf8()..], &mut statements);
        }
        statements
    }

    /// Ends the current statement, whether or not it is complete.
    pub fn finish(&mut self) -> Option<Statement> {
        let Self {
            sql,
            unclosed,
            kind,
            ..
        } = std::mem::take(self);
        let sql = sql + &unclosed.unwrap_or_default().0;
        (!sql.is_empty()).then_some(Statement { sql, kind })
    }

    pub fn is_empty(&self) -> bool {
        self.sql.is_empty() && self.unclosed.is_none()
    }

    /// What would close the string, name or comment that the last line ended in.
    pub fn closer(&self) -> Option<&'static str> {
        self.unclosed.as_ref().map(|(_, closer)| *closer)
    }

    /// Returns the text from the first token that cannot be read.
    fn take_tokens<'a>(&mut self, mut text: &'a str, statements: &mut Vec<Statement>) -> &'a str {
        let mut tokens = Vec::new();
        let mut tokenizer = Tokenizer::new(&RedshiftSqlDialect {}, text).with_unescape(false);
        // An error shows as text left over.
        let _ = tokenizer.tokenize_with_location_into_buf(&mut tokens);
        for token in tokens {
            let (spelling, rest) =
                text.split_at(bytes_between(text, token.span.start, token.span.end));
            text = rest;
            match token.token {
                Token::Whitespace(_) | Token::SemiColon if self.sql.is_empty() => {}
                Token::Whitespace(_) => self.sql += spelling,
                Token::SemiColon => {
                    self.sql += spelling;
                    statements.extend(self.finish());
                }
                Token::Word(word) => self.take_token(spelling, Some(word.keyword)),
                _ => self.take_token(spelling, None),
            }
        }
        text
    }

    fn take_token(&mut self, spelling: &str, keyword: Option<Keyword>) {
        self.open_parentheses += i64::from(spelling == "(") - i64::from(spelling == ")");
        let is_in_copy = self.kind == Kind::CopyFromFiles && self.open_parentheses == 0;
        self.kind = match (self.previous_keyword, keyword) {
            (_, Some(Keyword::COPY)) if self.sql.is_empty() => Kind::CopyFromFiles,
            (Some(Keyword::FROM), Some(Keyword::STDIN)) if is_in_copy => Kind::CopyFromStdin,
            (Some(Keyword::TO), Some(Keyword::STDOUT)) if is_in_copy => Kind::CopyToStdout,
            _ => self.kind,
        };
        self.previous_keyword = keyword;
        self.sql += spelling;
    }
}

pub fn statements_of(script: &str) -> Vec<Statement> {
    let mut splitter = Splitter::default();
    let lines = script.split_inclusive('\n');
    let mut statements: Vec<_> = lines.flat_map(|line| splitter.push(line)).collect();
    statements.extend(splitter.finish());
    statements
}

/// The tokenizer counts lines and characters. `text` begins at `at`.
fn bytes_between(text: &str, mut at: Location, end: Location) -> usize {
    for (offset, c) in text.char_indices() {
        if at == end {
            return offset;
        }
        at = match c {
            '\n' => Location::new(at.line + 1, 1),
            _ => Location::new(at.line, at.column + 1),
        };
    }
    text.len()
}

fn closer_of(token: &str) -> Option<&'static str> {
    let unprefixed = token.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '&');
    let pairs = [("'", "'"), ("\"", "\""), ("$", "$"), ("/*", "*/")];
    let pair = pairs
        .into_iter()
        .find(|(opener, _)| unprefixed.starts_with(opener));
    pair.map(|(_, closer)| closer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let cases: [(&str, &[&str]); 8] = [
            ("a; b;;\r\n c", &["a;", "b;", "c"]),
            ("-- x;\n/* y;\n*/ a -- z;\n;\n-- end", &["a -- z;\n;"]),
            ("a 'é;\n;\n''';b;", &["a 'é;\n;\n''';", "b;"]),
            (r"a '\';'; b '\\';", &[r"a '\';';", r"b '\\';"]),
            (
                "a \";\n\"; b $t$\n$$;\n$t$;",
                &["a \";\n\";", "b $t$\n$$;\n$t$;"],
            ),
            ("a E'\\';\n'; b", &["a E'\\';\n';", "b"]),
            ("a 'open;\nb;", &["a 'open;\nb;"]),
            ("a ._b |& c; d;", &["a ._b |& c;", "d;"]),
        ];
        for (script, expected) in cases {
            let statements: Vec<_> = statements_of(script).into_iter().map(|s| s.sql).collect();
            assert_eq!(statements, expected, "{script}");
        }
    }

    #[test]
    fn copy_from_stdin_is_told_from_its_look_alikes() {
        let script = "copy t (a) FROM\n/**/ stdin csv; copy t from 'stdin'; select * from stdin; \
            copy (select * from stdin) to stdout";
        let kinds: Vec<_> = statements_of(script).iter().map(|s| s.kind).collect();
        assert_eq!(
            kinds,
            [
                Kind::CopyFromStdin,
                Kind::CopyFromFiles,
                Kind::Other,
                Kind::CopyToStdout
            ]
        );
    }
}
