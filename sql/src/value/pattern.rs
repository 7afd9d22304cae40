//! PostgreSQL's three kinds of pattern, translated for the `regex` crate and the engine.

use std::iter::Peekable;
use std::str::Chars;

use datafusion::error::Result;

use crate::error::refuse;

/// What a regular expression starts with whose rest is in the syntax of the `regex` crate, as the Rust API's are.
pub(crate) const RUST_SYNTAX: &str = furldb::plumbing::parts::Sql::RUST_SYNTAX;

fn escape_character(escape: &str) -> Result<Option<char>> {
    if escape.chars().count() > 1 {
        refuse!("the escape {escape:?} must be one character, or empty");
    }
    Ok(escape.chars().next())
}

/// A `LIKE` pattern with the backslash in place of its own escape character.
pub(crate) fn like(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
    let mut translated = String::with_capacity(pattern.len());
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next() {
                Some(plain @ ('%' | '_' | '\\')) => translated.extend(['\\', plain]),
                Some(plain) => translated.push(plain),
                None => refuse!("the pattern {pattern:?} ends with its escape character; write that twice"),
            },
            '\\' => translated.push_str(r"\\"),
            _ => translated.push(character),
        }
    }
    Ok(translated)
}

/// A pattern of `SIMILAR TO` as one of PostgreSQL's regular expressions.
pub(crate) fn similar(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
    let mut translated = String::from("^(?:");
    let mut characters = pattern.chars();
    let mut open_brackets = 0;
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next() {
                Some('"') => {
                    refuse!("the pattern {pattern:?} marks a part with double quotes; use substring with ~ syntax")
                }
                next => translated.extend(next.into_iter().flat_map(|plain| ['\\', plain])),
            },
            '\\' => translated.push_str(r"\\"),
            '[' if open_brackets == 0 || characters.as_str().starts_with(':') => {
                open_brackets += 1;
                translated.push('[');
            }
            ']' if open_brackets > 0 => {
                // The first character of a class does not close it.
                open_brackets -= usize::from(!translated.ends_with('[') && !translated.ends_with("[^"));
                translated.push(']');
            }
            _ if open_brackets > 0 => translated.push(character),
            '%' => translated.push_str(".*"),
            '_' => translated.push('.'),
            '(' => translated.push_str("(?:"),
            '.' | '^' | '$' => translated.extend(['\\', character]),
            _ => translated.push(character),
        }
    }
    Ok(translated + ")$")
}

/// A regular expression of PostgreSQL's in the syntax of the `regex` crate. What means the same in both is unchanged.
pub(crate) fn regular(pattern: &str, flags: &str) -> Result<String> {
    let mut translator =
        Translator { pattern, ignores_case: false, dot_takes_newline: true, by_lines: false, is_plain: false };
    translator.set_flags(flags)?;
    let body = if let Some(body) = pattern.strip_prefix(RUST_SYNTAX) {
        body.to_string()
    } else if let Some(text) = pattern.strip_prefix("***=") {
        regex::escape(text)
    } else {
        let mut body = pattern.strip_prefix("***:").unwrap_or(pattern);
        if let Some((options, rest)) = body.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
            && options.bytes().all(|option| option.is_ascii_alphabetic())
            && !translator.is_plain
        {
            translator.set_flags(options)?;
            body = rest;
        }
        if translator.is_plain { regex::escape(body) } else { translator.translate(body)? }
    };
    let case = if translator.ignores_case { "(?i)" } else { "" };
    let lines = if translator.by_lines { "(?m)" } else { "" };
    Ok(format!("{case}{lines}{body}"))
}

/// The pattern that SQL needs for an expression in the syntax of the `regex` crate.
pub(crate) fn from_rust_syntax(expression: &str) -> String {
    match regular(expression, "") {
        Ok(translated) if translated == expression => translated,
        _ => format!("{RUST_SYNTAX}{expression}"),
    }
}

struct Translator<'a> {
    pattern: &'a str,
    ignores_case: bool,
    /// Also whether `[^a]` does.
    dot_takes_newline: bool,
    /// Whether `^` and `$` match at each line.
    by_lines: bool,
    is_plain: bool,
}

type Rest<'a> = Peekable<Chars<'a>>;

impl Translator<'_> {
    fn set_flags(&mut self, flags: &str) -> Result<()> {
        for flag in flags.chars() {
            match flag {
                'i' | 'c' => self.ignores_case = flag == 'i',
                'n' | 'm' | 'p' | 'w' | 's' => {
                    self.dot_takes_newline = matches!(flag, 'w' | 's');
                    self.by_lines = matches!(flag, 'n' | 'm' | 'w');
                }
                'q' => self.is_plain = true,
                't' => {}
                _ => refuse!("a regular expression has no flag {flag:?} here; the flags are i, c, n, m, p, w, s and q"),
            }
        }
        Ok(())
    }

    fn invalid<T>(&self, reason: &str) -> Result<T> {
        refuse!("the regular expression {:?} cannot be used: {reason}", self.pattern)
    }

    fn translate(&self, body: &str) -> Result<String> {
        let mut out = String::with_capacity(body.len());
        let mut rest = body.chars().peekable();
        // Whether there is something for a quantifier to repeat.
        let mut follows_atom = false;
        while let Some(character) = rest.next() {
            let is_bound = character == '{' && rest.peek().is_some_and(char::is_ascii_digit);
            if is_bound || matches!(character, '*' | '+' | '?') {
                if !follows_atom {
                    return self.invalid(&format!("its {character} has nothing to repeat"));
                }
                out.push(character);
                if is_bound {
                    out.extend(std::iter::from_fn(|| rest.next_if(|&next| next != '}')));
                    out.extend(rest.next());
                }
                out.extend(rest.next_if_eq(&'?'));
                follows_atom = false;
                continue;
            }
            follows_atom = !matches!(character, '(' | '|' | '^' | '$');
            match character {
                '.' if self.dot_takes_newline => out.push_str("(?s:.)"),
                '(' if rest.next_if_eq(&'?').is_some() => match rest.next() {
                    Some(':') => out.push_str("(?:"),
                    _ => return self.invalid("furl has no lookahead or lookbehind, and options go at the start"),
                },
                '[' => self.class(&mut rest, &mut out)?,
                '\\' => self.escape(&mut rest, &mut out)?,
                '{' => out.push_str(r"\{"),
                _ => out.push(character),
            }
        }
        Ok(out)
    }

    /// What follows a `[`.
    fn class(&self, rest: &mut Rest, out: &mut String) -> Result<()> {
        out.push('[');
        let is_negated = rest.next_if_eq(&'^').is_some();
        out.extend(is_negated.then_some('^'));
        let start = out.len();
        loop {
            match rest.next() {
                None => return self.invalid("a [ is not closed"),
                Some(']') if out.len() > start => break,
                Some('[') if rest.next_if_eq(&':').is_some() => {
                    let name: String = rest.by_ref().take_while(|&next| next != ']').collect();
                    out.push_str(&self.named_class(name.trim_end_matches(':'))?);
                }
                Some('[') if rest.peek().is_some_and(|next| matches!(next, '.' | '=')) => {
                    return self.invalid("furl has no collating elements");
                }
                Some('\\') => self.escape(rest, out)?,
                // The `regex` crate nests classes, and has the operators `&&`, `~~` and `--` in them.
                Some(plain @ ('[' | ']')) => out.extend(['\\', plain]),
                Some(plain @ ('&' | '~' | '-')) if rest.peek() == Some(&plain) => out.extend(['\\', plain]),
                Some(character) => out.push(character),
            }
        }
        if is_negated && !self.dot_takes_newline {
            out.insert_str(start, r"\n");
        }
        out.push(']');
        Ok(())
    }

    fn named_class(&self, name: &str) -> Result<String> {
        Ok(match name {
            "alpha" => r"\p{Alphabetic}".into(),
            "alnum" => r"\p{Alphabetic}0-9".into(),
            "upper" => r"\p{Uppercase}".into(),
            "lower" => r"\p{Lowercase}".into(),
            "word" => r"\w".into(),
            "space" => r"\s".into(),
            "ascii" | "blank" | "cntrl" | "digit" | "graph" | "print" | "punct" | "xdigit" => format!("[:{name}:]"),
            _ => return self.invalid(&format!("there is no class [:{name}:]")),
        })
    }

    /// What follows a backslash.
    fn escape(&self, rest: &mut Rest, out: &mut String) -> Result<()> {
        let Some(character) = rest.next() else { return self.invalid("it ends with a backslash") };
        let own = match character {
            'y' => r"\b",
            'Y' => r"\B",
            'm' => r"\b{start}",
            'M' => r"\b{end}",
            'Z' => r"\z",
            'b' => r"\x08",
            'B' => r"\\",
            'e' => r"\x1b",
            'x' => {
                let digits: String = std::iter::from_fn(|| rest.next_if(char::is_ascii_hexdigit)).collect();
                &format!(r"\x{{{digits}}}")
            }
            'a' | 'f' | 'n' | 'r' | 't' | 'v' | 'u' | 'U' | 'd' | 'D' | 's' | 'S' | 'w' | 'W' | 'A' => {
                &format!(r"\{character}")
            }
            '0'..='9' => return self.invalid("furl has no back references"),
            _ if character.is_ascii_alphabetic() => return self.invalid(&format!(r"\{character} has no meaning")),
            _ => &regex::escape(character.encode_utf8(&mut [0; 4])),
        };
        out.push_str(own);
        Ok(())
    }
}
