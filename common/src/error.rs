//! The one error type that reaches a client.
//!
//! A [`SqlError`] keeps its SQLSTATE on the way through DataFusion, Arrow and the network:
//! wrap it with `.into()`, and `SqlError::from` finds it again.

mod foreign;
mod spelling;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::spelling::near_miss;
use crate::ids::Term;
use crate::load::Rejection;

pub type Result<T, E = SqlError> = std::result::Result<T, E>;

macro_rules! sql_states {
    ($($name:ident = $code:literal,)*) => {
        /// A condition, under PostgreSQL's name for it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum SqlState {
            $($name,)*
        }

        impl SqlState {
            /// The five-character SQLSTATE.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$name => $code,)*
                }
            }
        }
    };
}

sql_states! {
    SuccessfulCompletion = "00000",
    Warning = "01000",
    TransactionResolutionUnknown = "08007",
    ProtocolViolation = "08P01",
    FeatureNotSupported = "0A000",
    InvalidGrantOperation = "0LP01",
    CardinalityViolation = "21000",
    DataException = "22000",
    StringDataRightTruncation = "22001",
    NumericValueOutOfRange = "22003",
    InvalidDatetimeFormat = "22007",
    DatetimeFieldOverflow = "22008",
    SubstringError = "22011",
    DivisionByZero = "22012",
    InvalidArgumentForNtileFunction = "22014",
    InvalidArgumentForNthValueFunction = "22016",
    InvalidRegularExpression = "2201B",
    InvalidArgumentForLogarithm = "2201E",
    InvalidArgumentForPowerFunction = "2201F",
    InvalidRowCountInLimitClause = "2201W",
    CharacterNotInRepertoire = "22021",
    InvalidParameterValue = "22023",
    InvalidEscapeSequence = "22025",
    InvalidTextRepresentation = "22P02",
    InvalidBinaryRepresentation = "22P03",
    BadCopyFileFormat = "22P04",
    NotNullViolation = "23502",
    UniqueViolation = "23505",
    ActiveSqlTransaction = "25001",
    ReadOnlySqlTransaction = "25006",
    NoActiveSqlTransaction = "25P01",
    InFailedSqlTransaction = "25P02",
    IdleInTransactionSessionTimeout = "25P03",
    InvalidSqlStatementName = "26000",
    InvalidAuthorizationSpecification = "28000",
    InvalidPassword = "28P01",
    DependentObjectsStillExist = "2BP01",
    InvalidCursorName = "34000",
    InvalidCatalogName = "3D000",
    InvalidSchemaName = "3F000",
    SerializationFailure = "40001",
    DeadlockDetected = "40P01",
    InsufficientPrivilege = "42501",
    SyntaxError = "42601",
    DuplicateColumn = "42701",
    AmbiguousColumn = "42702",
    UndefinedColumn = "42703",
    UndefinedObject = "42704",
    DuplicateObject = "42710",
    DuplicateAlias = "42712",
    DuplicateFunction = "42723",
    AmbiguousFunction = "42725",
    GroupingError = "42803",
    DatatypeMismatch = "42804",
    WrongObjectType = "42809",
    InvalidForeignKey = "42830",
    CannotCoerce = "42846",
    UndefinedFunction = "42883",
    GeneratedAlways = "428C9",
    ReservedName = "42939",
    UndefinedTable = "42P01",
    UndefinedParameter = "42P02",
    DuplicateCursor = "42P03",
    DuplicateDatabase = "42P04",
    DuplicatePreparedStatement = "42P05",
    DuplicateSchema = "42P06",
    DuplicateTable = "42P07",
    AmbiguousAlias = "42P09",
    InvalidColumnReference = "42P10",
    InvalidFunctionDefinition = "42P13",
    InvalidTableDefinition = "42P16",
    InvalidObjectDefinition = "42P17",
    WindowingError = "42P20",
    DiskFull = "53100",
    OutOfMemory = "53200",
    TooManyConnections = "53300",
    ProgramLimitExceeded = "54000",
    StatementTooComplex = "54001",
    TooManyColumns = "54011",
    TooManyArguments = "54023",
    ObjectNotInPrerequisiteState = "55000",
    ObjectInUse = "55006",
    CantChangeRuntimeParam = "55P02",
    QueryCanceled = "57014",
    AdminShutdown = "57P01",
    CannotConnectNow = "57P03",
    IdleSessionTimeout = "57P05",
    SystemError = "58000",
    IoError = "58030",
    UndefinedFile = "58P01",
    DuplicateFile = "58P02",
    ConfigFileError = "F0000",
    InternalError = "XX000",
    DataCorrupted = "XX001",
}

/// The message is a lowercase fact; the detail and the hint are sentences.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SqlError {
    pub state: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// Where in the statement's text, in characters from 1.
    pub position: Option<u32>,
    /// For a COPY that a row has failed.
    pub rejection: Option<Box<Rejection>>,
    /// Set if other nodes may succeed where one has failed: to the term that is over, or else to 0.
    pub lost: Option<Term>,
}

impl SqlError {
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self {
            state,
            message: message.into(),
            detail: None,
            hint: None,
            position: None,
            rejection: None,
            lost: None,
        }
    }

    /// Refuses a feature by name.
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(
            SqlState::FeatureNotSupported,
            format!("{feature} is not supported"),
        )
    }

    /// A bug of ours.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(
            SqlState::InternalError,
            format!("internal error: {message}"),
        )
    }

    /// A failed disk operation. `action` completes "could not ...".
    pub fn io(action: impl fmt::Display, cause: std::io::Error) -> Self {
        use std::io::ErrorKind;
        let state = match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => SqlState::DiskFull,
            ErrorKind::NotFound => SqlState::UndefinedFile,
            _ => SqlState::IoError,
        };
        let error = Self::new(state, format!("could not {action}: {cause}"));
        match state {
            SqlState::DiskFull => error.hint(
                "Free space on the disk of the data directory, or raise --memory to spill less.",
            ),
            _ => error,
        }
    }

    /// Whether it is what reading a missing, damaged or unreadable file gives.
    pub fn is_bad_file(&self) -> bool {
        use SqlState::{DataCorrupted, IoError, UndefinedFile};
        matches!(self.state, DataCorrupted | IoError | UndefinedFile)
    }

    /// The error for a caught panic.
    pub fn panicked(payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::internal(text.unwrap_or("panic"))
    }

    #[must_use]
    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.detail = Some(detail.into());
        self
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    #[must_use]
    pub fn at(mut self, position: u32) -> Self {
        self.position = Some(position);
        self
    }

    /// For an error in text other than the statement's own, where its position would mislead.
    #[must_use]
    pub fn unplaced(mut self) -> Self {
        self.position = None;
        self
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SqlError {}
