use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(flatten)]
    watcher: trueup_watcher::Settings,
    #[command(flatten)]
    cluster: trueup_runtime::cluster::Settings,
    #[command(flatten)]
    process: trueup_runtime::Settings,
}

fn main() -> std::process::ExitCode {
    let Arguments { watcher, cluster, process } = Arguments::parse();
    trueup_runtime::serve(trueup_watcher::NAME, &process, async |process| {
        let run = async |process, cluster| trueup_watcher::run(process, cluster, watcher).await;
        process.with_cluster(&cluster, trueup_watcher::NAME, run).await
    })
}
