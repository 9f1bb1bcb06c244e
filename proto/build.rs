//! Compiles the protocol with protox, so that nobody needs protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=cluster.proto");
    println!("cargo:rerun-if-changed=flight.proto");
    tonic_prost_build::configure()
        .extern_path(".arrow.flight.protocol", "::arrow_flight")
        .bytes(".slipher.cluster.Chunk.records")
        .bytes(".slipher.cluster.Encoded.bytes")
        .compile_fds(protox::compile(["cluster.proto"], ["."])?)?;
    Ok(())
}
