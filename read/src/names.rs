//! The names of columns: how they match, and how users' text stands in a message.

/// A name's characters without its padding, and with a space for a line break or another control character.
fn tidy_characters(name: &str) -> impl Iterator<Item = char> {
    let characters = name.trim().chars().filter(|&character| character != '\r');
    characters.map(|character| if character.is_control() { ' ' } else { character })
}

/// The name that a new table gives to a file's column.
pub fn tidy(name: &str) -> String {
    tidy_characters(name).collect()
}

/// The position of `name` among `names`: spelled the same, or else the same apart from case, padding and line breaks.
pub fn find(names: &[String], name: &str) -> Option<usize> {
    let folded = |text| tidy_characters(text).flat_map(char::to_lowercase);
    let exact = names.iter().position(|known| known == name);
    exact.or_else(|| names.iter().position(|known| folded(known).eq(folded(name))))
}

/// Names in quotes for a message, cut short if there are many.
pub fn listed(names: &[String]) -> String {
    const SHOWN: usize = 20;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| excerpt(name.as_bytes())).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The start of a user's text, quoted and escaped for a message.
pub fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(4 * SHOWN + 1)]);
    match start.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}…", &start[..end]),
        None => format!("{start:?}"),
    }
}
