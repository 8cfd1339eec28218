//! The API server's own record of what trueup asks of it.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use serde_json::Value;
use trueup_core::kubernetes::object::text;

/// Longer than trueup puts off any status write.
const REST: Duration = Duration::from_millis(1500);

/// The requests of the services from some moment on.
pub struct Audit {
    log: BufReader<File>,
    line: String,
    calls: Vec<Call>,
}

/// A request other than a watch.
#[derive(Debug, Clone)]
pub struct Call {
    pub verb: String,
    pub uri: String,
    /// The account that was impersonated.
    pub account: String,
    pub code: u64,
    pub received: jiff::Timestamp,
}

impl Call {
    /// Whether it could have changed something.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list") && !self.uri.contains("dryRun=") && self.code < 300
    }

    pub fn concerns(&self, namespace: &str) -> bool {
        self.account.contains(&format!(":{namespace}:")) || self.uri.contains(&format!("/namespaces/{namespace}/"))
    }
}

impl Audit {
    pub fn from_now(log: &Path) -> anyhow::Result<Self> {
        let mut log = BufReader::new(File::open(log)?);
        log.seek(SeekFrom::End(0))?;
        Ok(Self { log, line: String::new(), calls: Vec::new() })
    }

    pub fn calls(&mut self) -> anyhow::Result<&[Call]> {
        while self.log.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            let event: Value = if line.contains("\"userAgent\":\"trueup-") {
                serde_json::from_str(&line).unwrap_or_default()
            } else {
                continue;
            };
            if event["stage"] == "ResponseComplete" && event["verb"] != "watch" {
                let [verb, uri, account] =
                    [&event["verb"], &event["requestURI"], &event["impersonatedUser"]["username"]]
                        .map(|value| text(value).into());
                self.calls.push(Call {
                    verb,
                    uri,
                    account,
                    code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
                    received: text(&event["requestReceivedTimestamp"]).parse()?,
                });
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
