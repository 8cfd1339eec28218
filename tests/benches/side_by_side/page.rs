//! What a search in the page's list costs among 5,000 Bundles.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;
use trueup_e2e::{GATEWAY, http};
use trueup_runtime::cluster::{Request, Url};

use crate::report::{Report, Target, quantile, short};
use crate::stand::{self, NAMESPACE};

const BUNDLES: usize = 5000;

pub async fn measure(report: &mut Report) -> Result<()> {
    let mut world = stand::with_trueup(false).await?;
    stand::declare_all(&world, BUNDLES, |_| Vec::new()).await?;
    let port = world.add_service(GATEWAY, &[])?.gateway_port;
    world.ready().await?;
    let (client, mut searches, mut lists) = (http()?, Vec::new(), Vec::new());
    for _ in 0..30 {
        let started = Instant::now();
        let search = client.get(format!("http://127.0.0.1:{port}/api/bundles?filter=b&limit=100"));
        let page: Value =
            serde_json::from_slice(&search.bearer_auth(&world.control_plane.token).send().await?.bytes().await?)?;
        searches.push(started.elapsed().as_secs_f64() * 1e3);
        ensure!(page["total"] == BUNDLES, "{page}");
        let started = Instant::now();
        world.cluster.send(Request::get(Url::bundles(NAMESPACE)).with("limit", "100")).await?;
        lists.push(started.elapsed().as_secs_f64() * 1e3);
    }
    let (search, list) = (quantile(&searches, 0.5), quantile(&lists, 0.5));
    let detail = format!("{} ms against {} ms; p50 of 30", short(search), short(list));
    report.add(
        "The page's search among 5,000 Bundles, to a list of 100 from the API server",
        search / list,
        "×",
        Target::None,
        detail,
    );
    Ok(())
}
