use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(flatten)]
    gateway: trueup_gateway::Settings,
    #[command(flatten)]
    cluster: trueup_runtime::cluster::Settings,
    #[command(flatten)]
    process: trueup_runtime::Settings,
}

fn main() -> std::process::ExitCode {
    let Arguments { gateway, cluster, process } = Arguments::parse();
    trueup_runtime::serve(trueup_gateway::NAME, &process, async |process| {
        let server = trueup_gateway::Server::bind(gateway).await?;
        let run = async |process, cluster| trueup_gateway::run(process, cluster, server).await;
        process.with_cluster(&cluster, trueup_gateway::NAME, run).await
    })
}
