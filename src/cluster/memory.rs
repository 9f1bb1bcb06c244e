//! `--memory`.

use anyhow::{Context, Result, ensure};
use sysinfo::System;

const MIN_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
pub struct MemoryArgs {
    /// A node's memory budget, such as 2GB [default: its part of 80% of the machine's]
    #[arg(long, env = "SLIPHER_MEMORY", value_name = "SIZE", value_parser = parse_size)]
    pub memory: Option<usize>,
}

fn parse_size(text: &str) -> Result<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    let bytes = usize::try_from(bytes.ok().context("expected a size such as 512MB or 2GB")?)?;
    ensure!(
        bytes >= MIN_BYTES,
        "expected at least {}MB",
        MIN_BYTES >> 20
    );
    Ok(bytes)
}

/// The default for each of `nodes` in this process. A container's limit counts as the machine's.
pub fn default_bytes(nodes: u16) -> Result<usize> {
    let mut system = System::new().context("could not size the memory: give --memory")?;
    system.refresh_memory();
    let limit = system.cgroup_limits().map(|limits| limits.total_memory);
    let total = limit.unwrap_or_else(|| system.total_memory());
    Ok((total as usize / 5 * 4 / usize::from(nodes)).max(MIN_BYTES))
}
