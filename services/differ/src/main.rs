use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(flatten)]
    process: trueup_runtime::Settings,
}

fn main() -> std::process::ExitCode {
    trueup_runtime::serve(trueup_differ::NAME, &Arguments::parse().process, trueup_differ::run)
}
