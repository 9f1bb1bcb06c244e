//! The system tables that show the nodes, and the copies that are missing.

use slipher_common::ids::SliceId;
use slipher_common::types::SqlType;
use slipher_transport::errand::Vitals;

use super::Viewer;
use super::values::{
    Values, bigints, booleans, integers, optional_bigints, remarks, texts, written,
};
use crate::cluster::{Health, NodeHealth};

pub fn stv_nodes(viewer: &Viewer) -> Vec<Values> {
    let Health { nodes, .. } = viewer.cluster.health();
    let nodes = || nodes.iter();
    let state = |node: &NodeHealth| match node {
        NodeHealth { is_up: false, .. } => "down",
        NodeHealth {
            is_leaving: true, ..
        } => "draining",
        NodeHealth {
            missing_files: 1.., ..
        } => "catching up",
        _ => "up",
    };
    let vital = |name, of: fn(Vitals) -> u64| {
        optional_bigints(name, nodes().map(|node| node.vitals.map(of)))
    };
    let list = |slices: &[SliceId]| Vec::from_iter(slices.iter().map(SliceId::to_string)).join(",");
    vec![
        integers("node", nodes().map(|node| u32::from(node.id.0))),
        remarks("address", nodes().map(|node| node.address.as_ref())),
        texts(
            "state",
            SqlType::Varchar(16),
            nodes().map(|node| Some(state(node))),
        ),
        written("serves_slices", nodes().map(|node| list(&node.serves))),
        written("holds_slices", nodes().map(|node| list(&node.holds))),
        bigints("files", nodes().map(|node| node.files)),
        bigints("missing_files", nodes().map(|node| node.missing_files)),
        booleans("keeps_catalog", nodes().map(|node| node.is_keeper)),
        vital("memory_budget_bytes", |it| it.memory_budget),
        vital("memory_used_bytes", |it| it.memory_used),
        vital("disk_bytes", |it| it.disk_size),
        vital("disk_free_bytes", |it| it.disk_free),
    ]
}

pub fn stv_slice_copies(viewer: &Viewer) -> Vec<Values> {
    let Health { slices, .. } = viewer.cluster.health();
    vec![
        integers(
            "slice",
            slices.keys().map(|slice| slice.map(|it| u32::from(it.0))),
        ),
        bigints("files", slices.values().map(|it| it.files)),
        bigints(
            "missing_copies",
            slices.values().map(|it| it.missing_copies),
        ),
        bigints(
            "unavailable_files",
            slices.values().map(|it| it.unavailable_files),
        ),
    ]
}
