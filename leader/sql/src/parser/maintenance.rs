//! ANALYZE and VACUUM.

use std::ops::RangeInclusive;

use slipher_common::{Result, SqlError, SqlState};

use super::reader::Reader;
use crate::statement::{Analyze, AnalyzeCompression, Statement, Vacuum, VacuumForm};

const DEFAULT_PERCENT: u32 = 95;

pub(super) fn analyze(reader: &mut Reader) -> Result<Statement> {
    // No column is marked as a predicate, and then Redshift too takes the first to mean all.
    const SCOPES: &[&str] = &["predicate columns", "all columns"];
    let is_compression = reader.eat("compression");
    let verbose = !is_compression && reader.eat("verbose");
    let endings = if is_compression {
        &["comprows"]
    } else {
        SCOPES
    };
    let (mut table, mut columns) = (None, Vec::new());
    if !reader.at_statement_end() && !endings.iter().any(|words| reader.sees(words)) {
        table = Some(reader.table_name()?);
        columns = reader.optional_names()?;
    }
    let has_ending = reader.eat_any(endings).is_some();
    Ok(match is_compression {
        true => Statement::AnalyzeCompression(AnalyzeCompression {
            table,
            columns,
            sample_rows: has_ending.then(|| sample_rows(reader)).transpose()?,
        }),
        false => Statement::Analyze(Analyze {
            table,
            columns,
            verbose,
        }),
    })
}

pub(super) fn sample_rows(reader: &mut Reader) -> Result<u32> {
    number_within(reader, "COMPROWS", 1000..=i32::MAX as u32)
}

pub(super) fn vacuum(reader: &mut Reader) -> Result<Vacuum> {
    let words = reader.eat_any(&["full", "sort only", "delete only", "reindex", "recluster"]);
    let form = match words {
        Some("sort only") => VacuumForm::SortOnly,
        Some("delete only") => VacuumForm::DeleteOnly,
        Some("reindex") => VacuumForm::Reindex,
        Some("recluster") => VacuumForm::Recluster,
        _ => VacuumForm::Full,
    };
    let takes_percent = !matches!(form, VacuumForm::Reindex | VacuumForm::Recluster);
    let words = words.unwrap_or_default().to_uppercase();
    let misuse = |reader: &Reader, message: String| {
        Err(SqlError::new(SqlState::SyntaxError, message).at(reader.position()))
    };
    if reader.sees("to") || reader.sees("boost") {
        return misuse(reader, "VACUUM needs a table before TO or BOOST".to_owned());
    }
    let table = match reader.at_statement_end() {
        true if takes_percent => None,
        true => return misuse(reader, format!("VACUUM {words} needs a table")),
        false => Some(reader.table_name()?),
    };
    let mut percent = DEFAULT_PERCENT;
    if reader.sees("to") && !takes_percent {
        return misuse(reader, format!("VACUUM {words} takes no threshold"));
    }
    if reader.eat("to") {
        percent = number_within(reader, "a threshold", 0..=100)?;
        reader.expect("percent")?;
    }
    Ok(Vacuum {
        form,
        table,
        percent: percent as u8,
        boost: reader.eat("boost"),
    })
}

pub(super) fn number_within(
    reader: &mut Reader,
    what: &str,
    range: RangeInclusive<u32>,
) -> Result<u32> {
    let position = reader.position();
    let number = u32::try_from(reader.integer::<i64>()?).ok();
    number
        .filter(|number| range.contains(number))
        .ok_or_else(|| {
            let message = format!("{what} must be from {} to {}", range.start(), range.end());
            SqlError::new(SqlState::InvalidParameterValue, message).at(position)
        })
}
