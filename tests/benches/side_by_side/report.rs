//! The table and the chart.

use std::fmt::Write;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

struct Row {
    measure: String,
    value: f64,
    unit: &'static str,
    target: Target,
    /// The figures that the value comes from.
    detail: String,
}

/// Bars that share a scale. Shorter is better.
struct Comparison {
    title: &'static str,
    bars: Vec<(&'static str, f64)>,
}

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
    comparisons: Vec<Comparison>,
}

/// With three significant digits, or as a whole number if it is one.
pub fn short(value: f64) -> String {
    let digits = if value.fract() == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) };
    format!("{value:.*}", digits as usize)
}

impl Row {
    fn is_met(&self) -> bool {
        match self.target {
            Target::AtMost(most) => self.value <= most,
            Target::AtLeast(least) => self.value >= least,
            Target::None => true,
        }
    }

    fn line(&self) -> String {
        let (target, verdict) = match (self.target, if self.is_met() { "met" } else { "**missed**" }) {
            (Target::AtMost(most), verdict) => (format!("≤ {most}{}", self.unit), verdict),
            (Target::AtLeast(least), verdict) => (format!("≥ {least}{}", self.unit), verdict),
            (Target::None, _) => (String::new(), ""),
        };
        format!("| {} | {}{} | {target} | {verdict} | {} |\n", self.measure, short(self.value), self.unit, self.detail)
    }
}

impl Report {
    pub fn add(&mut self, measure: &str, value: f64, unit: &'static str, target: Target, detail: String) {
        eprint!("{}", self.rows.push_mut(Row { measure: measure.into(), value, unit, target, detail }).line());
    }

    pub fn compare(&mut self, title: &'static str, bars: &[(&'static str, f64)]) {
        self.comparisons.push(Comparison { title, bars: bars.into() });
    }

    pub fn meets_all(&self) -> bool {
        self.rows.iter().all(Row::is_met)
    }

    pub fn table(&self) -> String {
        let header = "| Measure | Result | Target | | From |\n| --- | --- | --- | --- | --- |\n".to_owned();
        self.rows.iter().fold(header, |table, row| table + &row.line())
    }

    pub fn chart(&self) -> String {
        let (mut shapes, mut y) = (String::new(), 4);
        for Comparison { title, bars } in &self.comparisons {
            y += 28;
            let _ = writeln!(shapes, r#"<text x="16" y="{y}" font-weight="600">{title}</text>"#);
            let longest = bars.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
            for (name, value) in bars {
                y += 24;
                let (width, colour) =
                    ((value / longest * 460.0).max(1.0), if *name == "trueup" { "#0f766e" } else { "#a8b1bd" });
                let _ = writeln!(
                    shapes,
                    r#"<text x="170" y="{y}" text-anchor="end">{name}</text><rect x="180" y="{}" width="{width:.0}" height="18" rx="2" fill="{colour}"/><text x="{:.0}" y="{y}">{}</text>"#,
                    y - 14,
                    width + 188.0,
                    short(*value),
                );
            }
            y += 8;
        }
        let frame = format!(
            r##"viewBox="0 0 720 {0}" width="720" height="{0}" font-family="sans-serif" font-size="14" fill="#1f2937""##,
            y + 12
        );
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" {frame}>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{shapes}</svg>\n"
        )
    }
}

/// The value below which this share of the samples lies.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}
