//! Whether any differ is there to keep the statuses current. With none, nobody is left to say so in them.

use std::time::Duration;

use tokio::sync::watch;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::query::{Query, Selection, Start};
use trueup_runtime::bus::Bus;

use crate::bundles::ask_differ;

const INTERVAL: Duration = Duration::from_secs(3);
/// A differ's restart or failover takes less than so many intervals.
const MOST_MISSES: u32 = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Attendance {
    #[default]
    Attended,
    Unattended,
}

/// Runs for ever. If any differ runs, one has the partition that is asked.
pub async fn follow(bus: &Bus, attendance: &watch::Sender<Attendance>) {
    let mut misses = 0;
    loop {
        let selection = Selection { filter: String::new(), start: Start::Rank(0), limit: 1 };
        let answer = ask_differ(bus, 0, Query::Objects(BundleId::default(), selection)).await;
        misses = if answer.is_some() { 0 } else { misses + 1 };
        let now = if misses > MOST_MISSES { Attendance::Unattended } else { Attendance::Attended };
        attendance.send_if_modified(|last| std::mem::replace(last, now) != now);
        tokio::time::sleep(INTERVAL).await;
    }
}
