//! Reads the numbers out of EXPLAIN ANALYZE.

use std::fmt;

pub struct Plan {
    lines: Vec<String>,
}

impl Plan {
    pub fn new(lines: Vec<String>) -> Self {
        Self { lines }
    }

    /// The numbers in the detail line `label` of the first operator whose line holds `operator`.
    pub fn detail(&self, operator: &str, label: &str) -> Vec<u64> {
        let is_operator = |line: &str| line.contains("XN ");
        self.lines
            .iter()
            .skip_while(|line| !(is_operator(line) && line.contains(operator)))
            .skip(1)
            .take_while(|line| !is_operator(line))
            .find_map(|line| numbers_after(label, line))
            .unwrap_or_else(|| panic!("no {operator:?} with {label:?} in:\n{self}"))
    }

    /// The bytes that crossed between nodes in all steps together.
    pub fn bytes_moved(&self) -> u64 {
        self.total("Moved:")
    }

    pub fn zones_read(&self) -> u64 {
        self.total("Zones:")
    }

    fn total(&self, label: &str) -> u64 {
        let numbers = self
            .lines
            .iter()
            .filter_map(|line| numbers_after(label, line));
        numbers.map(|numbers| numbers[0]).sum()
    }
}

fn numbers_after(label: &str, line: &str) -> Option<Vec<u64>> {
    let words = line.trim_start().strip_prefix(label)?.split_whitespace();
    Some(words.filter_map(|word| word.parse().ok()).collect())
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines.join("\n"))
    }
}
