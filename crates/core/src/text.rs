//! Text from the cluster or from a file, made fit for a status or a terminal.

use std::fmt::Display;

/// One line of at most `limit` characters, in which nothing can steer a terminal.
pub fn line(text: &str, limit: usize) -> String {
    let mut line: String = text.chars().take(limit).map(|c| if steers(c) { ' ' } else { c }).collect();
    if text.chars().nth(limit).is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Whether `c` can steer a terminal: it is a control character, or it changes the direction of the text after it.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The first few items, and how many are left out.
pub fn some_of<T: Display>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown = items.iter().take(SHOWN).map(T::to_string).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A number with its noun, such as "1 object" or "2 objects".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_spaces_and_long_text_is_cut() {
        assert_eq!(line("a\u{1b}[2J\nb\u{202e}", 20), "a [2J b ");
        assert_eq!(line("crème brûlée", 5), "crèm…");
        assert_eq!(line("crème", 5), "crème");
    }
}
