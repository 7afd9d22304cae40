//! Cuts a script into statements, without parsing them.

/// The length of the quoted text or comment at the start of `text`, or 1 for anything else. `None` if it never ends.
fn piece(text: &[u8], follows_word: bool) -> Option<usize> {
    let until =
        |from: usize, end: &[u8]| Some(from + text[from..].windows(end.len()).position(|at| at == end)? + end.len());
    match text {
        [b'\'' | b'"' | b'`', ..] => until(1, &text[..1]),
        [b'-', b'-', ..] => Some(until(2, b"\n").unwrap_or(text.len())),
        [b'e' | b'E', b'\'', ..] if !follows_word => {
            let mut at = 2;
            loop {
                match text.get(at..)? {
                    [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
                    [b'\'', ..] => return Some(at + 1),
                    _ => at += 1,
                }
            }
        }
        [b'/', b'*', ..] => {
            let (mut at, mut depth) = (2, 1);
            while depth > 0 {
                (at, depth) = match text.get(at..at + 2)? {
                    b"/*" => (at + 2, depth + 1),
                    b"*/" => (at + 2, depth - 1),
                    _ => (at + 1, depth),
                };
            }
            Some(at)
        }
        [b'$', rest @ ..] if !follows_word => match rest.iter().position(|&byte| !is_word(byte)) {
            Some(tag) if rest[tag] == b'$' => until(tag + 2, &text[..tag + 2]),
            _ => Some(1),
        },
        _ => Some(1),
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Where the first statement starts, after blanks, comments and empty statements, and where its semicolon is.
fn bounds(script: &str) -> (Option<usize>, Option<usize>) {
    let (text, mut start, mut at) = (script.as_bytes(), None, 0);
    while at < text.len() {
        let Some(length) = piece(&text[at..], at > 0 && is_word(text[at - 1])) else {
            return (start.or(Some(at)), None);
        };
        match text[at] {
            b';' if start.is_some() => return (start, Some(at)),
            b'-' | b'/' if length > 1 => {}
            b';' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => start = start.or(Some(at)),
        }
        at += length;
    }
    (start, None)
}

/// The first statement of `script` that a semicolon ends, and the text after that. `None` if there is none yet, which
/// tells a shell to read another line.
pub fn first_statement(script: &str) -> Option<(&str, &str)> {
    let (start, end) = bounds(script);
    Some((&script[start?..end?], &script[end? + 1..]))
}

/// The statements of a whole script, as slices of it. The last needs no semicolon, and empty ones are left out.
///
/// ```
/// let script = "SELECT ';'; -- a note; no more\n; SELECT 2";
/// assert_eq!(Vec::from_iter(furldb_sql::statements(script)), ["SELECT ';'", "SELECT 2"]);
/// ```
pub fn statements(mut script: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (start, end) = bounds(script);
        let statement;
        (statement, script) = script.split_at(end.unwrap_or(script.len()));
        Some(statement[start?..].trim_end())
    })
}
