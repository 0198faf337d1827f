//! Shared by the tests and the benchmarks: generated models, and the check that all engines agree.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod cli;
pub mod learning;
pub mod mobile;
pub mod mutate;
pub mod networks;
pub mod problems;
pub mod random_layers;
pub mod retrain;
pub mod shapes;
pub mod timed;
pub mod unmeasured;
pub mod whole;

use hwgen::data::Frames;
use hwgen::data::stimulus;
use hwgen::flow::codes;
use hwgen::flow::streaming::evaluate;
use hwgen::flow::streaming::{Compiled, Options, compile_with};
use hwgen_compiler::Code;
use hwgen_compiler::ir::model::Model;
use hwgen_compiler::onnx::{import, proto::ModelProto};
use hwgen_compiler::streaming::design::Design;
use hwgen_compiler::target::{Family, Goal, Stalls, Technology};
use hwgen_sim::streaming::timing;
use hwgen_testbenches::{Simulator, Tool, sources, streaming::Job};
use problems::Target;
use proptest::test_runner::{Config, RngSeed};
use std::path::Path;
use std::process::Command;

const FRAMES: usize = 3;

/// `HWGEN_TEST_SCALE` multiplies the number of cases, and `HWGEN_TEST_SEED` picks other ones.
pub fn cases(count: u32) -> Config {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    Config {
        cases: count * setting("HWGEN_TEST_SCALE", 1),
        rng_seed: RngSeed::Fixed(setting("HWGEN_TEST_SEED", 1).into()),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    }
}

pub fn goal() -> Goal {
    let technology = Technology::new(Family::Series7, 200.0);
    Goal {
        cycles: None,
        latency: None,
        multipliers: None,
        device: None,
        parts: None,
        technology,
        use_dsp: true,
        bus_width: None,
    }
}

/// At the target's pace, or at the first slower one that 300 multipliers reach.
pub fn compile_for(source: &ModelProto, target: Target) -> Compiled {
    compile_near(source, target.goal(), &Options::default())
}

pub fn compile_near(source: &ModelProto, goal: Goal, options: &Options) -> Compiled {
    let mut cycles = goal.cycles.unwrap();
    loop {
        match compile_with(source, "test", Goal { cycles: Some(cycles), multipliers: Some(300), ..goal }, options) {
            Ok(compiled) => {
                assert!(compiled.design.interval() <= cycles && compiled.design.multipliers() <= 300);
                return compiled;
            }
            Err(error) if error.code == Code::GoalUnmet && cycles < 1 << 20 => cycles += cycles.div_ceil(2),
            Err(error) => panic!("{error}"),
        }
    }
}

/// The largest difference between the model and the reference, over the largest output.
pub fn error_against_model(source: &ModelProto, Compiled { graph, design }: &Compiled) -> f64 {
    let (model, inputs) = (import(source).unwrap(), stimulus::seeded(&design.host, 6, 1));
    let outputs =
        codes::decode(&design.host, &evaluate::reference(design, graph, &codes::encode(&design.host, &inputs)));
    let wanted: Vec<f64> = inputs.iter().flat_map(|frame| model.run(&codes::slices(frame)).concat()).collect();
    let outputs = outputs.concat().concat();
    assert_eq!(outputs.len(), wanted.len());
    let largest = wanted.iter().fold(1e-9, |most: f64, value| most.max(value.abs()));
    outputs.iter().zip(&wanted).fold(0.0, |most: f64, (own, wanted)| most.max((own - wanted).abs())) / largest
}

pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}:\n{said}");
    said
}

pub fn assert_lint_is_silent(rtl: &Path, top: &str) {
    let mut verilator = Tool::VERILATOR.command().unwrap();
    let files = sources(rtl).unwrap();
    verilator
        .args(["--lint-only", "-Wall", "--top-module", top])
        .args(files.iter().filter_map(|path| path.file_name()));
    assert_eq!(succeeds(verilator.current_dir(rtl)), "");
}

/// Reference, cycle simulator and Verilog agree in every bit, and the last two in every handshake, free and stalled.
pub fn assert_engines_agree(compiled: &Compiled, simulator: Simulator, seed: u64) {
    let frames = codes::encode(&compiled.design.host, &stimulus::seeded(&compiled.design.host, FRAMES, seed));
    assert_engines_agree_on(compiled, &frames, simulator, &[Stalls::none(), Stalls::seeded(seed)]);
}

pub fn assert_engines_agree_on(compiled: &Compiled, frames: &[Vec<Vec<i64>>], simulator: Simulator, stalls: &[Stalls]) {
    assert_hardware_agrees(&compiled.design, compiled, frames, simulator, stalls);
}

/// The Verilog is that of `hardware`. If the compiled design is another, its weights are loaded first.
pub fn assert_hardware_agrees(
    hardware: &Design,
    Compiled { graph, design }: &Compiled,
    frames: &[Vec<Vec<i64>>],
    simulator: Simulator,
    stalls: &[Stalls],
) {
    let weights = if hardware == design { Vec::new() } else { hwgen_hw::streaming::loaded_words(design) };
    let reference = evaluate::reference(design, graph, frames);
    assert_eq!(evaluate::cycle(design, frames), reference, "{graph}");

    let steady = timing::run(design, 4000).unwrap();
    assert_eq!(steady.frame_done[3999] - steady.frame_done[3159], 840 * design.interval(), "{graph}");
    let (skipping, in_full) = (timing::run(design, 12).unwrap(), timing::trace(design, 12, &Stalls::none()).unwrap());
    assert_eq!((skipping.frame_done, skipping.stages), (in_full.frame_done, in_full.stages));

    let rtl = tempfile::tempdir().unwrap();
    for (name, text) in hwgen_hw::streaming::emit(hardware).unwrap() {
        std::fs::write(rtl.path().join(name), text).unwrap();
    }
    assert_lint_is_silent(rtl.path(), &design.top());
    for stalls in stalls {
        let job = Job { weights: &weights, ..Job::new(design, rtl.path(), frames, stalls, steady.frame_done[0]) };
        let run = hwgen_testbenches::streaming::run(simulator, &job).unwrap_or_else(|error| panic!("{error}\n{graph}"));
        assert_eq!(run.outputs, reference, "{graph}");
        assert_eq!(run.handshakes, timing::trace(design, frames.len(), stalls).unwrap().handshakes, "{graph}");
        let counted = |by_reference| design.unit().map(|unit| evaluate::update(unit, frames, by_reference).1);
        assert_eq!([run.saturations; 2], [true, false].map(counted));
    }
}

pub fn float_frames(model: &Model, count: usize, seed: u64) -> Frames {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tensor = |elements: usize| (0..elements).map(|_| (random.f32() * 4.0 - 1.5).into()).collect();
    (0..count).map(|_| model.inputs.iter().map(|(input, _)| tensor(input.elements())).collect()).collect()
}

/// Over the spread of the wanted values.
pub fn rms_error(own: &Frames, wanted: &Frames) -> f64 {
    let [own, wanted] = [own, wanted].map(|frames| frames.concat().concat());
    let mean = wanted.iter().sum::<f64>() / wanted.len() as f64;
    let errors: f64 = own.iter().zip(&wanted).map(|(own, wanted)| (own - wanted).powi(2)).sum();
    (errors / (1e-6 + wanted.iter().map(|wanted| (wanted - mean).powi(2)).sum::<f64>())).sqrt()
}
