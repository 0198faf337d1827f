//! Estimated resources beside Yosys's, on generated networks. The estimate's weights are fitted to these designs.

#[path = "../tests/support/mod.rs"]
mod support;

use support::cli::Scratch;
use support::shapes::Shape::{Convolutional, Dense, Separable};
use support::shapes::{Shape, Widths, sample};

/// The shape, the bits of weights and of activations, the multipliers, and the part.
const DESIGNS: [(Shape, [u32; 2], &str, &str); 19] = [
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
];

fn main() {
    let scratch = Scratch::new();
    println!("| Network | Bits | Multipliers | Part | LUTs | Error | Flip-flops | Error | DSPs | Block RAMs |");
    println!("|---|---|--:|---|--:|--:|--:|--:|--:|--:|");
    for (seed, (shape, [weights, activations], multipliers, part)) in (0..).zip(DESIGNS) {
        scratch.save("model.onnx", &sample(shape, Widths { weights, activations }, seed));
        let report =
            scratch.json(&["build", "model.onnx", "-o", "design", "--multipliers", multipliers, "--device", part]);
        let found = scratch.json(&["synth", "design"]);
        let both = |key: &str| ["estimated", "synthesized"].map(|side| found[side][key].as_f64().unwrap());
        let [luts, flip_flops] =
            ["lut", "ff"].map(both).map(|[guess, real]| format!("{real} | {:+.0}%", 100.0 * (guess / real - 1.0)));
        let [dsps, blocks] = ["dsp", "bram18"]
            .map(both)
            .map(|[guess, real]| if guess == real { real.to_string() } else { format!("{real} (estimated {guess})") });
        let used = &report["multipliers"];
        println!(
            "| {shape:?} | w{weights}a{activations} | {used} | {part} | {luts} | {flip_flops} | {dsps} | {blocks} |"
        );
    }
}
