//! Prints lines, tables and JSON. Text from files and the cluster cannot control the terminal, and a closed pipe is no error.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use console::{Style, measure_text_width, pad_str};
use jiff::Timestamp;
use serde::Serialize;
use trueup_client::Warning;
use trueup_client::input::Input;
use trueup_core::text::{counted, some_of, steers};

use crate::flags::Global;

static PIPE_CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether nobody reads standard output any more.
pub fn is_closed() -> bool {
    PIPE_CLOSED.load(Ordering::Relaxed)
}

/// A line that is safe to print.
#[derive(Clone, Default)]
pub struct Line(String);

impl Line {
    pub fn plain(self, text: impl Display) -> Self {
        self.styled(Style::new(), text)
    }

    pub fn styled(mut self, style: Style, text: impl Display) -> Self {
        let text: String = text.to_string().chars().map(|c| if steers(c) { ' ' } else { c }).collect();
        self.0 += &style.apply_to(text).to_string();
        self
    }

    pub fn then(self, rest: Self) -> Self {
        Self(self.0 + &rest.0)
    }

    pub fn unstyled(&self) -> String {
        console::strip_ansi_codes(&self.0).into()
    }

    pub fn print(&self) {
        raw(&self.0);
    }
}

pub fn plain(text: impl Display) -> Line {
    Line::default().plain(text)
}

pub fn styled(style: Style, text: impl Display) -> Line {
    Line::default().styled(style, text)
}

pub fn bold() -> Style {
    Style::new().bold()
}

pub fn dim() -> Style {
    Style::new().dim()
}

pub fn good() -> Style {
    Style::new().green()
}

pub fn bad() -> Style {
    Style::new().red()
}

pub fn notable() -> Style {
    Style::new().yellow()
}

/// The colour of the reason of a condition.
pub fn reason(reason: &str) -> Line {
    let style = match reason {
        "InSync" | "Healthy" | "Ready" | "Complete" | "Current" | "True" => good(),
        "Checking" | "Fetching" | "Pinned" | "AwaitingApproval" | "Superseded" | "Skipped" | "NotApproved" => notable(),
        "Progressing" | "Waiting" | "Held" | "Suspended" | "NoStatusYet" | "Drifted" | "False" | "-" => notable(),
        _ => bad(),
    };
    styled(style, reason)
}

/// Prints text that trueup itself has written.
pub fn raw(text: &str) {
    if writeln!(std::io::stdout(), "{text}").is_err() {
        PIPE_CLOSED.store(true, Ordering::Relaxed);
    }
}

pub fn json(value: &impl Serialize) {
    let text = serde_json::to_string_pretty(value).unwrap_or_default();
    let escaped = |c: char| if steers(c) && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    if text.is_ascii() && !text.contains('\u{7f}') {
        raw(&text);
    } else {
        raw(&text.chars().map(escaped).collect::<String>());
    }
}

/// Prints one YAML document. One with text that could steer a terminal is written as JSON, which is YAML too.
pub fn yaml(value: &serde_json::Value) -> anyhow::Result<()> {
    let text = serde_saphyr::to_string(value)?;
    raw("---");
    if text.chars().any(|c| steers(c) && c != '\n') {
        json(value);
    } else {
        raw(text.strip_suffix('\n').unwrap_or(&text));
    }
    Ok(())
}

/// Prints the result of a command that has one line to say.
pub fn result(global: &Global, value: &impl Serialize, text: impl Display) {
    if global.is_json() { json(value) } else { plain(text).print() }
}

/// Says something on standard error, where it does not mix with the result.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", plain(text).0);
}

pub fn warn(warnings: &[Warning]) {
    for warning in warnings {
        note(format_args!("warning: {warning}"));
    }
}

/// Says what was skipped or doubtful in a command's input.
pub fn input_notes(input: &Input) {
    if !input.skipped_hooks.is_empty() {
        let hooks = counted(input.skipped_hooks.len(), "Helm hook");
        note(format_args!("skipped {hooks} for tests: {}", some_of(&input.skipped_hooks)));
    }
    warn(&input.warnings);
}

pub fn error(error: &anyhow::Error, is_json: bool) {
    let message = format!("{error:#}");
    for (index, line) in message.lines().enumerate() {
        let prefix = if index == 0 { "error: " } else { "  " };
        note(format_args!("{prefix}{line}"));
    }
    if is_json {
        json(&serde_json::json!({"error": message}));
    }
}

pub fn table(header: &[&str], rows: Vec<Vec<Line>>) {
    table_with(header, true, rows);
}

/// Without its header, a table continues an earlier one.
pub fn table_with(header: &[&str], with_header: bool, rows: Vec<Vec<Line>>) {
    let rows: Vec<Vec<Line>> =
        std::iter::once(header.iter().map(|title| styled(bold(), title)).collect()).chain(rows).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(&cell.0)).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let shown = if with_header { &rows[..] } else { &rows[1..] };
    for row in shown {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| pad_str(&cell.0, *width, console::Alignment::Left, None));
        raw(cells.collect::<Vec<_>>().join("   ").trim_end());
    }
}

/// How long ago, in one unit.
pub fn age(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
