//! COPY FROM STDIN: passes the client's bytes to a load while it runs.
//!
//! The load takes the closing of its channel to mean that it has all the data. So on every way
//! out but CopyDone, the load is dropped first.

use std::pin::pin;

use bytes::Bytes;
use futures::future::BoxFuture;
use pgwire::messages::copy::CopyInResponse;
use slipher_common::{Result, SqlError, SqlState};
use tokio::sync::mpsc::Sender;

use crate::interrupt::{Outcome, catch_panic};
use crate::values::{Format, column_count};
use crate::wire::{Inbox, Wire, violation};

/// Returns the command tag.
pub async fn copy_in(
    wire: &mut Wire,
    columns: usize,
    data: Sender<Result<Bytes>>,
    done: BoxFuture<'static, Result<String>>,
) -> Outcome<String> {
    // As a local, this is dropped before the parameter `data`.
    let mut load = pin!(catch_panic(done));
    let formats = vec![Format::Text as i16; columns];
    let response = CopyInResponse::new(Format::Text as i8, column_count(columns)?, formats);
    wire.outbox.send(response)?;
    wire.flush_unless_cancelled().await?;

    // Drivers send a Sync behind Execute before they know that this is a COPY, and expect it to
    // be ignored. Reading on to their first data keeps an early failure from answering it.
    let first = tokio::select! {
        biased;
        chunk = next_chunk(&mut wire.inbox) => chunk?,
        error = wire.control.interrupted() => return Err(error.into()),
    };

    let mut early_tag = None;
    {
        let mut forwarding = pin!(forward(first, &mut wire.inbox, &data));
        loop {
            tokio::select! {
                biased;
                error = wire.control.interrupted() => return Err(error.into()),
                tag = &mut load, if early_tag.is_none() => early_tag = Some(tag?),
                forwarded = &mut forwarding => break forwarded?,
            }
        }
    }
    drop(data);
    match early_tag {
        Some(tag) => Ok(tag),
        None => wire.wait(load).await,
    }
}

async fn forward(
    mut next: Option<Bytes>,
    inbox: &mut Inbox,
    data: &Sender<Result<Bytes>>,
) -> Outcome {
    while let Some(chunk) = next {
        // If the load has stopped reading, its own result says why.
        let _ = data.send(Ok(chunk)).await;
        next = next_chunk(inbox).await?;
    }
    Ok(())
}

/// `None` at the end of the data.
async fn next_chunk(inbox: &mut Inbox) -> Outcome<Option<Bytes>> {
    use crate::wire::Request::{CopyData, CopyDone, CopyFail, Extended, Flush, Query, Sync};
    loop {
        match inbox.request().await? {
            CopyData(chunk) => return Ok(Some(chunk)),
            CopyDone => return Ok(None),
            CopyFail(reason) => {
                let message = format!("COPY from stdin failed: {}", reason?);
                return Err(SqlError::new(SqlState::QueryCanceled, message).into());
            }
            Flush | Sync => {}
            Query(_) | Extended(_) => {
                return Err(violation("unexpected message during COPY from stdin").into());
            }
        }
    }
}
