//! The benchmarks of `./dev bench`. Each peer runs in the same run, on real servers, so the ratios hold on other hardware.

mod charts;
mod diffs;
mod fairness;
mod latency;
mod page;
mod pruning;
mod report;
mod restart;
mod rollout;
mod scale;
mod sources;
mod stand;

use std::process::ExitCode;

use self::report::Report;

const PARTS: [&str; 13] = [
    "diff",
    "repair",
    "apply",
    "git",
    "chart",
    "page",
    "fleet",
    "unmanaged",
    "secrets",
    "prune",
    "restart",
    "fairness",
    "tenfold",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    let asked: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let unknown = asked.iter().find(|part| !PARTS.contains(&part.as_str()));
    anyhow::ensure!(unknown.is_none(), "there is no part {unknown:?}; choose from {}", PARTS.join(", "));
    let (mut report, folder) = (Report::default(), trueup_e2e::binary("trueup")?.with_file_name("bench"));
    std::fs::create_dir_all(&folder)?;
    for part in PARTS.into_iter().filter(|part| asked.is_empty() || asked.iter().any(|asked| asked == part)) {
        eprintln!("measuring: {part}");
        match part {
            "diff" => diffs::measure(&mut report)?,
            "repair" => latency::measure(&mut report).await?,
            "apply" => rollout::measure(&mut report).await?,
            "git" => sources::measure(&mut report).await?,
            "chart" => charts::measure(&mut report).await?,
            "page" => page::measure(&mut report).await?,
            "fleet" => scale::fleet(&mut report).await?,
            "unmanaged" => scale::unmanaged(&mut report).await?,
            "secrets" => scale::secrets(&mut report).await?,
            "prune" => pruning::measure(&mut report).await?,
            "restart" => restart::measure(&mut report).await?,
            "fairness" => fairness::measure(&mut report).await?,
            _ => scale::tenfold(&mut report).await?,
        }
        std::fs::write(folder.join("table.md"), report.table())?;
        std::fs::write(folder.join("chart.svg"), report.chart())?;
    }
    println!("\n{}\nThe table and the chart are in {}.", report.table(), folder.display());
    Ok(if report.meets_all() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
