//! Finds where statements end, as lines arrive.
//!
//! Each line is tokenized once, unless it ends inside a string or a comment. That token is then
//! tried again when a line comes that might close it.

use std::collections::VecDeque;

use slipher_sql::token_dialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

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
    /// What has arrived. The first `taken_bytes` have gone into statements.
    text: String,
    taken_bytes: usize,
    /// The first tokens of the rest, as they read under `conforming_strings`.
    tokens: VecDeque<TokenWithSpan>,
    conforming_strings: bool,
    /// What would close the token that the rest begins with, until a line has that.
    closer: Option<&'static str>,
    unfinished: Unfinished,
}

#[derive(Default)]
struct Unfinished {
    sql: String,
    previous_keyword: Option<Keyword>,
    open_parentheses: i64,
    kind: Kind,
}

impl Splitter {
    /// Takes whole lines.
    pub fn push(&mut self, lines: &str) {
        self.text.drain(..std::mem::take(&mut self.taken_bytes));
        self.text += lines;
        self.closer.take_if(|closer| lines.contains(*closer));
    }

    /// The next statement that is complete. One can change `standard_conforming_strings`, and so
    /// where the next one ends.
    pub fn next(&mut self, conforming_strings: bool) -> Option<Statement> {
        if std::mem::replace(&mut self.conforming_strings, conforming_strings) != conforming_strings
        {
            self.tokens.clear();
        }
        while self.closer.is_none() {
            let rest = &self.text[self.taken_bytes..];
            let first = rest.chars().next()?;
            if self.tokens.is_empty() {
                self.tokens = tokens_of(rest, conforming_strings).into();
            }
            let Some(TokenWithSpan { token, span }) = self.tokens.pop_front() else {
                self.closer = closer_of(rest);
                if self.closer.is_none() {
                    // No token starts here, which is for the server to complain of.
                    self.unfinished.sql.push(first);
                    self.taken_bytes += first.len_utf8();
                }
                continue;
            };
            let spelling = &rest[..bytes_between(rest, span.start, span.end)];
            self.taken_bytes += spelling.len();
            match token {
                Token::Whitespace(_) | Token::SemiColon if self.unfinished.sql.is_empty() => {}
                Token::Whitespace(_) => self.unfinished.sql += spelling,
                Token::SemiColon => return std::mem::take(&mut self.unfinished).end_with(spelling),
                Token::Word(word) => self.unfinished.take_token(spelling, Some(word.keyword)),
                _ => self.unfinished.take_token(spelling, None),
            }
        }
        None
    }

    /// What is left after the last complete statement.
    pub fn finish(&mut self) -> Option<Statement> {
        let last = std::mem::take(self);
        last.unfinished.end_with(&last.text[last.taken_bytes..])
    }

    pub fn is_empty(&self) -> bool {
        self.unfinished.sql.is_empty() && self.taken_bytes == self.text.len()
    }

    /// What would close the string, name or comment that the last line ended in.
    pub fn closer(&self) -> Option<&'static str> {
        self.closer
    }
}

impl Unfinished {
    fn end_with(self, end: &str) -> Option<Statement> {
        let (sql, kind) = (self.sql + end, self.kind);
        (!sql.is_empty()).then_some(Statement { sql, kind })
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

/// As far as the first that cannot be read.
fn tokens_of(text: &str, conforming_strings: bool) -> Vec<TokenWithSpan> {
    let (dialect, mut tokens) = (token_dialect(conforming_strings), Vec::new());
    let mut tokenizer = Tokenizer::new(&dialect, text).with_unescape(false);
    let _ = tokenizer.tokenize_with_location_into_buf(&mut tokens);
    tokens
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

    fn statements_of(script: &str) -> Vec<Statement> {
        let (mut splitter, mut statements) = (Splitter::default(), Vec::new());
        for line in script.split_inclusive('\n') {
            splitter.push(line);
            statements.extend(std::iter::from_fn(|| splitter.next(false)));
        }
        statements.extend(splitter.finish());
        statements
    }

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let cases: [(&str, &[&str]); 9] = [
            ("/* x /* y */\n; z; */ a", &["a"]),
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
