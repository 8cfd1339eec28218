//! The `Warning` headers of the API server's replies.

use crate::text::line;

const LONGEST: usize = 600;

/// The texts in one header, which is `299 - "TEXT"`, or several of those that a proxy has joined with commas.
pub fn texts(header: &str) -> Vec<String> {
    let mut texts = Vec::new();
    let mut rest = header;
    while let Some((before, quoted)) = rest.split_once('"') {
        let mut text = String::new();
        let mut characters = quoted.chars();
        while let Some(character) = characters.next() {
            match character {
                '"' => break,
                '\\' => text.extend(characters.next()),
                _ => text.push(character),
            }
        }
        // Other codes are those of caches on the way.
        if before.trim_start_matches([',', ' ']).starts_with("299 ") {
            texts.push(line(&text, LONGEST));
        }
        rest = characters.as_str();
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_texts_of_the_api_server_are_taken() {
        let table: [(&str, &[&str]); 5] = [
            (r#"299 - "would violate \"restricted\", twice""#, &[r#"would violate "restricted", twice"#]),
            (r#"299 - "a", 110 cache "stale", 299 - "b" "Sat, 25 Aug 2012 23:34:45 GMT""#, &["a", "b"]),
            ("299 - \"a\u{1b}[2J", &["a [2J"]),
            ("299 - bare", &[]),
            ("", &[]),
        ];
        for (header, expected) in table {
            assert_eq!(texts(header), expected, "{header}");
        }
    }
}
