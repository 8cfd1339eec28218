use clap::Parser;
use trueup_fetcher::{Hook, RendererSettings};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(flatten)]
    fetcher: trueup_fetcher::Settings,
    #[command(flatten)]
    renderer: RendererSettings,
    #[command(flatten)]
    cluster: trueup_runtime::cluster::Settings,
    #[command(flatten)]
    process: trueup_runtime::Settings,
}

fn main() -> std::process::ExitCode {
    let Arguments { fetcher, renderer, cluster, process } = Arguments::parse();
    trueup_runtime::serve(trueup_fetcher::NAME, &process, async |process| {
        let hook = Hook::bind(&fetcher).await?;
        let run = async |process, cluster| trueup_fetcher::run(process, cluster, fetcher, renderer, hook).await;
        process.with_cluster(&cluster, trueup_fetcher::NAME, run).await
    })
}
