use clap::Parser;
use trueup_renderer::{Renderer, Server, ServerSettings, Settings};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(flatten)]
    server: ServerSettings,
    #[command(flatten)]
    renderer: Settings,
    #[command(flatten)]
    admin: trueup_runtime::AdminSettings,
}

fn main() -> std::process::ExitCode {
    let Arguments { server, renderer, admin } = Arguments::parse();
    trueup_runtime::serve_without_bus(trueup_renderer::NAME, &admin, async |readiness, stop| {
        readiness.needs("git");
        let server = Server::bind(server).await?;
        let needs_git = async {
            while let Err(error) = trueup_sandbox::tool("git") {
                readiness.lacks("git", error.to_string());
                tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            }
            readiness.has("git");
        };
        let renderer = Renderer::new(renderer)?;
        tokio::join!(server.run(renderer, stop.clone()), stop.run_until_cancelled(needs_git)).0
    })
}
