//! What a node's data directory knows of itself.

use std::path::Path;

use serde::{Deserialize, Serialize};
use slipher_common::ids::Reign;
use slipher_common::{Result, SqlError, SqlState, stored};
use uuid::Uuid;

const FILE_NAME: &str = "node";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Random, so that a wiped directory cannot pass for the one that held the rows.
    pub holder: Uuid,
    pub slice_count: u16,
    pub cluster: Option<Uuid>,
    /// The latest that it has served or sworn to.
    pub reign: Reign,
}

impl Identity {
    pub fn open(dir: &Path, slice_count: u16) -> Result<Self> {
        if let Some(identity) = stored::read_file(&dir.join(FILE_NAME))? {
            return Ok(identity);
        }
        let identity = Self {
            holder: Uuid::new_v4(),
            slice_count,
            cluster: None,
            reign: Reign::default(),
        };
        stored::create_dir(dir)?;
        stored::write_file(&dir.join(FILE_NAME), &identity)?;
        Ok(identity)
    }

    /// On `Ok`, the directory belongs to `cluster` and refuses earlier reigns, even after a crash.
    pub fn serve(&mut self, dir: &Path, cluster: Option<Uuid>, reign: Reign) -> Result<()> {
        if reign < self.reign {
            let message = "the leader has been replaced by a recovered one";
            return Err(SqlError::new(
                SqlState::ObjectNotInPrerequisiteState,
                message,
            ));
        }
        let next = Self {
            cluster: self.cluster.or(cluster),
            reign,
            ..*self
        };
        if next != *self {
            stored::write_file(&dir.join(FILE_NAME), &next)?;
            *self = next;
        }
        Ok(())
    }
}
