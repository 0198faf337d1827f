//! Training and DDPG: cycles, the share of them that multiply, and the cycle engine's time for a whole run.
//!
//! Fashion-MNIST is read from where Debian's `dataset-fashion-mnist` puts it. `on-chip`, `replay` or `batchnorm` after
//! `--` picks those designs.

#[path = "../tests/support/mod.rs"]
mod support;

use hwgen_compiler::onnx::write::Setting::Int;
use serde_json::Value;
use support::cli::{Scratch, TRAIN_DIGITS, UNTRAINED_ACTOR, UNTRAINED_CNN, UNTRAINED_CRITIC};
use support::networks::{Network, Tensor, ints};
use support::timed::measure;

const FASHION: &str = "/usr/share/datasets/fashion-mnist";
const FASHION_CNN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/models/untrained/fashion-cnn.onnx");

/// Six convolutions with BatchNorm for CIFAR-10, and 32 seeded images in the data set's format.
fn save_cifar(scratch: &Scratch) {
    let mut net = Network { float: true, ..Network::new(1) };
    let mut x = net.input("image", &[1, 3, 32, 32]);
    for (layer, filters) in [16, 16, 32, 32, 64, 64].into_iter().enumerate() {
        let weights = net.floats(&[filters, x.shape[1], 3, 3]);
        x = net.apply("Conv", &x, &[&weights], &[("pads", ints(&[1; 4]))]);
        x.shape[1] = filters;
        let stored = [1.0, 0.0, 0.0, 1.0].map(|value| net.writer.constant(1, &[filters], &vec![value; filters]));
        x = net.apply("BatchNormalization", &x, &stored.each_ref().map(String::as_str), &[]);
        x = net.apply("Relu", &x, &[], &[]);
        if layer % 2 == 1 {
            let window = [("kernel_shape", ints(&[2, 2])), ("strides", ints(&[2, 2]))];
            x = Tensor {
                shape: vec![1, filters, x.shape[2] / 2, x.shape[3] / 2],
                ..net.apply("MaxPool", &x, &[], &window)
            };
        }
    }
    let logits = net.dense(&x, 10, 8);
    scratch.save("cifar.onnx", &net.finish(&[&logits]));
    let mut random = fastrand::Rng::with_seed(1);
    let records: Vec<u8> =
        (0..32 * 3073).map(|at| if at % 3073 == 0 { random.u8(..10) } else { random.u8(..) }).collect();
    std::fs::write(scratch.path("data_batch_1.bin"), records).unwrap();
}

fn with_batchnorm(scratch: &Scratch) {
    let json = |line: String| scratch.json(&line.split(' ').collect::<Vec<_>>());
    let common = "--learn-batchnorm --scale 1/255 --device xc7z020 --bandwidth 8";
    save_cifar(scratch);
    let cifar = json(format!("build cifar.onnx --train sgd --calibrate data_batch_1.bin {common} -o cifar"));
    row("CIFAR-10 CNN on xc7z020, batch 16", &cifar, "");

    std::fs::copy(FASHION_CNN, scratch.path("fashion.onnx")).unwrap();
    let fashion = json(format!(
        "build fashion.onnx --train adam --lr 0.002 --batch 32 --calibrate {FASHION} {common} -o fashion"
    ));
    let began = std::time::Instant::now();
    let run = json(format!("train fashion --data {FASHION} --test {FASHION} --scale 1/255"));
    let accuracy = 100.0 * run["epochs"][0]["test_accuracy"].as_f64().unwrap();
    let said = format!("one epoch to {accuracy:.2}% in {:.0} s", began.elapsed().as_secs_f64());
    row("Fashion-MNIST CNN on xc7z020, batch 32", &fashion, &said);
}

/// An actor and a critic with these hidden layers, for actions up to `bound`.
fn save_wide_agent(scratch: &Scratch, [states, actions]: [usize; 2], hidden: [usize; 2], bound: f64) {
    for (file, is_actor) in [("actor.onnx", true), ("critic.onnx", false)] {
        let mut net = Network { float: true, ..Network::new(is_actor.into()) };
        let mut x = net.input("state", &[1, states]);
        if !is_actor {
            let action = net.input("action", &[1, actions]);
            x = Tensor {
                shape: vec![1, states + actions],
                ..net.apply("Concat", &x, &[&action.name], &[("axis", Int(1))])
            };
        }
        for width in hidden {
            let sums = net.dense(&x, width, 8);
            x = net.apply("Relu", &sums, &[], &[]);
        }
        x = net.dense(&x, if is_actor { actions } else { 1 }, 8);
        if is_actor {
            let bounded = net.apply("Tanh", &x, &[], &[]);
            let bound = net.writer.scalar(bound);
            x = net.apply("Mul", &bounded, &[&bound], &[]);
        }
        scratch.save(file, &net.finish(&[&x]));
    }
}

/// The sizes of MuJoCo's HalfCheetah. The environment only stands in for it: its states are seeded, whatever the actions.
fn with_a_million_transitions(scratch: &Scratch) {
    const ENVIRONMENT: &str = r#"
import json, random, sys
state = lambda: [random.gauss(0, 2) for _ in range(17)]
free = [None] * 17
print(json.dumps(dict(protocol=1, state_low=free, state_high=free, action_low=[-1] * 6, action_high=[1] * 6)), flush=True)
random.seed(0)
for step, _ in enumerate(sys.stdin):
    print(json.dumps(dict(state=state(), reward=random.gauss(0, 2), terminated=False, truncated=step % 1000 == 999)), flush=True)
"#;
    save_wide_agent(scratch, [17, 6], [256, 256], 1.0);
    std::fs::write(scratch.path("seeded.py"), ENVIRONMENT).unwrap();
    let with_environment =
        |line: &'static str| line.split(' ').chain(["--env-command", "python3 seeded.py"]).collect::<Vec<_>>();
    let build =
        "ddpg actor.onnx critic.onnx --replay 1000000 --bandwidth 16 --device xc7k325t --multipliers 512 -o large";
    let report = scratch.json(&with_environment(build));
    let (seconds, _) = measure(scratch, &with_environment("train large --steps 1200"), 1);
    row(
        "DDPG 256-256, 17 observations and 6 actions, on xc7k325t",
        &report,
        &format!("1,000 random steps and 200 more in {seconds:.1} s"),
    );
    eprintln!("external memory: {}", report["external_memory"]);
}

fn row(name: &str, report: &Value, run: &str) {
    let array = &report["array"];
    let share = 100.0 * report["multiplier_use"].as_f64().unwrap();
    let latency = report.get("action_latency_cycles").unwrap_or(&report["latency_cycles"]);
    println!(
        "| {name} | {} x {} | {} | {share:.1}% | {latency} | {run} |",
        array["rows"], array["columns"], report["cycles_per_update"]
    );
}

fn on_the_chip(scratch: &Scratch) {
    let cnn = scratch.json(&[
        "build",
        UNTRAINED_CNN,
        "--train",
        "adam",
        "--lr",
        "0.001953125",
        "--multipliers",
        "64",
        "--calibrate",
        TRAIN_DIGITS,
        "-o",
        "cnn",
    ]);
    let (seconds, _) = measure(scratch, &["train", "cnn", "--data", TRAIN_DIGITS, "--epochs", "5"], 1);
    row("MNIST CNN, batch 16", &cnn, &format!("5 epochs in {seconds:.1} s"));

    let agent = scratch.json(&[
        "ddpg",
        UNTRAINED_ACTOR,
        UNTRAINED_CRITIC,
        "--env",
        "pendulum",
        "--device",
        "xc7z020",
        "-o",
        "agent",
    ]);
    let (seconds, _) = measure(scratch, &["train", "agent", "--env", "pendulum", "--steps", "15000"], 1);
    row("DDPG 64-64 on xc7z020, batch 64", &agent, &format!("15,000 steps in {seconds:.1} s"));

    save_wide_agent(scratch, [3, 1], [400, 300], 2.0);
    let wide = scratch.json(&[
        "ddpg",
        "actor.onnx",
        "critic.onnx",
        "--env",
        "pendulum",
        "--device",
        "xcu250",
        "--multipliers",
        "512",
        "--batch",
        "64",
        "-o",
        "wide",
    ]);
    row("DDPG 400-300 on xcu250, batch 64", &wide, "");
}

fn main() {
    let scratch = Scratch::new();
    println!("| Design | Multipliers | Cycles per update | Multiplier cycles used | Latency | On the cycle engine |");
    println!("|---|--:|--:|--:|--:|--:|");
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| words.is_empty() || words.iter().any(|word| word == name);
    let groups = [
        ("on-chip", on_the_chip as fn(&Scratch)),
        ("replay", with_a_million_transitions),
        ("batchnorm", with_batchnorm),
    ];
    groups.into_iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, rows)| rows(&scratch));
}
