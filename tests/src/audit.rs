//! The API server's own record of what trueup asks of it.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;
use trueup_core::kubernetes::object::text;

/// Longer than trueup puts off any status write.
const REST: Duration = Duration::from_millis(1500);

/// The requests of the services from some moment on.
pub struct Audit {
    log: BufReader<File>,
    /// The start of a line that the server has not finished.
    line: String,
    calls: Vec<Call>,
}

/// A request other than a watch.
#[derive(Debug, Clone)]
pub struct Call {
    pub verb: String,
    pub uri: String,
    pub target: Target,
    /// The ServiceAccount that was impersonated, if any.
    pub account: String,
    pub code: u64,
    pub received: jiff::Timestamp,
}

/// The object that a request is for. A part that does not apply is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub api_group: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Call {
    fn from_event(event: &Value) -> anyhow::Result<Self> {
        Ok(Self {
            verb: text(&event["verb"]).into(),
            uri: text(&event["requestURI"]).into(),
            target: Option::deserialize(&event["objectRef"])?.unwrap_or_default(),
            account: text(&event["impersonatedUser"]["username"]).into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
            received: text(&event["requestReceivedTimestamp"]).parse()?,
        })
    }

    pub fn is_dry_run(&self) -> bool {
        self.uri.contains("dryRun=")
    }

    /// Whether it could have changed something.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list") && !self.is_dry_run() && self.code < 300
    }

    /// Whether it is a write to one of a Bundle's objects, and not to a status, a finalizer or an Event.
    pub fn is_object_write(&self) -> bool {
        self.is_write() && !self.account.is_empty()
    }

    /// Whether it is made in the namespace, or as one of its ServiceAccounts.
    pub fn concerns(&self, namespace: &str) -> bool {
        self.account.contains(&format!(":{namespace}:")) || self.uri.contains(&format!("/namespaces/{namespace}/"))
    }
}

impl Audit {
    pub fn from_now(log: &Path) -> anyhow::Result<Self> {
        let mut log = BufReader::new(File::open(log)?);
        let mut line = String::new();
        // The last byte tells whether the server is in the middle of a line, whose rest is then skipped.
        if log.seek(SeekFrom::End(0))? > 0 {
            log.seek(SeekFrom::End(-1))?;
            log.read_line(&mut line)?;
            line.clear();
        }
        Ok(Self { log, line, calls: Vec::new() })
    }

    pub fn calls(&mut self) -> anyhow::Result<&[Call]> {
        while self.log.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            if !line.starts_with("{\"kind\":\"Event\"") || !line.contains("\"userAgent\":\"trueup-") {
                continue;
            }
            let event: Value = serde_json::from_str(&line).context("the audit log has a line that is not JSON")?;
            if event["stage"] == "ResponseComplete" && event["verb"] != "watch" {
                self.calls.push(Call::from_event(&event)?);
            }
        }
        Ok(&self.calls)
    }

    /// Lets some time pass, and expects no request of those that `counts`.
    pub async fn expect_none(&mut self, counts: impl Fn(&Call) -> bool) -> anyhow::Result<()> {
        tokio::time::sleep(REST).await;
        let calls: Vec<_> = self.calls()?.iter().filter(|call| counts(call)).collect();
        ensure!(
            calls.is_empty(),
            "there should be no request, and there are {}: {:#?}",
            calls.len(),
            &calls[..calls.len().min(5)]
        );
        Ok(())
    }
}
