//! The threads that run operators, apart from those that answer calls.
//!
//! An operator can hold its thread for a long while. So long queries have threads of their own,
//! which the operating system sets aside whenever a short query or a call needs the core.
//! Maintenance gives way to both.

use slipher_common::{Result, SqlError};
use slipher_proto::Lane;
use tokio::runtime::{Builder, Handle};

/// Leaves a long query a tenth of a core that short ones keep busy.
const LONG_NICENESS: i32 = 10;
const BACKGROUND_NICENESS: i32 = 19;

/// For a whole process, however many nodes it has.
#[derive(Clone)]
pub struct Lanes {
    short: Handle,
    long: Handle,
    background: Handle,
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
            long: start("long-queries", || give_way(LONG_NICENESS))?,
            background: start("maintenance", || give_way(BACKGROUND_NICENESS))?,
        })
    }

    pub fn short(&self) -> Handle {
        self.get(Lane::Short)
    }

    pub(super) fn get(&self, lane: Lane) -> Handle {
        match lane {
            Lane::Short => self.short.clone(),
            Lane::Long => self.long.clone(),
            Lane::Background => self.background.clone(),
        }
    }
}

/// Elsewhere than on Linux, a priority is the whole process's.
fn give_way(niceness: i32) {
    if cfg!(target_os = "linux") {
        // A thread inherits its maker's priority, so count from the main thread's.
        let lowered = rustix::process::getpriority_process(Some(rustix::process::getpid()))
            .and_then(|main| rustix::process::setpriority_process(None, main + niceness));
        if let Err(error) = lowered {
            tracing::debug!(%error, "a thread keeps its priority");
        }
    }
}
