use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/trueup/gateway");
    let files = protox::compile(["trueup/gateway/v1/gateway.proto"], ["../../proto"])?;
    std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("gateway.bin"), prost::Message::encode_to_vec(&files))?;
    Ok(tonic_prost_build::configure().build_transport(false).compile_fds(files)?)
}
