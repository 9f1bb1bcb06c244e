//! The arrays of PostgreSQL's catalog, which are held as their text.
//!
//! `{a,"b c"}` has subscripts from 1. A vector such as `1 2` has them from 0.

use crate::types::oid;

/// The types of item whose arrays clients are told of as such.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    SmallInt,
    Integer,
    Text,
}

impl Item {
    /// Its own, and that of its array type.
    pub fn oids(self) -> (u32, u32) {
        match self {
            Self::SmallInt => (oid::INT2, 1005),
            Self::Integer => (oid::INT4, 1007),
            Self::Text => (oid::TEXT, 1009),
        }
    }
}

pub struct Array {
    pub first_subscript: i64,
    pub items: Vec<Option<String>>,
}

impl Array {
    pub fn parse(text: &str) -> Self {
        let Some(inner) = text
            .trim()
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'))
        else {
            let items = text.split_whitespace().map(|item| Some(item.to_owned()));
            return Self {
                first_subscript: 0,
                items: items.collect(),
            };
        };
        let (mut items, mut rest) = (Vec::new(), inner.trim().chars().peekable());
        while rest.peek().is_some() {
            let (mut item, mut in_quotes, mut was_quoted) = (String::new(), false, false);
            while let Some(next) = rest.next().filter(|&next| in_quotes || next != ',') {
                match next {
                    '\\' => item.extend(rest.next()),
                    '"' => (in_quotes, was_quoted) = (!in_quotes, true),
                    ' ' if !in_quotes && (item.is_empty() || was_quoted) => {}
                    other => item.push(other),
                }
            }
            items.push(match was_quoted {
                true => Some(item),
                false => Some(item.trim_end().to_owned())
                    .filter(|item| !item.eq_ignore_ascii_case("null")),
            });
        }
        Self {
            first_subscript: 1,
            items,
        }
    }

    pub fn get(&self, subscript: i64) -> Option<&str> {
        self.items
            .get(usize::try_from(subscript.checked_sub(self.first_subscript)?).ok()?)?
            .as_deref()
    }

    pub fn text_of(items: impl IntoIterator<Item: ToString>) -> String {
        let items = items
            .into_iter()
            .map(|item| Self::item_text(&item.to_string()));
        format!("{{{}}}", Vec::from_iter(items).join(","))
    }

    pub fn item_text(item: &str) -> String {
        let is_special = |ch: char| ch.is_whitespace() || "{},\"\\".contains(ch);
        match item.is_empty() || item.eq_ignore_ascii_case("null") || item.contains(is_special) {
            true => format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\"")),
            false => item.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Array;

    #[test]
    fn awkward_items_survive_their_text() {
        let items = ["plain", "", "NULL", "a, b", "\"\\", "{}"];
        let text = Array::text_of(items);
        assert_eq!(text, r#"{plain,"","NULL","a, b","\"\\","{}"}"#);
        assert_eq!(
            Array::parse(&text).items,
            items.map(|item| Some(item.to_owned()))
        );
        assert_eq!(
            Array::parse("{ a , NULL }").items,
            [Some("a".to_owned()), None]
        );
        assert_eq!(
            (Array::parse("{7,8}").get(1), Array::parse("7 8").get(1)),
            (Some("7"), Some("8"))
        );
    }
}
