//! Searches for the cheapest tree of joins.
//!
//! A small group gets the best bushy tree, by dynamic programming over its subsets. A larger one
//! repeatedly takes the cheapest next join until it is small. Neither search joins unrelated inputs
//! while it has a choice.

use std::rc::Rc;

use datafusion::common::{Result, internal_datafusion_err};
use slipher_common::checkpoint::checkpoint;

use super::graph::Graph;
use super::{Inputs, is_subset};

/// The exhaustive search looks at about 3^n / 2 pairs.
const MAX_EXHAUSTIVE_INPUTS: usize = 10;

// Costs of one row, relative to a row of a join's output. Probing is cheap because the build
// side's keys discard most rows that have no match while they are scanned.
const BUILD_COST: f64 = 2.0;
const PROBE_COST: f64 = 0.5;
const MOVE_COST: f64 = 1.0;

pub struct Tree {
    pub inputs: Inputs,
    pub rows: f64,
    pub children: Option<(Rc<Tree>, Rc<Tree>)>,
    cost: f64,
    /// The inputs that share a condition with one of ours, and ours.
    neighbours: Inputs,
    replicated: bool,
}

pub fn cheapest(graph: &Graph) -> Result<Rc<Tree>> {
    let leaves = graph.nodes.iter().enumerate().map(|(input, node)| {
        Rc::new(Tree {
            inputs: 1 << input,
            rows: node.estimate.rows,
            children: None,
            cost: 0.0,
            neighbours: graph.neighbours(input),
            replicated: node.estimate.replicated,
        })
    });
    let best = greedy(graph, leaves.collect(), MAX_EXHAUSTIVE_INPUTS)
        .and_then(|trees| exhaustive(graph, &trees).or_else(|| greedy(graph, trees, 1)?.pop()));
    best.ok_or_else(|| internal_datafusion_err!("joins depend on each other"))
}

fn exhaustive(graph: &Graph, trees: &[Rc<Tree>]) -> Option<Rc<Tree>> {
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << trees.len()];
    for (position, tree) in trees.iter().enumerate() {
        best[1 << position] = Some(Rc::clone(tree));
    }
    for set in (1..best.len()).filter(|set| !set.is_power_of_two()) {
        let mut winner: Option<Tree> = None;
        // Each split is seen once, as the part without the lowest input.
        let others = set & (set - 1);
        let mut part = others;
        while part != 0 {
            if let (Some(a), Some(b)) = (&best[set ^ part], &best[part])
                && let Some(pair) = Pair::new(graph, a, b)
                && (pair.is_related() || pair.is_complete())
            {
                // One size for a set, however it is split, keeps its trees comparable.
                let rows = winner
                    .as_ref()
                    .map_or_else(|| pair.rows(), |tree| tree.rows);
                if winner
                    .as_ref()
                    .is_none_or(|tree| pair.total_cost(rows) < tree.cost)
                {
                    winner = Some(pair.join(rows));
                }
            }
            part = (part - 1) & others;
        }
        best[set] = winner.map(Rc::new);
    }
    best.pop().flatten()
}

/// Joins `trees` until at most `limit` are left.
fn greedy(graph: &Graph, mut trees: Vec<Rc<Tree>>, limit: usize) -> Option<Vec<Rc<Tree>>> {
    while trees.len() > limit {
        let pairs = trees.iter().enumerate().flat_map(|(i, a)| {
            let later = trees.iter().skip(i + 1);
            later.filter_map(move |b| Pair::new(graph, a, b))
        });
        let mut pairs: Vec<_> = pairs.collect();
        if pairs.iter().any(Pair::is_related) {
            pairs.retain(Pair::is_related);
        }
        // Ranking by growth takes the joins that shrink their input first, however large it is.
        let ranked = pairs.iter().map(|pair| {
            let larger = pair.left.rows.max(pair.right.rows);
            (pair.cost(pair.rows()) / larger, pair)
        });
        let (_, next) = ranked.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let joined = next.join(next.rows());
        trees.retain(|tree| tree.inputs & joined.inputs == 0);
        trees.push(Rc::new(joined));
    }
    Some(trees)
}

/// Two trees that may be joined. If one is an attachment, it is on the right.
struct Pair<'a> {
    graph: &'a Graph,
    left: &'a Rc<Tree>,
    right: &'a Rc<Tree>,
}

impl<'a> Pair<'a> {
    fn new(graph: &'a Graph, a: &'a Rc<Tree>, b: &'a Rc<Tree>) -> Option<Self> {
        checkpoint();
        let (left, right, needs) = match (graph.attachment(a.inputs), graph.attachment(b.inputs)) {
            (None, None) => (a, b, 0),
            (None, Some(attachment)) => (a, b, attachment.needs),
            (Some(attachment), None) => (b, a, attachment.needs),
            (Some(_), Some(_)) => return None,
        };
        is_subset(needs, left.inputs).then_some(Self { graph, left, right })
    }

    fn is_related(&self) -> bool {
        self.left.neighbours & self.right.inputs != 0
    }

    /// Whether neither side has anything related left to join.
    fn is_complete(&self) -> bool {
        self.left.neighbours == self.left.inputs && self.right.neighbours == self.right.inputs
    }

    fn rows(&self) -> f64 {
        self.graph.rows(self.left, self.right)
    }

    /// The cost of this join alone.
    fn cost(&self, rows: f64) -> f64 {
        let (left, right) = (self.left, self.right);
        let (smaller, larger) = (left.rows.min(right.rows), left.rows.max(right.rows));
        let matching = match self.graph.has_keys(left.inputs, right.inputs) {
            true => BUILD_COST * smaller + PROBE_COST * larger,
            false => smaller * larger,
        };
        let stays = left.replicated
            || right.replicated
            || self.graph.is_colocated(left.inputs, right.inputs);
        matching + rows + if stays { 0.0 } else { MOVE_COST * smaller }
    }

    fn total_cost(&self, rows: f64) -> f64 {
        self.left.cost + self.right.cost + self.cost(rows)
    }

    fn join(&self, rows: f64) -> Tree {
        Tree {
            inputs: self.left.inputs | self.right.inputs,
            rows,
            children: Some((Rc::clone(self.left), Rc::clone(self.right))),
            cost: self.total_cost(rows),
            neighbours: self.left.neighbours | self.right.neighbours,
            replicated: self.left.replicated && self.right.replicated,
        }
    }
}
