//! The value of a flag that takes a duration.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Reads a duration such as `90s`, `5m` or `1h30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    match parse(text) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        _ => Err("give a number with its unit, such as 90s, 5m or 1h30m".into()),
    }
}

fn parse(text: &str) -> Option<Duration> {
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}
