//! Prints a preview as a comment for a pull request. All text from outside is in code blocks, where it stays text.

use trueup_core::text::counted;

use super::Report;
use crate::output::text::{Line, plain, raw};

/// GitHub takes no comment of more than 65,536 characters.
const MOST_BYTES: usize = 60_000;

impl Report {
    pub fn print_markdown(&self, error: Option<&str>) {
        // Beside the Bundle's name, the summary has only trueup's own words.
        let is_safe = |c: &char| c.is_ascii_alphanumeric() || " -./:;,".contains(*c);
        raw(&format!("### {}", self.summary.chars().filter(is_safe).collect::<String>()));
        self.remarks.iter().for_each(|remark| raw(&format!("\n{remark}")));
        let mut room = MOST_BYTES;
        let error = error.map(|error| plain(format_args!("! {error}")));
        let headlines: Vec<Line> = error.into_iter().chain(self.headlines.iter().cloned()).collect();
        if !headlines.is_empty() {
            raw(&format!("\n{}", block(&headlines, &mut room)));
        }
        if !self.details.is_empty() {
            let open = if self.details.len() <= super::SCREEN { " open" } else { "" };
            raw(&format!(
                "\n<details{open}><summary>Objects</summary>\n\n{}\n\n</details>",
                block(&self.details, &mut room)
            ));
        }
    }
}

/// A code block of as many lines as there is `room` for, whose fence is longer than any that the lines hold.
fn block(lines: &[Line], room: &mut usize) -> String {
    let mut body = String::new();
    let mut left_out = 0;
    for line in lines.iter().map(|line| with_sign_first(&line.unstyled())) {
        match room.checked_sub(line.len() + 1).filter(|_| left_out == 0) {
            Some(rest) => {
                *room = rest;
                body += &line;
                body.push('\n');
            }
            None => left_out += 1,
        }
    }
    if left_out > 0 {
        body += &format!("and {}, for which a comment has no room\n", counted(left_out, "more line"));
    }
    let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}diff\n{body}{fence}")
}

/// Only a sign in the first column gets its colour.
fn with_sign_first(line: &str) -> String {
    let text = line.trim_start_matches(' ');
    let indent = &line[..line.len() - text.len()];
    match text.split_once(' ') {
        Some((sign @ ("+" | "-"), rest)) => format!("{sign} {indent}{rest}"),
        _ => line.into(),
    }
}
