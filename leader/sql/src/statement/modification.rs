//! The statements that add, change, remove and export rows.

use slipher_common::access::Privileges;
use slipher_common::files::{Encryption, InputFile};
use slipher_common::lexicon::Lexicon;
use slipher_common::load::{CopySource, FileFormat, S3Access};
use slipher_common::unload::UnloadLayout;
use sqlparser::ast::{Expr, Query, SetExpr, TableFactor, TableWithJoins, With};

use super::TableName;
use crate::parser::LongValues;

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: TableName,
    /// Empty if the statement lists none.
    pub columns: Vec<String>,
    pub rows: InsertRows,
    /// For ON CONFLICT DO NOTHING.
    pub on_conflict: Option<ConflictTarget>,
}

#[derive(Clone, Debug)]
pub enum InsertRows {
    Defaults,
    Query(Box<Query>),
    Long(LongValues),
}

impl InsertRows {
    /// Whether the statement puts them in an order.
    pub fn are_ordered(&self) -> bool {
        match self {
            Self::Defaults => false,
            Self::Query(query) => {
                query.order_by.is_some() || matches!(*query.body, SetExpr::Values(_))
            }
            Self::Long(_) => true,
        }
    }
}

/// The keys under which a row that is there already is passed over.
#[derive(Clone, Debug)]
pub enum ConflictTarget {
    AnyKey,
    Columns(Vec<String>),
    Named(String),
}

#[derive(Clone, Debug)]
pub struct Copy {
    pub table: TableName,
    /// Empty if the statement lists none.
    pub columns: Vec<String>,
    pub source: CopySource,
    pub format: FileFormat,
    /// Whether the input has values for IDENTITY columns.
    pub explicit_ids: bool,
    pub comp_update: Option<CompUpdate>,
    /// It fails once it has rejected this many rows.
    pub max_errors: u64,
    pub no_load: bool,
}

#[derive(Clone, Debug)]
pub enum JobCommand {
    Create(Box<NewJob>),
    Alter {
        name: String,
        is_auto: bool,
    },
    Run {
        name: String,
        /// Those to load, if they are new. A client's statement has the prefix listed instead.
        files: Option<Vec<InputFile>>,
    },
    Drop(String),
}

#[derive(Clone, Debug)]
pub struct NewJob {
    pub name: String,
    pub is_auto: bool,
    pub copy: Copy,
    /// Those of `copy`. They hold no secret.
    pub location: String,
    pub access: S3Access,
    /// That of `copy`, as it was written.
    pub text: String,
    pub lexicon: Lexicon,
}

#[derive(Clone, Debug)]
pub struct Unload {
    pub query: Box<Query>,
    pub location: String,
    pub access: S3Access,
    pub encryption: Option<Encryption>,
    pub layout: UnloadLayout,
    pub partition_by: Vec<String>,
    /// Whether the files have the columns of `partition_by` too.
    pub includes_partition: bool,
    pub manifest: Option<ManifestForm>,
    pub existing: ExistingFiles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ManifestForm {
    Short,
    Verbose,
}

/// What an UNLOAD does about files that are under its prefix already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExistingFiles {
    Refuse,
    Overwrite,
    Remove,
}

/// How a COPY into an empty table replaces the encodings of its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompUpdate {
    Preset,
    Sample {
        /// Over all slices.
        rows: Option<u32>,
        /// COMPROWS alone leaves a table that names any encoding but RAW.
        only_if_raw: bool,
    },
}

/// UPDATE, DELETE or MERGE.
#[derive(Clone, Debug)]
pub struct Modify {
    pub with: Option<With>,
    pub table: TableName,
    pub alias: Option<String>,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// UPDATE or DELETE.
    Searched {
        action: Action,
        from: Vec<TableWithJoins>,
        condition: Option<Expr>,
    },
    /// With no clauses, REMOVE DUPLICATES.
    Merge {
        source: Box<TableFactor>,
        on: Expr,
        clauses: Vec<MergeClause>,
    },
}

#[derive(Clone, Debug)]
pub struct MergeClause {
    pub condition: Option<Expr>,
    /// An insert is for the source rows that match nothing, and the others are for the matches.
    pub action: Action,
}

/// Any value may be DEFAULT.
#[derive(Clone, Debug)]
pub enum Action {
    Update {
        columns: Vec<String>,
        values: Vec<Expr>,
    },
    /// `columns` is empty if the statement lists none.
    Insert {
        columns: Vec<String>,
        values: Vec<Expr>,
    },
    Delete,
}

impl Action {
    pub(crate) fn values(&self) -> &[Expr] {
        match self {
            Self::Update { values, .. } | Self::Insert { values, .. } => values,
            Self::Delete => &[],
        }
    }
}

impl Form {
    /// All that are not inside FROM.
    pub(crate) fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        fn values(action: &mut Action) -> &mut [Expr] {
            match action {
                Action::Update { values, .. } | Action::Insert { values, .. } => values,
                Action::Delete => &mut [],
            }
        }
        match self {
            Self::Searched {
                action, condition, ..
            } => condition.iter_mut().chain(values(action)).collect(),
            Self::Merge { on, clauses, .. } => {
                let clauses = clauses.iter_mut().flat_map(|clause| {
                    clause
                        .condition
                        .iter_mut()
                        .chain(values(&mut clause.action))
                });
                clauses.chain([on]).collect()
            }
        }
    }
}

impl Modify {
    /// What it takes on its table. As in Redshift, choosing rows counts as reading them.
    pub fn privileges(&self) -> Privileges {
        let of = |action: &Action| match action {
            Action::Update { .. } => Privileges::UPDATE,
            Action::Insert { .. } => Privileges::INSERT,
            Action::Delete => Privileges::DELETE,
        };
        match &self.form {
            Form::Searched {
                action: Action::Delete,
                from,
                condition: None,
            } if from.is_empty() => Privileges::DELETE,
            Form::Searched { action, .. } => of(action) | Privileges::SELECT,
            Form::Merge { clauses, .. } if clauses.is_empty() => {
                Privileges::SELECT | Privileges::INSERT | Privileges::UPDATE | Privileges::DELETE
            }
            Form::Merge { clauses, .. } => {
                (clauses.iter()).fold(Privileges::SELECT, |all, clause| all | of(&clause.action))
            }
        }
    }

    /// The statement's first word.
    pub fn verb(&self) -> &'static str {
        match &self.form {
            Form::Searched {
                action: Action::Delete,
                ..
            } => "DELETE",
            Form::Searched { .. } => "UPDATE",
            Form::Merge { .. } => "MERGE",
        }
    }
}
