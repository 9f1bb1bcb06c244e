//! A manifest: a JSON file that lists the files to load.

use serde::Deserialize;

use super::{FileAccess, InputFile};
use crate::load::S3Access;
use crate::{Result, SqlError, SqlState};

#[derive(Deserialize)]
struct Manifest {
    entries: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    url: String,
    #[serde(default)]
    mandatory: bool,
    #[serde(default)]
    meta: Meta,
}

#[derive(Default, Deserialize)]
struct Meta {
    content_length: Option<u64>,
}

impl FileAccess {
    /// The files that the manifest at `location` lists, less the missing ones that may be.
    pub async fn list_manifest(&self, location: &str, access: &S3Access) -> Result<Vec<InputFile>> {
        let Manifest { entries } = self.read_document(location, access, "manifest").await?;
        let urls = Vec::from_iter(entries.iter().map(|entry| &*entry.url));
        let mut files = Vec::new();
        for (
            Listed {
                url,
                mandatory,
                meta,
            },
            found,
        ) in entries.iter().zip(self.find(&urls, access).await?)
        {
            match (found, meta.content_length) {
                (Some(file), Some(listed)) if listed != file.size => {
                    let message = format!(
                        "\"{url}\" has {} bytes, and its manifest says {listed}",
                        file.size
                    );
                    return Err(SqlError::new(SqlState::BadCopyFileFormat, message));
                }
                (None, _) if *mandatory => {
                    let message = format!("mandatory file \"{url}\" does not exist");
                    return Err(SqlError::new(SqlState::UndefinedFile, message));
                }
                (found, _) => files.extend(found),
            }
        }
        if files.is_empty() {
            let message = format!("manifest \"{location}\" lists no file that exists");
            return Err(SqlError::new(SqlState::UndefinedFile, message));
        }
        Ok(files)
    }
}
