//! Tests of the `slipher` binary: real processes, driven over the wire as a user would.
//!
//! They are one program so that they link once. Each test starts a cluster of its own, on ports
//! that the system picks, and shows the servers' logs if it fails.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod access;
mod advisor;
mod analyze;
mod benchmarks;
mod cancel;
mod chaos;
mod commands;
mod concurrency;
mod copy;
mod copy_jobs;
mod copy_out;
mod damage;
mod dimensions;
mod encodings;
mod explain;
mod external;
mod failover;
mod faults;
mod formats;
mod history;
mod http;
mod keys;
mod leader_loss;
mod limits;
mod load_options;
mod load_progress;
mod locks;
mod login;
mod long_statements;
mod movement;
mod placement;
mod ports;
mod processes;
mod queues;
mod recovery;
mod resize;
mod result_cache;
mod rewrites;
mod scripts;
mod snapshots;
mod spilling;
mod statements;
mod support;
mod tokio_client;
mod transactions;
mod tutorial;
mod twins;
mod undo;
mod unload;
mod upkeep;
mod wire;
