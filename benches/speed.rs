//! Build time and memory, and the cycle simulator beside Verilator, whole process against whole process.
//!
//! `cargo bench` uses a ResNet-8 with seeded weights. `cargo bench -- MODEL.onnx...` uses those models instead.

#[path = "../tests/support/mod.rs"]
mod support;

use hwgen::folder::Folder;
use hwgen::{data, stimulus};
use std::time::Instant;
use support::cli::Scratch;
use wait4::Wait4;

const MULTIPLIERS: [&str; 2] = ["64", "256"];
const FRAMES: usize = 30;
const RUNS: usize = 3;

/// The least seconds of a few runs, and the most megabytes.
fn measure(scratch: &Scratch, arguments: &[&str]) -> (f64, f64) {
    let run = |_| {
        let start = Instant::now();
        #[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
        let used = scratch.command(arguments).stdout(std::process::Stdio::null()).spawn().unwrap().wait4().unwrap();
        assert!(used.status.success(), "{arguments:?}");
        (start.elapsed().as_secs_f64(), used.rusage.maxrss as f64 / 1e6)
    };
    (0..RUNS).map(run).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap()
}

fn main() {
    let scratch = Scratch::new();
    let given = std::env::args().skip(1).filter(|word| !word.starts_with("--"));
    let mut models: Vec<String> = given.map(|path| std::path::absolute(path).unwrap().display().to_string()).collect();
    if models.is_empty() {
        scratch.save("resnet8.onnx", &support::networks::resnet8(32));
        models.push("resnet8.onnx".into());
    }
    println!("| Model | Multipliers | Cycles per frame | Build | Build memory | Cycle simulator | Verilator | Ratio |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (model, multipliers) in itertools::iproduct!(&models, MULTIPLIERS) {
        let (build, memory) = measure(&scratch, &["build", model, "-o", "design", "--multipliers", multipliers]);
        let design = Folder::open(&scratch.path("design")).unwrap().design;
        data::write(&scratch.path("x.npz"), &design.host.inputs, &stimulus::seeded(&design.host, FRAMES, 1)).unwrap();
        // The first run compiles the Verilated model, and the best run leaves that out.
        let [(cycle, ours), (verilator, theirs)] = ["cycle", "verilator"].map(|engine| {
            let (seconds, _) =
                measure(&scratch, &["sim", "design", "--inputs", "x.npz", "--outputs", "y.npz", "--engine", engine]);
            (seconds, std::fs::read(scratch.path("y.npz")).unwrap())
        });
        assert!(ours == theirs, "the engines disagree");
        let (used, interval, ratio) = (design.multipliers(), design.interval(), verilator / cycle);
        println!(
            "| {model} | {used} | {interval} | {build:.2} s | {memory:.0} MB | {cycle:.3} s | {verilator:.2} s | {ratio:.0} |"
        );
    }
}
