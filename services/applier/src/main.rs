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
    trueup_runtime::serve(trueup_applier::NAME, &process, async |process| {
        process.with_cluster(&cluster, trueup_applier::NAME, trueup_applier::run).await
    })
}
