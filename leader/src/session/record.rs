//! What the history is told of a session's statements.

use std::sync::LazyLock;

use futures::{FutureExt, StreamExt, stream};
use regex::Regex;
use slipher_common::Result;
use slipher_protocol::Response;
use slipher_sql::Parsed;
use slipher_sql::statement::{Ddl, JobCommand, Statement};
use slipher_transport::Batches;
use tracing::Span;

use crate::workload::{Recording, recorded_text};

/// The options that bring a secret, and the start of a URL that has a user.
const BEFORE_A_SECRET: &str = r"(?i)(\b(?:credentials|access_key_id|secret_access_key|session_token|master_symmetric_key)\b)|(://)[^']*@";
static SECRETS: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(BEFORE_A_SECRET));

/// A statement that names files is kept only up to where a secret may follow, and one about a user
/// without its passwords.
pub fn text_of(parsed: &Parsed) -> String {
    match &parsed.statement {
        Statement::Access(_) => recorded_text(&parsed.source.text_without_passwords()).to_owned(),
        _ => before_secrets(parsed).to_owned(),
    }
}

fn before_secrets(parsed: &Parsed) -> &str {
    let names_files = match &parsed.statement {
        Statement::Copy(_)
        | Statement::CopyJob(_)
        | Statement::Unload(_)
        | Statement::Operation(_) => true,
        Statement::Ddl(ddl) => {
            matches!(**ddl, Ddl::CreateExternalTable(_) | Ddl::AlterExternal(..))
        }
        _ => false,
    };
    let text = parsed.source.text();
    recorded_text(match &*SECRETS {
        _ if !names_files => text,
        Ok(secrets) => {
            let last_kept = secrets
                .captures(text)
                .and_then(|found| found.get(1).or(found.get(2)));
            last_kept.map_or(text, |kept| &text[..kept.end()])
        }
        Err(_) => kind_of(&parsed.statement),
    })
}

pub fn kind_of(statement: &Statement) -> &'static str {
    match statement {
        Statement::Query(_) | Statement::CopyOut(..) => "SELECT",
        Statement::Insert(_) => "INSERT",
        Statement::Modify(modify) => modify.verb(),
        Statement::Copy(_) | Statement::CopyJob(JobCommand::Run { .. }) => "COPY",
        Statement::Unload(_) => "UNLOAD",
        Statement::CreateTableAs(_) => "CTAS",
        Statement::Ddl(_) | Statement::Access(_) => "DDL",
        _ => "UTILITY",
    }
}

/// Ends the recording now or, if there is more to come of the statement, when that has.
pub fn follow(outcome: Result<Response>, recording: Recording, span: Span) -> Result<Response> {
    match outcome {
        Ok(Response::Rows { columns, batches }) => Ok(Response::Rows {
            columns,
            batches: follow_rows(batches, recording, span),
        }),
        Ok(Response::CopyOut {
            columns,
            batches,
            layout,
        }) => Ok(Response::CopyOut {
            columns,
            batches: follow_rows(batches, recording, span),
            layout,
        }),
        Ok(Response::CopyIn {
            columns,
            data,
            done,
        }) => Ok(Response::CopyIn {
            columns,
            data,
            done: (done.inspect(move |outcome| end(recording, outcome, &span))).boxed(),
        }),
        Ok(Response::Done { .. } | Response::Deallocate { .. }) | Err(_) => {
            end(recording, &outcome, &span);
            outcome
        }
    }
}

fn follow_rows(batches: Batches, recording: Recording, span: Span) -> Batches {
    let batches = stream::try_unfold(
        (batches, recording, span),
        |(mut batches, recording, span)| async {
            match batches.next().await.transpose() {
                Ok(Some(batch)) => {
                    recording.count_returned(&batch);
                    Ok(Some((batch, (batches, recording, span))))
                }
                last => {
                    end(recording, &last, &span);
                    last.map(|_| None)
                }
            }
        },
    );
    batches.fuse().boxed()
}

fn end<T>(recording: Recording, outcome: &Result<T>, span: &Span) {
    if let Err(error) = outcome {
        tracing::info!(parent: span, sqlstate = error.state.code(), "statement failed");
    }
    recording.end(outcome);
}

#[cfg(test)]
mod tests {
    use slipher_common::lexicon::Lexicon;
    use slipher_sql::parse_script;

    #[test]
    fn a_copy_is_cut_before_its_secrets_and_nowhere_else() {
        for (kept, cut) in [
            ("copy user_credentials from 's3://b/k' csv", ""),
            ("copy t from 's3://", "id:hu/sh@b/k'"),
            (
                "copy t from 's3://b/k' Secret_Access_Key",
                " 'hush' access_key_id 'id'",
            ),
        ] {
            let script = parse_script(&format!("{kept}{cut}"), Lexicon::default()).unwrap();
            assert_eq!(super::text_of(&script[0]), kept);
        }
    }
}
