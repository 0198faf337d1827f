//! Estimated resources beside Yosys's, on designs that the estimate's weights are fitted to and on others.
//!
//! `fitted` or `other` after `--` picks one set.

#[path = "../tests/support/mod.rs"]
mod support;

use support::cli::{ACTOR, MNIST, SAMPLES, Scratch, UNTRAINED_ACTOR, UNTRAINED_CRITIC};
use support::shapes::Shape::{Convolutional, Dense, Separable};
use support::shapes::{Shape, Widths, sample};

/// The shape, the bits of weights and of activations, the multipliers, and the part.
type Generated = (Shape, [u32; 2], &'static str, &'static str);

const FITTED_NETWORKS: [Generated; 28] = [
    (Dense, [1, 1], "256", "xc7z020"),
    (Dense, [2, 2], "48", "xc7z020"),
    (Dense, [3, 3], "96", "xc7z020"),
    (Dense, [8, 8], "24", "xc7z020"),
    (Convolutional, [1, 2], "100", "xc7z020"),
    (Convolutional, [4, 4], "40", "xc7z020"),
    (Convolutional, [8, 8], "12", "xc7z020"),
    (Convolutional, [8, 8], "80", "xc7z020"),
    (Separable, [4, 8], "32", "xc7z020"),
    (Separable, [8, 8], "60", "xc7z020"),
    (Convolutional, [8, 8], "40", "xck26"),
    (Dense, [2, 2], "64", "xck26"),
    (Dense, [2, 2], "64", "ecp5-85f"),
    (Convolutional, [8, 8], "20", "ecp5-85f"),
    (Separable, [4, 4], "32", "ecp5-85f"),
    (Dense, [1, 1], "64", "ice40up5k"),
    (Convolutional, [8, 8], "8", "ice40up5k"),
    (Convolutional, [3, 3], "16", "ice40up5k"),
    (Dense, [4, 4], "16", "ice40up5k"),
    (Dense, [8, 8], "8", "ecp5-85f"),
    (Dense, [4, 8], "20", "ecp5-85f"),
    (Convolutional, [2, 2], "32", "ecp5-85f"),
    (Convolutional, [1, 2], "48", "ecp5-85f"),
    (Separable, [8, 8], "12", "ecp5-85f"),
    (Convolutional, [2, 2], "20", "ice40up5k"),
    (Convolutional, [1, 2], "24", "ice40up5k"),
    (Dense, [8, 8], "4", "ice40up5k"),
    (Dense, [2, 3], "24", "ice40up5k"),
];

const FITTED_COMMANDS: [(&str, &str); 9] = [
    ("Streaming", "build mnist-cnn.onnx --multipliers 24 --device xc7z020"),
    ("Streaming", "build mnist-cnn.onnx --multipliers 8 --device ecp5-85f"),
    ("Streaming", "build pendulum-actor.onnx --calibrate pendulum-samples.npz --bits 12 --multipliers 8"),
    ("Optimizer", "optimizer adam --start start.csv --gradient-range 1 --lanes 2"),
    ("Systolic", "build mnist-cnn.onnx --arch systolic --array 8x8 --scratchpad 64"),
    ("Systolic", "build mnist-cnn.onnx --arch systolic --array 4x8 --scratchpad 32 --device ecp5-85f"),
    ("Training", "build actor.onnx --train momentum --calibrate samples.csv --batch 4 --multipliers 8"),
    ("Training", "build actor.onnx --train sgd --calibrate samples.csv --batch 2 --multipliers 4 --device ecp5-85f"),
    ("DDPG", "ddpg actor.onnx critic.onnx --env pendulum --batch 8 --replay 512 --multipliers 16"),
];

const OTHER_NETWORKS: [Generated; 10] = [
    (Dense, [2, 2], "40", "xc7z020"),
    (Convolutional, [2, 4], "48", "xc7z020"),
    (Separable, [8, 8], "24", "xc7z020"),
    (Dense, [4, 8], "32", "xck26"),
    (Convolutional, [4, 4], "24", "ecp5-85f"),
    (Dense, [8, 8], "12", "ecp5-85f"),
    (Convolutional, [2, 2], "12", "ice40up5k"),
    (Dense, [3, 3], "32", "ecp5-85f"),
    (Convolutional, [4, 8], "6", "ice40up5k"),
    (Dense, [2, 2], "32", "ice40up5k"),
];

const OTHER_COMMANDS: [(&str, &str); 3] = [
    ("Optimizer", "optimizer rmsprop --start start.csv --gradient-range 1"),
    ("Systolic", "build mnist-cnn.onnx --arch systolic --array 4x4 --scratchpad 32"),
    ("Training", "build actor.onnx --train sgd --calibrate samples.csv --batch 4 --multipliers 4"),
];

/// Of the design in `design`.
fn cells(scratch: &Scratch) -> String {
    let found = scratch.json(&["synth", "design"]);
    let both = |key: &str| ["estimated", "synthesized"].map(|side| found[side][key].as_f64().unwrap());
    let [luts, flip_flops] =
        ["lut", "ff"].map(both).map(|[guess, real]| format!("{real} | {:+.0}%", 100.0 * (guess / real - 1.0)));
    let [dsps, blocks] = ["dsp", "bram18"]
        .map(both)
        .map(|[guess, real]| if guess == real { real.to_string() } else { format!("{real} (estimated {guess})") });
    format!("{luts} | {flip_flops} | {dsps} | {blocks}")
}

fn networks(scratch: &Scratch, first_seed: u64, designs: &[Generated]) {
    println!("| Network | Bits | Multipliers | Part | LUTs | Error | Flip-flops | Error | DSPs | Block RAMs |");
    println!("|---|---|--:|---|--:|--:|--:|--:|--:|--:|");
    for (seed, &(shape, [weights, activations], multipliers, part)) in (first_seed..).zip(designs) {
        scratch.save("model.onnx", &sample(shape, Widths { weights, activations }, seed));
        let report =
            scratch.json(&["build", "model.onnx", "-o", "design", "--multipliers", multipliers, "--device", part]);
        println!("| {shape:?} | w{weights}a{activations} | {} | {part} | {} |", report["multipliers"], cells(scratch));
    }
}

fn commands(scratch: &Scratch, commands: &[(&str, &str)]) {
    for path in [MNIST, ACTOR, SAMPLES, UNTRAINED_ACTOR, UNTRAINED_CRITIC].map(std::path::Path::new) {
        std::fs::copy(path, scratch.path("").join(path.file_name().unwrap())).unwrap();
    }
    std::fs::write(scratch.path("start.csv"), "0.5\n".repeat(1000)).unwrap();
    std::fs::write(scratch.path("samples.csv"), "a,b,c,target\n1,0,8,2\n0,-1,-4,-1\n-1,0,1,0\n0,1,0,1\n").unwrap();
    println!("| Machine | Command | LUTs | Error | Flip-flops | Error | DSPs | Block RAMs |");
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for (machine, command) in commands {
        scratch.line(&format!("{command} -o design"));
        println!("| {machine} | `{command}` | {} |", cells(scratch));
    }
}

fn main() {
    let scratch = Scratch::new();
    let is_given = |table: &str| std::env::args().any(|argument| argument == table);
    if !is_given("other") {
        networks(&scratch, 0, &FITTED_NETWORKS);
        commands(&scratch, &FITTED_COMMANDS);
    }
    if !is_given("fitted") {
        networks(&scratch, 200, &OTHER_NETWORKS);
        commands(&scratch, &OTHER_COMMANDS);
    }
}
