fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=trueup");
    let files = ["command", "insight", "presence", "state"].map(|name| format!("trueup/bus/v1/{name}.proto"));
    prost_build::Config::new()
        .boxed(".trueup.bus.v1.Observed.occupant")
        .bytes(["."])
        .compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
