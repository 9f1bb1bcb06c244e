//! The statements that resize a cluster, back it up and restore it.

use slipher_common::load::S3Access;

use super::TableName;

#[derive(Clone, Debug)]
pub enum Operation {
    DropNode(u32),
    SetSlices(u32),
    Snapshots {
        command: SnapshotCommand,
        /// The folder or the prefix that holds them.
        location: String,
        access: Box<S3Access>,
    },
}

/// Each string is a snapshot's name, which is safe in a path.
#[derive(Clone, Debug)]
pub enum SnapshotCommand {
    Create(String),
    Drop(String),
    Show,
    RestoreCluster(String),
    RestoreTable {
        snapshot: String,
        source: TableName,
        target: TableName,
    },
}

impl Operation {
    pub fn tag(&self) -> &'static str {
        match self {
            Self::DropNode(_) | Self::SetSlices(_) => "ALTER CLUSTER",
            Self::Snapshots { command, .. } => match command {
                SnapshotCommand::Create(_) => "CREATE SNAPSHOT",
                SnapshotCommand::Drop(_) => "DROP SNAPSHOT",
                SnapshotCommand::Show => "SHOW",
                SnapshotCommand::RestoreCluster(_) => "RESTORE CLUSTER",
                SnapshotCommand::RestoreTable { .. } => "RESTORE TABLE",
            },
        }
    }

    pub fn is_listing(&self) -> bool {
        matches!(
            self,
            Self::Snapshots {
                command: SnapshotCommand::Show,
                ..
            }
        )
    }

    /// Whether a rollback could not undo it.
    pub fn runs_alone(&self) -> bool {
        !matches!(
            self,
            Self::Snapshots {
                command: SnapshotCommand::Show | SnapshotCommand::RestoreTable { .. },
                ..
            }
        )
    }
}
