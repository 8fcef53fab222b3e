//! Generates the gRPC code with `protox`, so that building needs no `protoc`.

use std::path::PathBuf;

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=../../proto");
    let files =
        ["catalog", "change", "flight", "pipeline", "scheduler"].map(|name| format!("alluvium/v1/{name}.proto"));
    let descriptors = protox::compile(files, ["../../proto"])?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let flight = protox::compile(["flight.proto"], ["."])?;
    println!("cargo:rerun-if-changed=flight.proto");
    std::fs::write(std::path::Path::new(&std::env::var("OUT_DIR")?).join("flight.bin"), flight.encode_to_vec())?;

    let mut builder = tonic_prost_build::configure().btree_map(".");
    let stored = "Definition Saved SourceFile FoundTable Report ExpectationCount StartUpdateRequest WatchUpdateResponse TableProgress Schedule";
    let told = "Trial PastUpdate Problem Location Flaw Column Event PythonFunction PythonProgram RunProgram RunProgramResult RunStatement \
        DescribeDatasetRequest DescribeDatasetResponse";
    for message in stored.split(' ').chain(told.split(' ')) {
        let serde = "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default)]";
        builder = builder.message_attribute(format!(".alluvium.v1.{message}"), serde);
    }
    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    Ok(builder.compile_fds_with_config(descriptors, config)?)
}
