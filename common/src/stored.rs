//! The envelope of stored metadata: one line with the format version and a checksum, then JSON.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Result, SqlError, SqlState};

const FORMAT_VERSION: u32 = 1;

pub fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>> {
    let mut text = serde_json::to_string(value).map_err(SqlError::internal)?;
    let checksum = xxh3_64(text.as_bytes());
    text.insert_str(0, &format!("slipher {FORMAT_VERSION} {checksum:016x}\n"));
    Ok(text.into_bytes())
}

/// `what` names the thing in errors.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let damaged = || SqlError::new(SqlState::DataCorrupted, format!("{what} is damaged"));
    let text = std::str::from_utf8(bytes).map_err(|_| damaged())?;
    let (header, json) = text.split_once('\n').ok_or_else(damaged)?;
    let ["slipher", version, checksum] = header.split(' ').collect::<Vec<_>>()[..] else {
        return Err(damaged());
    };
    if version.parse() != Ok(FORMAT_VERSION) {
        return Err(SqlError::new(
            SqlState::ObjectNotInPrerequisiteState,
            format!("{what} has format version {version}, and this release reads {FORMAT_VERSION}"),
        ));
    }
    if u64::from_str_radix(checksum, 16) != Ok(xxh3_64(json.as_bytes())) {
        return Err(damaged());
    }
    serde_json::from_str(json).map_err(|error| damaged().detail(error.to_string()))
}

/// `None` if there is no such file.
pub fn read_file<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let name = format!("file \"{}\"", path.display());
    match fs::read(path) {
        Ok(bytes) => decode(&bytes, &name).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(SqlError::io(format_args!("read {name}"), error)),
    }
}

/// On `Ok` the file survives a crash. After a crash meanwhile, it holds the old value or the new.
pub fn write_file<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    let bytes = encode(value)?;
    let draft = path.with_extension("draft");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(&bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    write().map_err(|error| SqlError::io(format_args!("write \"{}\"", path.display()), error))
}

/// Creates a directory and any missing parents, so that they survive a crash.
pub fn create_dir(path: &Path) -> Result<()> {
    let create = || {
        let path = std::path::absolute(path)?;
        let missing: Vec<_> = path.ancestors().take_while(|dir| !dir.exists()).collect();
        fs::create_dir_all(&path)?;
        missing.into_iter().try_for_each(sync_parent)
    };
    create().map_err(|error| SqlError::io(format_args!("create \"{}\"", path.display()), error))
}

/// Makes a new name durable: without this, a power cut can undo a create or a rename.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    match std::path::absolute(path)?.parent() {
        Some(parent) => File::open(parent)?.sync_all(),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_byte_is_refused() {
        let bytes = encode(&("orders", 7)).unwrap();
        assert_eq!(decode(&bytes, "it"), Ok(("orders".to_owned(), 7)));
        for position in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[position] ^= 1;
            assert!(decode::<(String, u32)>(&damaged, "it").is_err());
        }
    }

    #[test]
    fn a_later_format_is_named() {
        let error = decode::<u32>(b"slipher 2 0\n7", "the catalog").unwrap_err();
        assert!(error.message.contains("format version 2"), "{error}");
    }
}
