//! Conversions between [`SqlError`] and the libraries' errors.

use std::error::Error;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

use super::{SqlError, SqlState};

impl From<SqlError> for DataFusionError {
    fn from(error: SqlError) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<SqlError> for ArrowError {
    fn from(error: SqlError) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

fn find_wrapped(error: &(dyn Error + 'static)) -> Option<SqlError> {
    std::iter::successors(Some(error), |&error| error.source())
        .find_map(|error| match error.downcast_ref::<std::io::Error>() {
            // Its `source` skips the error that it wraps.
            Some(io) => io.get_ref()?.downcast_ref::<SqlError>(),
            None => error.downcast_ref(),
        })
        .cloned()
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> Self {
        find_wrapped(&error).unwrap_or_else(|| match error.find_root() {
            DataFusionError::ArrowError(error, _) => from_arrow(error),
            DataFusionError::NotImplemented(text) => unimplemented(text),
            DataFusionError::Plan(text) => Self::new(SqlState::SyntaxError, text),
            DataFusionError::Execution(text) => Self::new(SqlState::DataException, text),
            DataFusionError::ResourcesExhausted(text) => Self::new(
                SqlState::OutOfMemory,
                "out of memory",
            )
            .detail(text)
            .hint(
                "Raise --memory or the queue's share of it, or aggregate fewer rows in one group.",
            ),
            DataFusionError::IoError(error) => Self::new(SqlState::IoError, error.to_string()),
            other => Self::internal(other.message()),
        })
    }
}

impl From<ArrowError> for SqlError {
    fn from(error: ArrowError) -> Self {
        find_wrapped(&error).unwrap_or_else(|| from_arrow(&error))
    }
}

fn from_arrow(error: &ArrowError) -> SqlError {
    match error {
        ArrowError::DivideByZero => SqlError::new(SqlState::DivisionByZero, "division by zero"),
        ArrowError::ArithmeticOverflow(text) => {
            SqlError::new(SqlState::NumericValueOutOfRange, "value out of range").detail(text)
        }
        ArrowError::CastError(text) | ArrowError::ParseError(text) => {
            SqlError::new(SqlState::InvalidTextRepresentation, text)
        }
        ArrowError::ComputeError(text) | ArrowError::InvalidArgumentError(text) => {
            SqlError::new(SqlState::DataException, text)
        }
        ArrowError::NotYetImplemented(text) => unimplemented(text),
        other => SqlError::internal(other),
    }
}

/// The libraries describe what they lack in terms of their own types, so that goes to the log.
fn unimplemented(text: &str) -> SqlError {
    tracing::debug!(cause = text, "refusing a statement");
    SqlError::unsupported("this form of the statement")
}
