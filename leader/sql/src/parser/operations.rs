//! ALTER CLUSTER, and the statements about snapshots.

use slipher_common::{Result, SqlError, SqlState};

use super::options::{ACCESS, Options};
use super::reader::Reader;
use crate::statement::{Operation, SnapshotCommand};

/// Returns `None`, having read nothing, if the statement is of another kind.
pub(super) fn parse(reader: &mut Reader) -> Result<Option<Operation>> {
    let command = if reader.eat("alter cluster") {
        return Ok(Some(
            match reader.expect_any(&["drop node", "set slices"])? {
                "drop node" => Operation::DropNode(reader.integer()?),
                _ => Operation::SetSlices(reader.integer()?),
            },
        ));
    } else if reader.eat("create snapshot") {
        SnapshotCommand::Create(name(reader)?)
    } else if reader.eat("drop snapshot") {
        SnapshotCommand::Drop(name(reader)?)
    } else if reader.eat("show snapshots") {
        SnapshotCommand::Show
    } else if reader.eat("restore cluster") {
        reader.expect("from snapshot")?;
        SnapshotCommand::RestoreCluster(name(reader)?)
    } else if reader.eat("restore table") {
        let source = reader.table_name()?;
        let target = reader.eat("as").then(|| reader.table_name()).transpose()?;
        reader.expect("from snapshot")?;
        SnapshotCommand::RestoreTable {
            snapshot: name(reader)?,
            target: target.unwrap_or_else(|| source.clone()),
            source,
        }
    } else {
        return Ok(None);
    };
    reader.expect("in")?;
    let location = reader.string()?;
    reader.confidential = true;
    let mut options = Options::default();
    while ACCESS.iter().any(|option| reader.sees(option)) {
        options.read(reader, &[])?;
    }
    Ok(Some(Operation::Snapshots {
        command,
        location,
        access: Box::new(options.access()?),
    }))
}

fn name(reader: &mut Reader) -> Result<String> {
    let position = reader.position();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    Some(reader.identifier()?)
        .filter(|name| name.bytes().all(is_plain))
        .ok_or_else(|| {
            let message =
                "a snapshot's name has only ASCII letters, digits, hyphens and underscores";
            SqlError::new(SqlState::InvalidParameterValue, message).at(position)
        })
}
