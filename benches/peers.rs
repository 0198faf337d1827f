//! Area and folding beside what other open tools reach on the same models. Needs Yosys.

#[path = "../tests/support/mod.rs"]
mod support;

use serde_json::Value;
use support::cli::Scratch;

const UNROLLED_MLP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/models/unrolled-mlp.onnx");
const FOLDED_CNN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/models/folded-cnn.onnx");

/// The other tools' rows are records, and are not run again: docs/performance.md says where each is from.
const UNROLLED_PEERS: &str = "\
| alkaid 0.8.2, two-input adders | 5 | 22,226 | 3,120 | 10.1 |
| da4ml 0.6.0, rounding half up | 7 | 21,542 | 3,918 | 6.3 |
| Plain `x * constant` sums | 5 | 31,389 | 1,015 | 5.7 |";
const FOLDED_PEERS: &str = "\
| NNgen 1.3.4, with its DMA engine | 18 | 21,241 | over 25,000 | 22 | 117 |
| NNgen 1.3.4 | 72 | 10,541 | | | |
| FINN's formulas, 16 multipliers allowed | 14 | 15,488 | | | |
| FINN's formulas | 17 | 12,168 | | | |
| FINN's formulas, 64 multipliers allowed | 56 | 3,872 | | | |
| FINN's formulas | 68 | 2,904 | | | |";
const CNV_PEERS: &str = "| FINN, folded by hand in finn-examples | 2,273 | 32,768 |";

fn build(scratch: &Scratch, model: &str, flags: &str) -> Value {
    scratch.json(&["build", model, "-o", "design"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>())
}

fn row(name: &str, counts: &[&Value], rest: &str) {
    let cells = counts.iter().map(|number| format!(" {} |", hwgen::tables::count(number.as_u64().unwrap())));
    println!("| {name} |{}{rest}", cells.collect::<String>());
}

fn main() {
    let scratch = Scratch::new();
    println!("| Tool | Latency | LUTs | Flip-flops | Path, ns |\n|---|--:|--:|--:|--:|");
    let flags = "--cycles 1 --no-dsp --clock 150";
    let report = build(&scratch, UNROLLED_MLP, flags);
    let found = scratch.json(&["synth", "design"]);
    let used = &found["synthesized"];
    let path = found["path"]["ns"].as_f64().unwrap();
    row(&format!("hwgen `{flags}`"), &[&report["latency_cycles"], &used["lut"], &used["ff"]], &format!(" {path:.1} |"));
    println!("{UNROLLED_PEERS}\n");

    println!("| Tool | Multipliers | Cycles per frame | LUTs | DSPs | Block RAMs |\n|---|--:|--:|--:|--:|--:|");
    for flags in ["--cycles 12400", "--multipliers 16", "--multipliers 64"] {
        let report = build(&scratch, FOLDED_CNN, flags);
        let used = &scratch.json(&["synth", "design"])["synthesized"];
        let counts = [&report["multipliers"], &report["interval_cycles"], &used["lut"], &used["dsp"], &used["bram18"]];
        row(&format!("hwgen `{flags}`"), &counts, "");
    }
    println!("{FOLDED_PEERS}\n");

    println!("| Tool | Multipliers | Cycles per frame |\n|---|--:|--:|");
    scratch.save("cnv.onnx", &support::shapes::cnv());
    let report = build(&scratch, "cnv.onnx", "--cycles 32768");
    row("hwgen `--cycles 32768`", &[&report["multipliers"], &report["interval_cycles"]], "");
    println!("{CNV_PEERS}");
}
