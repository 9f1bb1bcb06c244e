//! Tests of the `slipher` binary: real processes, driven over the wire as a user would.
//!
//! They are one program so that they link once. Each test starts a cluster of its own, on ports
//! that the system picks, and shows the servers' logs if it fails.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod advisor;
mod analyze;
mod benchmarks;
mod cancel;
mod commands;
mod concurrency;
mod copy;
mod dimensions;
mod encodings;
mod explain;
mod faults;
mod formats;
mod history;
mod keys;
mod limits;
mod load_options;
mod locks;
mod login;
mod movement;
mod placement;
mod processes;
mod queues;
mod recovery;
mod result_cache;
mod rewrites;
mod scripts;
mod spilling;
mod statements;
mod support;
mod transactions;
mod twins;
mod undo;
mod unload;
mod upkeep;
mod wire;
