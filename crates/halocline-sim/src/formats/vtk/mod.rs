//! VTK's XML formats: a frame is image data (`.vti`), and a collection (`.pvd`) lists the frames.

mod collection;
mod image;

pub(crate) use self::collection::Collection;
pub(crate) use self::image::{Image, PointArray};

/// `text` as the value of an attribute. What XML cannot hold becomes U+FFFD.
pub(crate) fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '&' | '<' | '>' | '"' | '\t' | '\n' | '\r' => format!("&#{};", u32::from(c)),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.to_string(),
        _ => c.to_string(),
    };
    text.chars().map(escaped).collect()
}
