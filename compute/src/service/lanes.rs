//! The threads that run operators, apart from those that answer calls.
//!
//! An operator can hold its thread for a long while. So long queries have threads of their own,
//! which the operating system sets aside whenever a short query or a call needs the core.

use slipher_common::{Result, SqlError};
use tokio::runtime::{Builder, Handle};

/// For a whole process, however many nodes it has.
#[derive(Clone)]
pub struct Lanes {
    short: Handle,
    long: Handle,
}

impl Lanes {
    /// The threads last until the process exits.
    pub fn start(stack_bytes: usize) -> Result<Self> {
        let start = |name: &str, on_start: fn()| {
            let runtime = Builder::new_multi_thread()
                .thread_name(name)
                .thread_stack_size(stack_bytes)
                .on_thread_start(on_start)
                .enable_all()
                .build()
                .map_err(|cause| SqlError::io("start the query threads", cause))?;
            Ok::<_, SqlError>(Box::leak(Box::new(runtime)).handle().clone())
        };
        Ok(Self {
            short: start("short-queries", || {})?,
            long: start("long-queries", give_way)?,
        })
    }

    pub(super) fn get(&self, is_short: bool) -> Handle {
        if is_short { &self.short } else { &self.long }.clone()
    }
}

/// Elsewhere than on Linux, a priority is the whole process's.
fn give_way() {
    /// Leaves a long query a tenth of a core that short ones keep busy.
    const NICENESS: i32 = 10;
    if cfg!(target_os = "linux") {
        // A thread inherits its maker's priority, so count from the main thread's.
        let lowered = rustix::process::getpriority_process(Some(rustix::process::getpid()))
            .and_then(|main| rustix::process::setpriority_process(None, main + NICENESS));
        if let Err(error) = lowered {
            tracing::debug!(%error, "long queries keep their priority");
        }
    }
}
