//! The findings of `trueup doctor`, for a person, a script or a CI system.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};
use trueup_client::input::Project;
use trueup_core::crd::{Examination, Finding, Severity};
use trueup_core::text::{counted, line};

use super::text::{self, bad, bold, dim, notable, plain, styled};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum CiFormat {
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0
    Sarif,
}

pub fn print(examination: &Examination, project: &Project) {
    for finding in &examination.findings {
        let severity = match finding.severity {
            Severity::Error => styled(bad().bold(), "error"),
            Severity::Warning => styled(notable().bold(), "warning"),
            Severity::Hint => styled(dim(), "hint"),
        };
        let subject = format!(" {} {}", finding.crd, finding.version);
        severity.styled(bold(), format_args!("{}: ", subject.trim_end())).plain(&finding.message).print();
        let detail = |label: &str, text: &str| styled(dim(), format_args!("  {label:8}")).plain(text).print();
        if let Some((file, line)) = project.locate(finding) {
            detail("at:", &format!("{file}:{line}"));
        }
        for field in &finding.lost {
            detail("lost:", field);
        }
        if !finding.patch.is_empty() {
            detail("fix:", &finding.command());
        }
        match finding.marker.as_str() {
            "" => {}
            marker if marker.starts_with('+') => detail("marker:", &format!("// {marker}")),
            advice => detail("marker:", advice),
        }
        detail("id:", &finding.id);
        text::raw("");
    }
    print_summary(examination);
}

fn print_summary(Examination { crds, objects, findings, silenced, unchecked, .. }: &Examination) {
    for what in unchecked {
        styled(dim(), "Not checked: ").plain(format_args!("{what}.")).print();
    }
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let severities = [(Severity::Error, "error"), (Severity::Warning, "warning"), (Severity::Hint, "hint")];
    let mut totals = severities.map(|(severity, noun)| counted(count(severity), noun)).join(", ");
    if *silenced > 0 {
        totals += &format!(", {silenced} silenced");
    }
    plain(format_args!("Checked {} and {}: {totals}.", counted(*crds, "CRD"), counted(*objects, "custom object")))
        .print();
}

pub fn print_json(examination: &Examination, project: &Project) {
    let Examination { crds, objects, findings, silenced, unchecked, .. } = examination;
    let placed = |finding: &Finding| {
        let mut placed = json!(finding);
        if let Some((file, line)) = project.locate(finding) {
            placed["file"] = file.into();
            placed["line"] = line.into();
        }
        placed
    };
    let findings: Value = findings.iter().map(placed).collect();
    text::json(
        &json!({"crds": crds, "objects": objects, "findings": findings, "silenced": silenced, "unchecked": unchecked}),
    );
}

pub fn print_for_ci(format: CiFormat, examination: &Examination, project: &Project) {
    match format {
        CiFormat::Github => {
            for finding in &examination.findings {
                text::raw(&annotation(finding, project));
            }
            print_summary(examination);
        }
        CiFormat::Sarif => text::json(&sarif(examination, project)),
    }
}

fn full_message(finding: &Finding) -> String {
    let fix = if finding.patch.is_empty() { String::new() } else { format!(". Fix: {}", finding.command()) };
    line(&format!("{} {}: {}{fix}", finding.crd, finding.version, finding.message), 4000)
}

fn annotation(finding: &Finding, project: &Project) -> String {
    // The runner decodes just these, and `line` has taken out the line breaks.
    let property = |text: &str| line(text, 1000).replace('%', "%25").replace(':', "%3A").replace(',', "%2C");
    let level = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Hint => "notice",
    };
    let place = project.locate(finding).map(|(file, line)| format!("file={},line={line},", property(relative(file))));
    format!(
        "::{level} {}title={}::{}",
        place.unwrap_or_default(),
        property(&finding.id),
        full_message(finding).replace('%', "%25")
    )
}

fn relative(file: &str) -> &str {
    file.trim_start_matches("./")
}

fn sarif(examination: &Examination, project: &Project) -> Value {
    const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b':').add(b'?').add(b'[').add(b']');
    let result = |finding: &Finding| {
        let level = match finding.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Hint => "note",
        };
        let location = |(file, line): (&str, usize)| {
            let uri = utf8_percent_encode(relative(file), UNSAFE).to_string();
            json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
        };
        json!({
            "ruleId": finding.rule,
            "level": level,
            "message": {"text": full_message(finding)},
            "locations": Vec::from_iter(project.locate(finding).map(location)),
            "partialFingerprints": {"id/v1": finding.id},
        })
    };
    let rules: BTreeSet<String> = examination.findings.iter().map(|finding| format!("{:?}", finding.rule)).collect();
    let rules: Value = rules.iter().map(|rule| json!({"id": rule})).collect();
    let note = |what: &String| json!({"level": "note", "message": {"text": format!("Not checked: {what}.")}});
    let notes: Value = examination.unchecked.iter().map(note).collect();
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "trueup doctor", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": notes}],
            "results": examination.findings.iter().map(result).collect::<Value>(),
        }],
    })
}
