//! What hwgen stored in format 1 opens, whole. The fixtures are never written again: a new format gets its own.

mod support;

use support::cli::{FIXTURES, Scratch, contents};

fn copied() -> Scratch {
    let scratch = Scratch::new();
    support::succeeds(std::process::Command::new("cp").arg("-R").arg(format!("{FIXTURES}/.")).arg(scratch.path("")));
    scratch
}

#[test]
fn design_folders_give_the_outputs_and_cycles_that_they_gave() {
    let scratch = copied();
    for design in ["streaming", "systolic", "training"] {
        let report: serde_json::Value =
            serde_json::from_slice(&scratch.bytes(&format!("{design}/report.json"))).unwrap();
        for engine in ["reference", "cycle"] {
            let said = scratch.json(&["sim", design, "--inputs", "x.csv", "--outputs", "y.npy", "--engine", engine]);
            assert!(scratch.bytes("y.npy") == scratch.bytes(&format!("{design}.npy")), "{design}, {engine}");
            assert!(engine == "reference" || said["latency_cycles"] == report["latency_cycles"], "{design}");
        }
    }
}

#[test]
fn old_verilog_takes_the_weights_that_are_compiled_for_it_now() {
    let scratch = copied();
    scratch.run(&["build", "streaming/source.onnx", "--config", "streaming/hwgen.toml", "-o", "again"]);
    scratch.run(&["build", "streaming/source.onnx", "--for-engine", "streaming", "-o", "reloaded"]);
    assert!(contents(&scratch.path("reloaded/rtl")) == contents(&scratch.path("streaming/rtl")));
    scratch.run(&["sim", "reloaded", "--inputs", "x.csv", "--outputs", "y.npy", "--engine", "icarus"]);
    assert!(scratch.bytes("y.npy") == scratch.bytes("streaming.npy"));
}

#[test]
fn a_checkpoint_goes_on_to_the_weights_of_an_unbroken_run() {
    let scratch = copied();
    let said = scratch.json(&[
        "train",
        "training",
        "--data",
        "x.csv",
        "--resume",
        "checkpoint.json",
        "--steps",
        "3",
        "--export",
        "own.onnx",
    ]);
    assert_eq!(said["steps"], 8);
    assert!(scratch.bytes("own.onnx") == scratch.bytes("after-8-steps.onnx"));
}
