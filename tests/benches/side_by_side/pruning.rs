//! How the differ's work of deleting grows with the number of objects.

use anyhow::Result;
use trueup_e2e::World;

use crate::report::{Report, Target, short};
use crate::stand::{self, DIFFER, NAMESPACE, cpu_time};

#[derive(Clone, Copy)]
enum Removal {
    Prune,
    DeleteBundle,
}

/// The differ's CPU seconds for removing so many objects.
async fn cost(world: &World, removal: Removal, count: usize) -> Result<f64> {
    let space = world.existing_space(NAMESPACE);
    let apply =
        |count| space.trueup("apply doomed -f - --timeout=20m").objects(&stand::config_maps("doomed", count)).ok();
    apply(count + 1).await?;
    let before = cpu_time(world)?[DIFFER];
    match removal {
        Removal::Prune => apply(1).await?,
        Removal::DeleteBundle => space.trueup("delete doomed --timeout=20m").ok().await?,
    };
    let used = cpu_time(world)?[DIFFER] - before;
    space.lacks(&format!("configmap/doomed-{count}")).await?;
    Ok(used)
}

pub async fn measure(report: &mut Report) -> Result<()> {
    let world = stand::with_trueup(false).await?;
    let rows = [
        ("The differ's CPU time to prune 10,000 objects, to that for 1,000", Removal::Prune),
        ("The same for deleting a Bundle", Removal::DeleteBundle),
    ];
    for (measure, removal) in rows {
        // The kernel counts in hundredths of a second, so the short run is made four times, on both sides of the long one.
        let mut costs = Vec::new();
        for count in [1000, 1000, 10_000, 1000, 1000] {
            costs.push(cost(&world, removal, count).await?);
        }
        let large = costs.remove(2);
        let small = costs.iter().sum::<f64>() / costs.len() as f64;
        report.add(
            measure,
            large / small,
            "×",
            Target::AtMost(12.0),
            format!("{} s against {} s", short(large), short(small)),
        );
    }
    Ok(())
}
