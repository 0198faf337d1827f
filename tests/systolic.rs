//! Random models on systolic engines of several shapes, through the reference, the cycle simulator and the Verilog.

mod support;

use hwgen::data::stimulus;
use hwgen::flow::codes::{self, Codes};
use hwgen::flow::systolic::{self, Timed};
use hwgen_compiler::Code;
use hwgen_compiler::onnx::{import, proto::ModelProto};
use hwgen_compiler::systolic::{Bus, Engine, EngineRequest, Lowered, Options, Storage};
use hwgen_compiler::{Result, ir::host::Host, ir::integer::Graph, lower::lower};
use hwgen_testbenches::Simulator;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use support::mobile::{self, Mobile, mobiles};
use support::networks::{Network as Layers, Tensor, ints};
use support::problems::{self, graphs, seeds};
use support::whole;

/// What the engine is documented to refuse.
const LIMITS: [Code; 2] = [Code::Unsupported, Code::GoalUnmet];

fn request(array: [usize; 2], kibibytes: usize) -> EngineRequest {
    let technology = support::goal().technology;
    let scratchpad_bytes = Some(kibibytes << 10);
    EngineRequest { array, device: None, technology, use_dsp: true, scratchpad_bytes, sparse: false, wide: false }
}

fn engine(array: [usize; 2], kibibytes: usize, clock_mhz: f64, use_dsp: bool) -> Engine {
    let request = request(array, kibibytes);
    let technology = hwgen_compiler::target::Technology { clock_mhz, ..request.technology };
    systolic::engine(&EngineRequest { technology, use_dsp, ..request }).unwrap()
}

fn with_all_abilities(array: [usize; 2], kibibytes: usize) -> Engine {
    systolic::engine(&EngineRequest { sparse: true, wide: true, ..request(array, kibibytes) }).unwrap()
}

#[derive(Clone, Debug)]
enum Source {
    /// Any operators, on tiny tensors.
    Tiny(problems::Graph),
    Mobile(Mobile),
}

#[derive(Clone, Copy, Debug)]
struct Run {
    bus: Bus,
    options: Options,
    stalls: Option<u64>,
    seed: u64,
}

fn runs() -> impl Strategy<Value = Run> {
    let buses = (select(vec![64, 64, 8, 3, 1]), select(vec![1, 2, 40, 300]))
        .prop_map(|(bytes_per_cycle, latency)| Bus { bytes_per_cycle, latency });
    let options = (select(vec![1, 1, 2, 3]), prop::bool::weighted(0.75), any::<bool>())
        .prop_map(|(batch, fuse, keep)| Options { batch, fuse, keep, pack: true });
    (buses, options, prop::option::weighted(0.33, seeds()), seeds()).prop_map(|(bus, options, stalls, seed)| Run {
        bus,
        options,
        stalls,
        seed,
    })
}

/// The integer graph, its host side, and the multiply-accumulates.
type Network = (Graph, Host, u64);

fn network(source: &ModelProto) -> Network {
    let model = import(source).unwrap();
    let (graph, host) = lower(&model).unwrap();
    (graph, host, model.macs())
}

/// Also returns some frames, and the reference's outputs.
fn compile(
    (graph, host, macs): &Network,
    engine: &Engine,
    Run { bus, options, seed, .. }: Run,
) -> Result<(Timed, Codes, Codes)> {
    let storage = if engine.wide && seed % 2 == 1 { Storage::Wide } else { Storage::Narrowest };
    let timed =
        Timed::new(Lowered::with_storage(graph, host, *macs, engine, storage)?.schedule(bus, options)?).unwrap();
    let frames = codes::encode(host, &stimulus::seeded(host, options.batch + 1, seed));
    let wanted = codes::run_graph(graph, &frames);
    assert!(timed.simulator()(&frames).unwrap() == wanted, "{graph}");
    assert_eq!(timed.trace.layers.iter().map(|layer| layer.cycles).sum::<u64>(), timed.trace.cycles);
    Ok((timed, frames, wanted))
}

/// On each engine, most of the cases must be within its limits, and together they must use every kind of layer.
fn for_each_case(engines: &[Engine], count: u32, check: impl Fn(Run, &Timed, &Codes, &Codes)) {
    let tiny = |exact| graphs(exact).prop_map(Source::Tiny);
    let sources = prop_oneof![1 => tiny(true), 1 => tiny(false), 2 => mobiles().prop_map(Source::Mobile)];
    let built = RefCell::new(vec![Vec::new(); engines.len()]);
    let mut runner = TestRunner::new(support::cases(count));
    let checked = runner.run(&(sources, runs()), |(source, run)| {
        let network = network(&match source {
            Source::Tiny(graph) => graph.model(),
            Source::Mobile(mobile) => mobile.model(),
        });
        for (index, engine) in engines.iter().enumerate() {
            match compile(&network, engine, run) {
                Ok((timed, frames, wanted)) => {
                    check(run, &timed, &frames, &wanted);
                    built.borrow_mut()[index].push(timed.design.layers);
                }
                Err(error) => prop_assert!(LIMITS.contains(&error.code), "{error}"),
            }
        }
        Ok(())
    });
    checked.unwrap();
    for designs in built.into_inner() {
        let mut pairs = designs.iter().flat_map(|layers| layers.windows(2));
        let fused = pairs.any(|pair| pair[0].group == pair[1].group && pair[0].bands > 1);
        assert!(2 * designs.len() > runner.config().cases as usize && fused, "{} built", designs.len());
        let kinds: BTreeSet<&str> = designs.iter().flatten().map(|layer| layer.kind.as_str()).collect();
        let wanted = ["add", "dense", "depthwise", "max", "scalar", "scale", "sum"];
        assert!(wanted.iter().all(|kind| kinds.contains(kind)), "{kinds:?}");
    }
}

fn write_rtl(engine: &Engine) -> tempfile::TempDir {
    let rtl = tempfile::tempdir().unwrap();
    for (name, text) in hwgen_hw::systolic::emit(engine).unwrap() {
        std::fs::write(rtl.path().join(name), text).unwrap();
    }
    support::assert_lint_is_silent(rtl.path(), &engine.top());
    rtl
}

fn assert_verilog_agrees(
    simulator: Simulator,
    rtl: &Path,
    stalls: Option<u64>,
    timed: &Timed,
    frames: &Codes,
    wanted: &Codes,
) {
    let run =
        |stalls| timed.run_verilog(simulator, rtl, frames, stalls, None).unwrap_or_else(|error| panic!("{error}"));
    let (outputs, done) = run(None);
    assert!(outputs == *wanted);
    assert_eq!(done, timed.trace.frame_done(timed.design.batch, frames.len()));
    if stalls.is_some() {
        let (outputs, later) = run(stalls);
        assert!(outputs == *wanted && later > done, "with stalls");
    }
}

#[test]
fn the_cycle_simulator_gives_the_references_bits() {
    let shapes = [([4, 4], 56), ([16, 16], 64), ([8, 32], 96), ([64, 8], 256)];
    let mut engines = shapes.map(|(array, kibibytes)| engine(array, kibibytes, 200.0, true)).to_vec();
    engines.extend([Engine { version: 1, ..engines[1].clone() }, with_all_abilities([16, 8], 128)]);
    for_each_case(&engines, 50, |_, _, _, _| ());
}

const PLAIN: Run = Run {
    bus: Bus { bytes_per_cycle: 64, latency: 40 },
    options: Options { batch: 1, fuse: true, keep: true, pack: true },
    stalls: Some(1),
    seed: 2,
};

fn conv(net: &mut Layers, x: &Tensor, filters: usize, groups: usize, weight_bits: u32) -> Tensor {
    let weights = net.weights(&[filters, x.shape[1] / groups, 3, 3], weight_bits);
    let settings = [("pads", ints(&[1; 4])), ("group", hwgen_compiler::onnx::write::Setting::Int(groups as i64))];
    Tensor { shape: [&[1, filters], &x.shape[2..]].concat(), ..net.apply("Conv", x, &[&weights], &settings) }
}

/// Each kind of layer, on tensors and weights of so many bits.
fn of_widths(bits: u32, weight_bits: u32, exact: bool) -> ModelProto {
    let mut net = Layers { exact, ..Layers::new(bits.into()) };
    let mut x = net.input("x", &[1, 5, 7, 6]);
    x = net.quant(&x, bits, &[]);
    let mut both = Vec::new();
    for groups in [1, 10] {
        let sums = conv(&mut net, &x, 10, groups, weight_bits);
        x = net.quant(&sums, bits, &[]);
        both.push(x.name.clone());
    }
    let sum = net.apply("Add", &x, &[&both[0]], &[]);
    let sum = net.quant(&sum, bits, &[]);
    let pooled = net.halve(&sum);
    let mean = net.global_average(&pooled);
    let scores = net.dense(&mean, 3, weight_bits);
    net.finish(&[&pooled, &scores])
}

fn two_convolutions(pattern: Option<[usize; 2]>) -> ModelProto {
    let mut net = Layers { pattern, ..Layers::new(1) };
    let mut x = net.input("x", &[1, 32, 8, 11]);
    for _ in 0..2 {
        x = net.int8(&x, 3);
        x = conv(&mut net, &x, 32, 1, 8);
    }
    let codes = net.int8(&x, 0);
    net.finish(&[&codes])
}

/// Three heads, with zero points that need none, one and two further steps.
fn product_of_activations(zeros: [i32; 2]) -> ModelProto {
    let mut net = Layers { exact: false, ..Layers::new(1) };
    let [a, b] = [("a", [1, 3, 5, 21], zeros[0]), ("b", [1, 3, 21, 18], zeros[1])].map(|(name, shape, zero)| {
        let input = net.input(name, &shape);
        net.int8(&input, zero)
    });
    let product = Tensor { shape: vec![1, 3, 5, 18], size: 16.0, ..net.apply("MatMul", &a, &[&b.name], &[]) };
    let codes = net.int8(&product, 0);
    net.finish(&[&codes])
}

/// Its last layer has more weights than the weight memory holds.
fn classifier(gives_sums: bool) -> ModelProto {
    let mut net = Layers::new(1);
    let mut x = net.input("x", &[1, 8, 12, 12]);
    for filters in [32, 32, 32] {
        x = net.int8(&x, 0);
        x = conv(&mut net, &x, filters, 1, 8);
    }
    let x = net.int8(&x, 0);
    let x = net.halve(&x);
    let x = net.reshape(&x, &[1, 32 * 6 * 6]);
    let scores = net.dense(&x, 256, 8);
    let scores = if gives_sums { scores } else { net.int8(&scores, 0) };
    net.finish(&[&scores])
}

fn kinds(timed: &Timed) -> Vec<&str> {
    timed.design.layers.iter().map(|layer| layer.kind.as_str()).collect()
}

fn assert_abilities_agree(engine: &Engine) {
    let rtl = write_rtl(engine);
    let run = |model: ModelProto, run: Run| {
        let (timed, frames, wanted) = compile(&network(&model), engine, run).unwrap();
        assert_verilog_agrees(
            Simulator::Verilator,
            rtl.path(),
            run.stalls,
            &timed,
            &frames[..1].to_vec(),
            &wanted[..1].to_vec(),
        );
        timed
    };
    for (bits, weight_bits, exact) in [(16, 16, false), (12, 8, true), (8, 12, true), (8, 9, false)] {
        let timed = run(of_widths(bits, weight_bits, exact), PLAIN);
        let own = kinds(&timed);
        assert!(["depthwise", "add", "max"].iter().all(|kind| own.contains(kind)), "{bits} bits: {own:?}");
    }
    run(mobile::sampler(10), Run { seed: 1, ..PLAIN });
    let [dense, sparse] = [None, Some([2, 4])].map(|pattern| run(two_convolutions(pattern), PLAIN));
    let cycles = |timed: &Timed| timed.trace.layers.last().unwrap().compute_cycles as f64;
    assert!(kinds(&sparse).ends_with(&["sparse"]) && cycles(&sparse) < 0.6 * cycles(&dense), "{:?}", kinds(&sparse));
    for zeros in [[0, 0], [7, -128], [-128, 5]] {
        assert!(kinds(&run(product_of_activations(zeros), PLAIN)).contains(&"matmul"));
    }
    let timed = run(whole::encoder([12, 48], 8, true), PLAIN);
    assert!(["lookup", "move", "product"].iter().all(|kind| kinds(&timed).contains(kind)), "{:?}", kinds(&timed));
    run(whole::encoder([8, 32], 16, false), Run { stalls: None, ..PLAIN });
    run(whole::moves(10), Run { stalls: None, ..PLAIN });
    let timed = run(classifier(false), Run { stalls: None, ..PLAIN });
    let (_, program) = hwgen_compiler::dump::systolic(&timed.design).pop().unwrap();
    assert_eq!(program.contains(": stage "), engine.columns == engine.word_bytes());
}

#[test]
fn verilator_agrees_on_wide_sparse_and_staged_layers() {
    assert_abilities_agree(&with_all_abilities([8, 8], 512));
}

#[test]
#[ignore = "slow"]
fn verilator_agrees_on_an_engine_with_twin_requantizers() {
    assert_verilator_agrees(&engine([32, 4], 256, 200.0, true));
    assert_abilities_agree(&with_all_abilities([32, 4], 512));
}

#[test]
fn a_layer_pays_for_its_own_widths_and_reads_each_weight_once() {
    let wide = with_all_abilities([16, 16], 512);
    let depthwise = |engine: &Engine, bits, weight_bits| {
        let (timed, ..) = compile(&network(&of_widths(bits, weight_bits, true)), engine, PLAIN)?;
        Ok(timed.trace.layers[kinds(&timed).iter().position(|&kind| kind == "depthwise").unwrap()].compute_cycles)
    };
    let cycles: Result<Vec<u64>> = [(8, 8), (12, 8), (12, 12)]
        .into_iter()
        .map(|(bits, weight_bits)| depthwise(&wide, bits, weight_bits))
        .collect();
    assert!(cycles.unwrap().is_sorted_by(|a, b| a < b));
    let lean = engine([16, 16], 512, 200.0, true);
    assert!(
        depthwise(&lean, 8, 9).is_ok() && depthwise(&lean, 12, 8).is_err_and(|error| error.cure.contains("--wide"))
    );

    for engine in [Engine { version: 1, ..lean.clone() }, lean] {
        let (timed, ..) = compile(&network(&classifier(true)), &engine, PLAIN).unwrap();
        let last = kinds(&timed).iter().rposition(|&kind| kind == "dense").unwrap();
        assert!(timed.trace.layers[last].bytes_read < 32 * 6 * 6 * 256 * 11 / 10);
    }
}

/// The longest that any one layer keeps the scalar unit busy.
fn longest_scalar_layer(timed: &Timed) -> u64 {
    let layers = timed.design.layers.iter().zip(&timed.trace.layers).filter(|(layer, _)| layer.kind == "scalar");
    layers.map(|(_, usage)| usage.compute_cycles).max().unwrap_or(0)
}

#[test]
fn a_transformer_leaves_the_scalar_unit_one_number_for_each_row() {
    let [tokens, width] = [96, 96];
    for wide_norm in [false, true] {
        let model = network(&whole::encoder([tokens, width], 8, wide_norm));
        let (timed, ..) = compile(&model, &with_all_abilities([16, 16], 1024), PLAIN).unwrap();
        // A Softmax has a row for each token of each head. Any layer over all elements would take 55,296 cycles or more.
        assert!(longest_scalar_layer(&timed) < 30_000, "{}", longest_scalar_layer(&timed));
        let lookup = kinds(&timed).iter().position(|&kind| kind == "lookup").unwrap();
        assert!(timed.trace.layers[lookup].bytes_read < 2 * (tokens * width) as u64);
    }
}

#[test]
fn whole_networks_agree_on_every_engine() {
    let lean = engine([16, 16], 256, 200.0, true);
    let wide = |array| systolic::engine(&EngineRequest { wide: true, ..request(array, 384) }).unwrap();
    let engines = [Engine { version: 1, ..lean.clone() }, lean, wide([4, 16]), wide([32, 8]), wide([16, 16])];
    let batched = Run { options: Options { batch: 2, ..PLAIN.options }, ..PLAIN };
    for model in [whole::encoder([20, 80], 8, true), whole::moves(8)].map(|model| network(&model)) {
        for (engine, run) in engines.iter().zip([PLAIN, batched].into_iter().cycle()) {
            compile(&model, engine, run).unwrap();
        }
    }
}

#[test]
fn moves_and_gates_need_no_scalar_unit() {
    let lean = engine([16, 16], 256, 200.0, true);
    let moves = network(&whole::moves(8));
    let (timed, ..) = compile(&moves, &lean, PLAIN).unwrap();
    assert!(!kinds(&timed).contains(&"scalar"), "{:?} for {}", kinds(&timed), moves.0);
    for (kind, gates) in [("LSTM", 4), ("GRU", 3)] {
        let (timed, ..) = compile(&network(&whole::recurrent(kind, gates)), &lean, PLAIN).unwrap();
        // Those give the first states, and the four scores.
        assert!(kinds(&timed).iter().filter(|&&kind| kind == "scalar").count() <= 3, "{kind}: {:?}", kinds(&timed));
    }
}

#[test]
fn a_long_sequence_need_not_fit_the_scratchpad() {
    let mut net = Layers::new(1);
    let x = net.input("x", &[1, 2400, 32]);
    let x = net.int8(&x, 0);
    let weights = net.weights(&[32, 32], 8);
    let weights = net.writer.node("Transpose", &[&weights], &[]);
    let sums = net.apply("MatMul", &x, &[&weights], &[]);
    let positions = net.constants(&[2400, 32]);
    let sums = net.apply("Add", &sums, &[&positions], &[]);
    let codes = net.int8(&sums, 0);
    let both = net.apply("Concat", &codes, &[&x.name], &[("axis", hwgen_compiler::onnx::write::Setting::Int(1))]);
    let both = net.int8(&both, 0);
    compile(&network(&net.finish(&[&both])), &engine([16, 16], 128, 200.0, true), PLAIN).unwrap();
}

#[test]
fn a_scalar_layer_need_not_fit_the_scratchpad() {
    let mut net = Layers::new(1);
    let x = net.input("x", &[1, 1500, 24]);
    let x = net.int8(&x, 0);
    let shares = Tensor { size: 0.5, ..net.apply("Softmax", &x, &[], &[]) };
    let shares = net.int8(&shares, -128);
    let (timed, ..) = compile(&network(&net.finish(&[&shares])), &engine([8, 8], 128, 200.0, true), PLAIN).unwrap();
    assert!(timed.design.layers.iter().any(|layer| layer.kind == "scalar" && layer.bands > 1));
}

fn assert_verilator_agrees(engine: &Engine) {
    let rtl = write_rtl(engine);
    for_each_case(std::slice::from_ref(engine), 30, |run, timed, frames, wanted| {
        assert_verilog_agrees(Simulator::Verilator, rtl.path(), run.stalls, timed, frames, wanted);
    });
}

#[test]
fn verilator_agrees_in_every_bit_and_cycle() {
    assert_verilator_agrees(&engine([16, 4], 96, 200.0, true));
}

#[test]
#[ignore = "slow"]
fn verilator_agrees_on_a_wide_engine_without_dsps() {
    assert_verilator_agrees(&engine([4, 8], 64, 60.0, false));
}

#[test]
#[ignore = "slow"]
fn icarus_agrees_and_meets_no_unknown_bit() {
    let engine = engine([4, 4], 64, 50.0, true);
    let run = Run { bus: Bus { bytes_per_cycle: 8, latency: 2 }, options: Options::default(), stalls: None, seed: 2 };
    let (timed, frames, wanted) = compile(&network(&mobile::sampler(4)), &engine, run).unwrap();
    assert_verilog_agrees(
        Simulator::Icarus,
        write_rtl(&engine).path(),
        None,
        &timed,
        &frames[..1].to_vec(),
        &wanted[..1].to_vec(),
    );
}
