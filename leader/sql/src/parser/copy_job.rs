//! COPY JOB.

use slipher_common::lexicon::{Lexicon, quote_literal};
use slipher_common::load::{CopySource, Credentials};
use slipher_common::{Result, SqlError};

use super::options::conflict;
use super::parse_query;
use super::reader::Reader;
use crate::statement::{Copy, JobCommand, NewJob, Statement};

/// Returns `None`, having read nothing, if the COPY is of another kind.
pub(super) fn parse(reader: &mut Reader) -> Result<Option<Statement>> {
    let listing = |condition: &str| {
        let sql = format!("SELECT * FROM pg_catalog.sys_copy_job {condition} ORDER BY job_id");
        Ok(Some(Statement::Query(parse_query(&sql, Lexicon::FOLDED)?)))
    };
    let verbs = ["job alter", "job drop", "job list", "job run", "job show"];
    let command = match reader.eat_any(&verbs) {
        None => return Ok(None),
        Some("job list") => return listing(""),
        Some("job show") => {
            let name = quote_literal(&reader.identifier()?);
            return listing(&format!("WHERE job_name = {name}"));
        }
        Some("job alter") => JobCommand::Alter {
            name: reader.identifier()?,
            is_auto: is_auto(reader)?,
        },
        Some("job drop") => JobCommand::Drop(reader.identifier()?),
        Some(_) => JobCommand::Run {
            name: reader.identifier()?,
            files: None,
        },
    };
    Ok(Some(Statement::CopyJob(command)))
}

/// The clause that follows `copy`, which began at `start`.
pub(super) fn create(reader: &mut Reader, copy: Copy, start: u32) -> Result<Statement> {
    let text = reader.text_since(start);
    reader.expect("job create")?;
    let CopySource::Location {
        location,
        access,
        is_manifest: false,
    } = copy.source.clone()
    else {
        return Err(conflict(
            "JOB cannot be used with STDIN or MANIFEST".to_owned(),
        ));
    };
    if copy.no_load {
        return Err(conflict("JOB cannot be used with NOLOAD".to_owned()));
    }
    if matches!(access.credentials, Credentials::Keys { .. }) {
        return Err(unstorable_keys("a COPY JOB"));
    }
    Ok(Statement::CopyJob(JobCommand::Create(Box::new(NewJob {
        name: reader.identifier()?,
        is_auto: reader.at_statement_end() || is_auto(reader)?,
        copy,
        location,
        access,
        text,
        lexicon: reader.lexicon,
    }))))
}

fn is_auto(reader: &mut Reader) -> Result<bool> {
    reader.expect("auto")?;
    Ok(reader.expect_any(&["on", "off"])? == "on")
}

pub(super) fn unstorable_keys(object: &str) -> SqlError {
    SqlError::unsupported(format_args!("{object} with access keys"))
        .detail("The catalog keeps no secrets.")
        .hint("Use IAM_ROLE, and start the leader with --aws-identity.")
}
