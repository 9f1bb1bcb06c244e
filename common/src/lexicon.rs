//! How SQL text is cut into words and strings, and how to write those back.

use serde::{Deserialize, Serialize};

/// Those that Redshift reserves. Slipher's own grammar needs only some of them.
pub const RESERVED_WORDS: &str = "aes128 aes256 all allowoverwrite analyse analyze and any array as asc \
    authorization az64 backup between binary blanksasnull both bytedict bzip2 case cast check collate \
    column constraint create credentials cross current_date current_time current_timestamp \
    current_user current_user_id default deferrable deflate defrag delta delta32k desc disable \
    distinct do else emptyasnull enable encode encrypt encryption end except explicit false for \
    foreign freeze from full globaldict256 globaldict64k grant group gzip having identity ignore \
    ilike in initially inner intersect interval into is isnull join leading left like limit \
    localtime localtimestamp lun luns lzo lzop minus mostly16 mostly32 mostly8 natural new not \
    notnull null nulls off offline offset oid old on only open or order outer overlaps parallel \
    partition percent permissions pivot placing primary raw readratio recover references rejectlog \
    resort respect restore right select session_user similar snapshot some sysdate system table tag \
    tdes text255 text32k then timestamp to top trailing true truncatecolumns union unique unnest \
    unpivot user using values verbose wallet when where with without";

/// Text that is stored keeps the one that it was written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lexicon {
    /// Whether quoted identifiers keep their capitals.
    pub case_sensitive: bool,
    /// Whether a backslash in a plain string stands for itself.
    pub conforming_strings: bool,
}

impl Lexicon {
    pub const CASE_SETTING: &str = "enable_case_sensitive_identifier";
    pub const STRINGS_SETTING: &str = "standard_conforming_strings";
    /// For text whose identifiers have been folded already.
    pub const FOLDED: Self = Self {
        case_sensitive: true,
        conforming_strings: false,
    };

    /// As it is after a SET, or with no value a RESET.
    pub fn after(mut self, setting: &str, value: Option<&str>) -> Self {
        let is_on = matches!(
            value.map(str::to_lowercase).as_deref(),
            Some("on" | "true" | "yes" | "1")
        );
        match setting {
            Self::CASE_SETTING => self.case_sensitive = is_on,
            Self::STRINGS_SETTING => self.conforming_strings = is_on,
            "all" => self = Self::default(),
            _ => {}
        }
        self
    }
}

/// For the default lexicon, in which a backslash escapes.
pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// The name as a statement must spell it: in quotes, unless it reads the same without.
pub fn quote_identifier(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase() || first == '_')
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED_WORDS.split(' ').any(|word| word == name);
    match is_plain {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}
