//! The paths of a jsonpaths file, such as `$.tags[0]` or `$['a b']['c']`.

use serde::{Deserialize, Serialize};

use crate::text::parse::excerpt;
use crate::{Result, SqlError, SqlState};

/// With no step, the whole row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonPath(pub Vec<JsonStep>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonStep {
    Key(String),
    Index(usize),
}

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self> {
        steps(text.trim()).map(Self).ok_or_else(|| {
            let message = format!("invalid JSONPath \"{}\"", excerpt(text.as_bytes()));
            SqlError::new(SqlState::InvalidParameterValue, message)
                .hint("Write it as $.name, $['name'] or $.name[0], with no wildcard or filter.")
        })
    }
}

fn steps(text: &str) -> Option<Vec<JsonStep>> {
    let (mut rest, mut steps) = (text.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(inner) = rest.strip_prefix('[') {
            bracketed(inner)?
        } else {
            let inner = rest.strip_prefix('.')?;
            let (key, rest) = inner.split_at(inner.find(['.', '[']).unwrap_or(inner.len()));
            (!matches!(key, "" | "*")).then(|| (JsonStep::Key(key.to_owned()), rest))?
        };
        steps.push(step);
    }
    Some(steps)
}

fn bracketed(inner: &str) -> Option<(JsonStep, &str)> {
    for (opening, closing) in [('\'', "']"), ('"', "\"]")] {
        if let Some(quoted) = inner.strip_prefix(opening) {
            let (key, rest) = quoted.split_once(closing)?;
            return Some((JsonStep::Key(key.to_owned()), rest));
        }
    }
    let (index, rest) = inner.split_once(']')?;
    Some((JsonStep::Index(index.parse().ok()?), rest))
}
