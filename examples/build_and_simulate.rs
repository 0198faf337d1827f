//! Loads a quantized model, compiles it, simulates a frame and writes the Verilog:
//!
//!     cargo run --release --example build_and_simulate -- models/mnist-cnn.onnx generated/from-rust

use hwgen::{Frame, Model, Options};
use std::process::ExitCode;

fn build(model: &str, folder: &str) -> Result<(), hwgen::Error> {
    let model = Model::load(model)?;
    let mut options = Options::default();
    options.multipliers = Some(32);
    let design = model.compile(&options)?;
    println!("A frame every {} cycles, with a latency of {}", design.interval_cycles(), design.latency_cycles());

    let grey: Frame = model.inputs().iter().map(|input| vec![0.5; input.shape.iter().product()]).collect();
    for (output, values) in model.outputs().iter().zip(&design.simulate(&[grey])?.outputs[0]) {
        println!("{} = {values:?}", output.name);
    }
    design.emit(folder)
}

fn main() -> ExitCode {
    let [model, folder] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        eprintln!("usage: build_and_simulate MODEL FOLDER");
        return ExitCode::from(2);
    };
    build(model, folder)
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
