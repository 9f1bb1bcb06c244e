//! `\copy`: a COPY whose file is the client's.

use anyhow::{Context, bail};

#[derive(Debug, PartialEq, Eq)]
pub struct ClientCopy {
    /// With STDIN or STDOUT in the place of the file.
    pub sql: String,
    pub is_load: bool,
    /// `None` for the script's own input, or standard output.
    pub file: Option<String>,
}

/// `arguments` is the rest of the line.
pub fn parse(arguments: &str) -> anyhow::Result<ClientCopy> {
    let usage =
        "usage: \\copy TABLE FROM 'FILE' [OPTIONS], or \\copy TABLE|(QUERY) TO 'FILE' [OPTIONS]";
    let mut rest = arguments;
    let (subject, is_load) = loop {
        let subject = &arguments[..arguments.len() - rest.len()];
        let word;
        (word, rest) = first_word(rest).context(usage)?;
        match &*word.to_lowercase() {
            "from" => break (subject, true),
            "to" => break (subject, false),
            _ => {}
        }
    };
    let (name, options) = first_word(rest).context(usage)?;
    let file = match (
        &*name.to_lowercase(),
        name.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')),
    ) {
        (_, Some(quoted)) => Some(quoted.replace("''", "'")),
        ("stdin" | "stdout", _) => None,
        ("program" | "pstdin" | "pstdout", _) => bail!("\\copy with {name} is not supported"),
        _ => Some(name.to_owned()),
    };
    let in_home = |file: &str| {
        Some(
            std::env::home_dir()?
                .join(file.strip_prefix("~/")?)
                .display()
                .to_string(),
        )
    };
    let file = file.map(|file| in_home(&file).unwrap_or(file));
    let stream = if is_load { "FROM STDIN" } else { "TO STDOUT" };
    Ok(ClientCopy {
        sql: format!("COPY {} {stream}{options}", subject.trim()),
        is_load,
        file,
    })
}

/// The text up to the first blank or semicolon outside quotes and parentheses, and what follows it.
fn first_word(text: &str) -> Option<(&str, &str)> {
    let (text, mut depth, mut quote) = (text.trim_start(), 0, None);
    let end = text.find(|c: char| {
        match (quote, c) {
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '\'' | '"') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            (None, _) => return depth == 0 && (c.is_whitespace() || c == ';'),
        }
        false
    });
    Some(text.split_at(end.unwrap_or(text.len()))).filter(|(word, _)| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_found_past_names_and_queries() {
        for (line, sql, file) in [
            ("t to 'a'; -- b", "COPY t TO STDOUT; -- b", Some("a")),
            ("t from a.csv csv", "COPY t FROM STDIN csv", Some("a.csv")),
            (
                r#""a to b" (x, y) FROM 'it''s here'"#,
                r#"COPY "a to b" (x, y) FROM STDIN"#,
                Some("it's here"),
            ),
            (
                "(select ')' from t) to stdout csv",
                "COPY (select ')' from t) TO STDOUT csv",
                None,
            ),
        ] {
            let copy = parse(line).unwrap();
            assert_eq!((&*copy.sql, copy.file.as_deref()), (sql, file));
        }
        for line in ["", "t", "t from", "t; to a", "t to program 'ls'"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
