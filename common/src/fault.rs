//! The places where a test can make a sync or a commit go wrong.

use std::io::{Error, ErrorKind, Result};

/// Runs `step` between the fail points `before-NAME` and `after-NAME`. Under `return(crash)` one
/// ends the process, under `return(full)` it reports a full disk, and under `return` a failed one.
pub fn around<T>(name: &str, step: impl FnOnce() -> Result<T>) -> Result<T> {
    point("before", name)?;
    let outcome = step()?;
    point("after", name).map(|()| outcome)
}

fn point(side: &str, name: &str) -> Result<()> {
    fail::fail_point!(&format!("{side}-{name}"), |fault| {
        tracing::warn!("a fault is injected {side} {name}");
        Err(match fault.as_deref() {
            Some("crash") => std::process::exit(1),
            Some("full") => ErrorKind::StorageFull.into(),
            _ => Error::other("the disk has failed"),
        })
    });
    Ok(())
}
