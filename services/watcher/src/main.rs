use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(flatten)]
    cluster: trueup_runtime::cluster::Settings,
    #[command(flatten)]
    process: trueup_runtime::Settings,
}

fn main() -> std::process::ExitCode {
    let Arguments { cluster, process } = Arguments::parse();
    trueup_runtime::serve(trueup_watcher::NAME, &process, async |process| trueup_watcher::run(process, cluster).await)
}
