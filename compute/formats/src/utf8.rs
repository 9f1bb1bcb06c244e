//! Refuses or replaces the bytes that are not UTF-8, alike in text, JSON and Parquet.

use slipher_common::{SqlError, SqlState};

/// In UTF-8, each of Unicode's noncharacters has one of these bytes.
pub fn may_have_noncharacter(text: &str) -> bool {
    memchr::memchr2(0xb7, 0xbf, text.as_bytes()).is_some()
}

/// Text of the same length. With a `replacement`, that also stands for Unicode's noncharacters.
pub fn mend(bytes: &[u8], replacement: Option<u8>) -> String {
    let stand_in = |bytes| std::iter::repeat_n(char::from(replacement.unwrap_or(b'?')), bytes);
    let is_noncharacter =
        |c: char| matches!(c, '\u{fdd0}'..='\u{fdef}') || c as u32 & 0xfffe == 0xfffe;
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match replacement.is_some() && is_noncharacter(c) {
                true => text.extend(stand_in(c.len_utf8())),
                false => text.push(c),
            }
        }
        text.extend(stand_in(chunk.invalid().len()));
    }
    text
}

#[cold]
pub fn invalid_utf8() -> SqlError {
    let message = "invalid byte sequence for encoding \"UTF8\"";
    SqlError::new(SqlState::CharacterNotInRepertoire, message)
        .hint("If the file is in Latin-1 and not UTF-8, add ENCODING ISO88591. ACCEPTINVCHARS replaces such bytes in a VARCHAR.")
}
