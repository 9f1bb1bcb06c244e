//! Moves whole files: from other nodes, and to and from backups. None is stored unless it is sound.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use slipher_common::files::{Destination, Opener, blocking};
use slipher_common::ids::FileId;
use slipher_common::{Result, fault};
use slipher_transport::FileBytes;
use slipher_transport::errand::Source;
use slipher_transport::peers::Peers;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use crate::slice::{Disk, failed};

const PART_BYTES: usize = 512 << 10;

pub async fn read(disk: &Disk, file: FileId) -> Result<FileBytes> {
    let path = disk.path_of(file);
    let handle = fault::around("copy-read", || std::fs::File::open(&path));
    let handle = File::from_std(handle.map_err(failed("read file", &path))?);
    let parts = ReaderStream::with_capacity(handle, PART_BYTES);
    Ok(parts
        .map_err(move |cause| failed("read file", &path)(cause))
        .boxed())
}

pub async fn verify(disk: &Disk, file: FileId) -> Result<()> {
    let path = disk.path_of(file);
    blocking(move || slipher_segment::verify(&path, file)).await
}

/// The inner error is the source's fault.
pub async fn fetch(
    disk: &Arc<Disk>,
    peers: &Peers,
    file: FileId,
    source: Source,
) -> Result<Result<()>> {
    let draft = disk.draft()?;
    let path = draft.path().to_owned();
    let unwritable = |cause| failed("write file", &path)(cause);
    let mut out = File::from_std(draft.reopen().map_err(unwritable)?);
    let parts = async {
        match source {
            Source::Node(node) => peers.get(&node)?.read_file(file).await,
            Source::Backup(backup) => {
                let (folders, access, input) = *backup;
                let reader = Opener::new(folders, access).open(&input).await?;
                Ok(reader.blocks(0..input.size))
            }
        }
    };
    let mut parts = futures::TryFutureExt::try_flatten_stream(parts).boxed();
    while let Some(part) = parts.next().await {
        match part {
            Ok(bytes) => out.write_all(&bytes).await.map_err(unwritable)?,
            Err(error) => return Ok(Err(error)),
        }
    }
    out.flush().await.map_err(unwritable)?;
    let disk = Arc::clone(disk);
    blocking(move || match slipher_segment::verify(draft.path(), file) {
        Ok(()) => disk.keep(file, draft).map(Ok),
        Err(damage) => Ok(Err(damage)),
    })
    .await
}

/// The inner error is the fault of this node's copy.
pub async fn export(
    disk: &Disk,
    file: FileId,
    destination: &Destination,
    name: &str,
) -> Result<Result<()>> {
    if let Err(damage) = verify(disk, file).await {
        return Ok(Err(damage));
    }
    let (mut parts, mut out) = (
        read(disk, file).await?,
        destination.create(name, None).await?,
    );
    while let Some(bytes) = parts.try_next().await? {
        out.write(&bytes).await?;
    }
    out.finish().await.map(|_| Ok(()))
}
