//! Build time and memory, and the cycle simulator beside Verilator, whole process against whole process.
//!
//! `cargo bench --bench speed` uses a ResNet-8 with seeded weights. ONNX files after `--` stand in for it.

#[path = "../tests/support/mod.rs"]
mod support;

use hwgen::folder::Folder;
use hwgen::{data, stimulus};

use support::cli::Scratch;
use support::timed::{given_paths, measure};

const MULTIPLIERS: [&str; 2] = ["64", "256"];
const FRAMES: usize = 30;
const RUNS: usize = 3;

fn main() {
    let scratch = Scratch::new();
    let mut models: Vec<String> = given_paths().iter().map(|path| path.display().to_string()).collect();
    if models.is_empty() {
        scratch.save("resnet8.onnx", &support::networks::resnet8(32, false));
        models.push("resnet8.onnx".into());
    }
    println!("| Model | Multipliers | Cycles per frame | Build | Build memory | Cycle simulator | Verilator | Ratio |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (model, multipliers) in itertools::iproduct!(&models, MULTIPLIERS) {
        let (build, memory) = measure(&scratch, &["build", model, "-o", "design", "--multipliers", multipliers], RUNS);
        let design = Folder::open(&scratch.path("design")).unwrap().design;
        data::write(&scratch.path("x.npz"), &design.host.inputs, &stimulus::seeded(&design.host, FRAMES, 1)).unwrap();
        // The first run compiles the Verilated model, and the best run leaves that out.
        let [(cycle, ours), (verilator, theirs)] = ["cycle", "verilator"].map(|engine| {
            let (seconds, _) = measure(
                &scratch,
                &["sim", "design", "--inputs", "x.npz", "--outputs", "y.npz", "--engine", engine],
                RUNS,
            );
            (seconds, std::fs::read(scratch.path("y.npz")).unwrap())
        });
        assert!(ours == theirs, "the engines disagree");
        let (used, interval, ratio) = (design.multipliers(), design.interval(), verilator / cycle);
        println!(
            "| {model} | {used} | {interval} | {build:.2} s | {memory:.0} MB | {cycle:.3} s | {verilator:.2} s | {ratio:.0} |"
        );
    }
}
