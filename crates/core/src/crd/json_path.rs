//! Reads the JSONPaths of printer columns and of the scale subresource.

/// The steps of a JSONPath: the name of a field, or `None` for an index or a filter.
pub(super) fn steps(path: &str) -> Vec<Option<String>> {
    let mut steps = Vec::new();
    let mut chars = path.chars();
    while let Some(c) = chars.next() {
        match c {
            '.' => steps.push(Some(String::new())),
            '[' => {
                let inside = take_bracketed(&mut chars);
                steps.push(
                    inside
                        .strip_prefix(['\'', '"'])
                        .map(|quoted| quoted.trim_end_matches(['\'', '"']).replace('\\', "")),
                );
            }
            c => {
                let Some(Some(name)) = steps.last_mut() else { continue };
                if c != '\\' {
                    name.push(c);
                } else if let Some(escaped) = chars.next() {
                    name.push(escaped);
                }
            }
        }
    }
    steps
}

/// Reads from just after a `[` to its matching `]`, and returns what is between them.
fn take_bracketed(chars: &mut std::str::Chars) -> String {
    let mut inside = String::new();
    let mut depth = 1;
    for c in chars {
        match c {
            '[' => depth += 1,
            ']' if depth == 1 => break,
            ']' => depth -= 1,
            _ => {}
        }
        inside.push(c);
    }
    inside
}
