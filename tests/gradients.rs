//! Training engines for random networks: against finite differences, and against their Verilog.

mod support;

use hwgen::flow::Backend;
use hwgen::flow::training::Session;
use hwgen::flow::training::verify::exchanges;
use hwgen_compiler::onnx::write::Setting::{Float, Int};
use hwgen_compiler::onnx::{import, import_traced, proto::ModelProto, proto::types};
use hwgen_compiler::optimizer::{Kind, Settings, WidthRequest};
use hwgen_compiler::target::Stalls;
use hwgen_compiler::target::bus::Bus;
use hwgen_compiler::training::engine::{Chip, EngineGoal, Right};
use hwgen_compiler::training::program::{self, Freeze, Loss, Register, Sample, SupervisedRequest, export, stretches};
use hwgen_compiler::training::{Task, Trainer};
use hwgen_testbenches::Simulator;
use hwgen_testbenches::training::Bench;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;
use std::collections::BTreeMap;
use support::learning::{assert_trainers_agree, engine_goal, stored};
use support::networks::{Network, Tensor, ints};
use support::problems::{Input, Named, Seeded, TRAINABLE, inputs, optimizers, seeded, seeds};
use support::random_layers::{conv, dropout, max_pool, relu};

struct Problem {
    source: ModelProto,
    losses: Vec<Loss>,
    samples: Vec<Sample>,
    /// For each BatchNorm that learns, the names of its input, its mean and its variance.
    norms: Vec<[String; 3]>,
}

impl Problem {
    /// A convolution, the layers, and a dense layer.
    fn new(input: Input, layers: &[Seeded], (outputs, loss): (usize, Loss), batch: usize) -> Self {
        let seed = input.seed;
        let mut net = Network { float: true, ..Network::new(0) };
        let input = input.add(&mut net);
        let first = conv(&mut net, &input);
        let body = layers.iter().fold(first, |x, layer| layer.add(&mut net, &x));
        let output = net.dense(&body, outputs, 8);
        Self::of(net, [&input, &output], loss, batch, seed)
    }

    /// Two padded convolutions with BatchNorms, a shortcut around the second, a Tanh, a pool, and a Gemm with alpha and beta.
    fn with_norms(batch: usize) -> Self {
        let mut net = Network { float: true, ..Network::new(3) };
        let input = net.input("x", &[1, 2, 4, 6]);
        let mut norms = Vec::new();
        let mut block = |net: &mut Network, x: &Tensor| {
            let sums = net.conv(x, 3, 3, 1);
            let [scale, shift] = [(); 2].map(|()| net.constants(&[3]));
            let [mean, variance] =
                [[0.5, -1.0, 0.0], [1.0, 0.25, 2.0]].map(|own| net.writer.constant(types::FLOAT, &[3], &own));
            let normalized = net.apply(
                "BatchNormalization",
                &sums,
                &[&scale, &shift, &mean, &variance],
                &[("momentum", Float(0.75))],
            );
            norms.push([sums.name, mean, variance]);
            net.apply("Relu", &normalized, &[], &[])
        };
        let first = block(&mut net, &input);
        let second = block(&mut net, &first);
        let joined = net.apply("Add", &second, &[&first.name], &[]);
        let joined = net.apply("Tanh", &joined, &[], &[]);
        let window = [("kernel_shape", ints(&[2, 2])), ("strides", ints(&[2, 2]))];
        let pooled = Tensor { shape: vec![1, 3, 2, 3], ..net.apply("MaxPool", &joined, &[], &window) };
        let (flat, weights, bias) = (net.reshape(&pooled, &[1, 18]), net.floats(&[4, 18]), net.constants(&[4]));
        let factors = [("transB", Int(1)), ("alpha", Float(0.5)), ("beta", Float(3.0))];
        let output = Tensor { shape: vec![1, 4], ..net.apply("Gemm", &flat, &[&weights, &bias], &factors) };
        Self { norms, ..Self::of(net, [&input, &output], Loss::CrossEntropy, batch, 3) }
    }

    /// Inputs of unlike sizes that join in a hidden layer. That is an output, and feeds a class and two numbers.
    fn with_heads(batch: usize) -> Self {
        let mut net = Network { float: true, ..Network::new(5) };
        let (first, second) = (net.input("first", &[1, 3]), net.input("second", &[1, 2]));
        let early = net.dense(&first, 4, 8);
        let both = Tensor { shape: vec![1, 6], ..net.apply("Concat", &second, &[&early.name], &[("axis", Int(1))]) };
        let sums = net.dense(&both, 5, 8);
        let hidden = net.apply("Relu", &sums, &[], &[]);
        let [scores, numbers] = [3, 2].map(|outputs| net.dense(&hidden, outputs, 8));
        let mut random = fastrand::Rng::with_seed(5);
        let mut values = |count: usize, size: f64| (0..count).map(|_| size * (random.f64() - 0.5)).collect_vec();
        let samples = (0..batch).map(|index| Sample {
            input: [values(3, 2.0), values(2, 0.2)].concat(),
            wanted: [values(2, 8.0), vec![(index % 3) as f64], values(5, 1.0)].concat(),
        });
        Self {
            samples: samples.collect(),
            source: net.finish(&[&numbers, &scores, &hidden]),
            losses: vec![Loss::Mse, Loss::CrossEntropy, Loss::Mse],
            norms: Vec::new(),
        }
    }

    fn of(net: Network, [input, output]: [&Tensor; 2], loss: Loss, batch: usize, seed: u64) -> Self {
        let outputs = output.shape[1];
        let mut random = fastrand::Rng::with_seed(seed);
        let mut values = |count: usize| (0..count).map(|_| f64::from(random.i32(-1000..1000)) / 1024.0).collect_vec();
        let sample = |index: usize| {
            let wanted = if loss == Loss::Mse { values(outputs) } else { vec![(index % outputs) as f64] };
            Sample { input: values(input.shape.iter().product()), wanted }
        };
        Self {
            samples: (0..batch).map(sample).collect(),
            source: net.finish(&[output]),
            losses: vec![loss],
            norms: Vec::new(),
        }
    }

    /// `None` for a move that has no regular loops, and for a Softmax over one element, which has no gradient.
    fn trainer(&self, optimizer: Settings, goal: &EngineGoal) -> Option<Trainer> {
        let freeze = Freeze { learns_norms: !self.norms.is_empty(), ..Freeze::default() };
        let network = program::Network::new(&self.source, "", &freeze).unwrap();
        let (widths, batch) = (WidthRequest::default(), self.samples.len());
        let request = SupervisedRequest {
            network,
            optimizer,
            widths,
            losses: self.losses.clone(),
            batch,
            headroom: 2.0,
            samples: &self.samples,
        };
        Trainer::supervised("test", request, goal, &hwgen_hw::training::measure)
            .inspect_err(|error| {
                let is_softmax = error.node.as_ref().is_some_and(|node| node.starts_with("softmax"));
                assert!(
                    error.cause.contains("irregularly") || is_softmax && error.cause.contains("no gradient"),
                    "{error}"
                );
            })
            .ok()
    }

    /// Adds the batch's own mean and variance for each BatchNorm.
    fn with_statistics(&self, changed: &BTreeMap<String, Vec<f64>>) -> BTreeMap<String, Vec<f64>> {
        self.norms.iter().fold(changed.clone(), |mut changed, [input, mean, variance]| {
            let source = export(&self.source, "", &changed);
            let (model, names) = import_traced(&source).unwrap();
            let each = self
                .samples
                .iter()
                .map(|sample| model.trace(&[&sample.input]).swap_remove(names.tensors[input]).unwrap());
            let each = each.collect_vec();
            let channels = each[0].shape[1];
            let moments = (0..channels).map(|channel| {
                let values =
                    each.iter().flat_map(|own| own.values.chunks(own.values.len() / channels).nth(channel).unwrap());
                let mean = values.clone().sum::<f64>() / values.clone().count() as f64;
                (mean, values.clone().map(|value| (value - mean).powi(2)).sum::<f64>() / values.count() as f64)
            });
            let (means, variances) = moments.unzip();
            changed.extend([(mean.clone(), means), (variance.clone(), variances)]);
            changed
        })
    }

    /// One step of SGD reports the loss, and moves the parameters against its finite differences.
    fn assert_descends(&self, trainer: &Trainer, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let ((loss, after), before, wanted) =
            (self.step(trainer), stored(&self.source), self.mean_loss(&BTreeMap::new()));
        assert!((loss - wanted).abs() < 0.01 * (1.0 + wanted), "a loss of {loss} for {wanted}");
        let pairs = trainer.engine.program.parameters.iter().flat_map(|parameter| [&parameter.name; 5]).map(|name| {
            let at = random.usize(..before[name].len());
            let [below, above] = [-1e-3, 1e-3].map(|step| {
                let mut values = before[name].clone();
                values[at] += step;
                self.mean_loss(&BTreeMap::from([(name.clone(), values)]))
            });
            ((before[name][at] - after[name][at]) / RATE, (above - below) / 2e-3)
        });
        let pairs = pairs.collect_vec();
        let [error, size] = [1.0, 0.0]
            .map(|share| pairs.iter().map(|(own, wanted)| (share * own - wanted).powi(2)).sum::<f64>().sqrt());
        assert!(error < 0.04 * size + 0.002, "{error} of {size}: {pairs:?}");
    }

    /// By the float interpreter, which shares nothing with training.
    fn mean_loss(&self, changed: &BTreeMap<String, Vec<f64>>) -> f64 {
        let model = import(&export(&self.source, "", &self.with_statistics(changed))).unwrap();
        let loss = |sample: &Sample| {
            let inputs = stretches(model.inputs.iter().map(|(input, _)| input.elements()));
            let outputs = model.run(&inputs.map(|own| &sample.input[own]).collect_vec());
            let mut wanted = sample.wanted.iter();
            let each = outputs.iter().zip(&self.losses).map(|(output, loss)| match loss {
                Loss::Mse => {
                    output.iter().zip(&mut wanted).map(|(own, wanted)| (own - wanted).powi(2)).sum::<f64>()
                        / output.len() as f64
                }
                Loss::CrossEntropy => {
                    output.iter().map(|logit| logit.exp()).sum::<f64>().ln() - output[*wanted.next().unwrap() as usize]
                }
            });
            each.sum::<f64>()
        };
        self.samples.iter().map(loss).sum::<f64>() / self.samples.len() as f64
    }

    /// The loss that the engine reports, and the stored tensors after one step.
    fn step(&self, trainer: &Trainer) -> (f64, BTreeMap<String, Vec<f64>>) {
        let Task::Supervised(host) = &trainer.task else { unreachable!() };
        let mut session = Session::start(trainer, Backend::Cycle, Stalls::none()).unwrap();
        let losses = session.learn_short(&self.samples.iter().map(|sample| host.frame(sample)).collect_vec()).unwrap();
        let loss = hwgen_compiler::training::real(losses.iter().sum(), host.loss_fraction) / losses.len() as f64;
        (loss, stored(&session.export(&self.source).unwrap()))
    }
}

const RATE: f64 = 1.0 / 1024.0;

fn bus(bytes_per_cycle: u64) -> Bus {
    Bus { bytes_per_cycle, latency: 7 }
}

/// The number of outputs, and the loss.
fn heads() -> impl Strategy<Value = (usize, Loss)> {
    (2..6usize, select(vec![Loss::Mse, Loss::CrossEntropy]))
}

proptest! {
    #![proptest_config(support::cases(30))]

    #[test]
    fn a_step_of_sgd_follows_finite_differences(
        layers in prop::collection::vec(seeded(&TRAINABLE), 1..5),
        input in inputs(),
        head in heads(),
        batch in select(vec![1, 3, 4, 6, 8]),
        multipliers in 1..40u64,
        bandwidth in select(vec![None, None, Some(1), Some(12)]),
        seed in seeds(),
    ) {
        let problem = Problem::new(input, &layers, head, batch);
        let goal = EngineGoal { bus: bandwidth.filter(|_| multipliers > 1).map(bus), ..engine_goal(multipliers) };
        let trainer = problem.trainer(Settings { lr: RATE, ..Settings::new(Kind::Sgd) }, &goal);
        prop_assume!(trainer.is_some());
        let trainer = trainer.unwrap();
        assert_trainers_agree(&trainer, None, seed);
        problem.assert_descends(&trainer, seed);
    }
}

proptest! {
    #![proptest_config(support::cases(2))]

    #[test]
    fn the_verilog_learns_the_same_bits_in_the_same_cycles(
        last in seeded(&TRAINABLE),
        input in inputs(),
        head in heads(),
        batch in 1..4usize,
        multipliers in select(vec![1, 4, 12]),
        update_lanes in select(vec![None, Some(2)]),
        clock_mhz in select(vec![40.0, 200.0, 400.0]),
        optimizer in optimizers(),
        seed in seeds(),
    ) {
        let always = [Named("relu", relu), Named("max_pool", max_pool), Named("dropout", dropout)];
        let layers = always.map(|layer| Seeded(layer, seed)).into_iter().chain([last]).collect_vec();
        let mut goal = EngineGoal { update_lanes, ..engine_goal(multipliers) };
        goal.goal.technology.clock_mhz = clock_mhz;
        let trainer = Problem::new(input, &layers, head, batch).trainer(optimizer, &goal);
        prop_assume!(trainer.is_some());
        assert_trainers_agree(&trainer.unwrap(), Some(Simulator::Verilator), seed);
    }
}

/// A batch of 67 cannot go through the array at once, so it takes one sample at a time.
#[test]
fn batchnorm_learns_from_the_whole_batch_on_the_chip_and_through_external_memory() {
    for (batch, bus) in [(6, None), (67, Some(bus(8)))] {
        let problem = Problem::with_norms(batch);
        let goal = EngineGoal { bus, ..engine_goal(8) };
        let trainer = problem.trainer(Settings { lr: RATE, ..Settings::new(Kind::Sgd) }, &goal).unwrap();
        assert_eq!(trainer.engine.traffic().activations > 0, bus.is_some());
        assert_trainers_agree(&trainer, None, 1);
        problem.assert_descends(&trainer, 1);
        let (before, after, own) =
            (stored(&problem.source), problem.step(&trainer).1, problem.with_statistics(&BTreeMap::new()));
        let count = 24.0 * batch as f64;
        for (name, unbiased) in
            problem.norms.iter().flat_map(|[_, mean, variance]| [(mean, 1.0), (variance, count / (count - 1.0))])
        {
            for (before, after, own) in itertools::izip!(&before[name], &after[name], &own[name]) {
                assert!(
                    (after - 0.75 * before - 0.25 * unbiased * own).abs() < 1e-3,
                    "{name}: {after} from {before} and {own}"
                );
            }
        }
    }
}

#[test]
fn the_verilog_moves_tensors_and_records_whenever_external_memory_answers() {
    let problem = Problem::with_norms(67);
    let goal = EngineGoal { bus: Some(bus(6)), update_lanes: Some(2), ..engine_goal(4) };
    let trainer = problem.trainer(Settings::new(Kind::Momentum), &goal).unwrap();
    let wanted = assert_trainers_agree(&trainer, Some(Simulator::Verilator), 1);
    let rtl = tempfile::tempdir().unwrap();
    for (name, text) in hwgen_hw::training::emit(&trainer.engine).unwrap() {
        std::fs::write(rtl.path().join(name), text).unwrap();
    }
    let mut bench = Bench::start_with_pausing_memory(&trainer.engine, rtl.path(), 5).unwrap();
    bench.set(Register::Publish, 1).unwrap();
    for (frames, sent) in exchanges(&trainer, &[], 1).iter().zip(&wanted.sent) {
        let exchange = bench.exchange(frames).unwrap();
        assert!(exchange.codes == *sent && exchange.timing.unwrap().cycles > trainer.engine.iteration(true).cycles);
    }
    assert!(wanted.kept.iter().all(|(area, codes)| bench.dump(*area).unwrap() == *codes));
}

#[test]
fn the_loss_of_several_outputs_is_the_sum_of_theirs() {
    let problem = Problem::with_heads(4);
    let trainer = problem.trainer(Settings { lr: RATE, ..Settings::new(Kind::Sgd) }, &engine_goal(4)).unwrap();
    assert_trainers_agree(&trainer, None, 1);
    problem.assert_descends(&trainer, 1);
    let input = &problem.samples[0].input;
    let wanted = import(&problem.source).unwrap().run(&[&input[..3], &input[3..]]).concat();
    let mut session = Session::start(&trainer, Backend::Cycle, Stalls::none()).unwrap();
    let own = session.infer([&input[..]].into_iter()).unwrap().0.remove(0);
    assert!(own.len() == 10 && own.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 0.01), "{own:?} for {wanted:?}");
}

/// A batch of 6 goes through the array at once, and one of 67 a sample at a time.
#[test]
fn a_short_batch_steps_as_a_design_for_its_size_does() {
    let optimizer = Settings { lr: 0.25, ..Settings::new(Kind::Sgd) };
    for (batch, count) in [(6, 4), (6, 5), (67, 3), (67, 40)] {
        let mut problem = Problem::with_heads(batch);
        let long = problem.trainer(optimizer, &engine_goal(4)).unwrap();
        problem.samples.truncate(count);
        let exact = problem.trainer(optimizer, &engine_goal(4)).unwrap();
        let [(own_loss, own), (loss, wanted)] = [&long, &exact].map(|trainer| problem.step(trainer));
        let error = wanted.iter().flat_map(|(name, values)| values.iter().zip(&own[name]).map(|(a, b)| (a - b).abs()));
        let error = error.fold(0.0, f64::max);
        assert!(error < 2e-4 && (own_loss - loss).abs() < 0.01, "{count} of {batch}: {error}, {own_loss} for {loss}");
    }
}

#[test]
fn icarus_finds_no_unknown_bits() {
    let mut net = Network { float: true, ..Network::new(4) };
    let x = net.input("x", &[1, 2]);
    let y = net.dense(&x, 1, 8);
    let problem = Problem {
        source: net.finish(&[&y]),
        losses: vec![Loss::Mse],
        samples: vec![Sample { input: vec![0.5, 1.0], wanted: vec![1.0] }],
        norms: Vec::new(),
    };
    assert_trainers_agree(
        &problem.trainer(Settings::new(Kind::Momentum), &EngineGoal { bus: Some(bus(3)), ..engine_goal(2) }).unwrap(),
        Some(Simulator::Icarus),
        1,
    );
}

#[test]
fn dropout_drops_its_share_while_learning_and_nothing_after() {
    let mut net = Network { float: true, ..Network::new(1) };
    let x = net.input("x", &[1, 2000]);
    let (dropped, weights) = (dropout(&mut net, &x), net.writer.constant(1, &[1, 2000], &[0.0; 2000]));
    let y = net.apply("Gemm", &dropped, &[&weights], &[("transB", Int(1))]);
    let problem = Problem {
        source: net.finish(&[&y]),
        losses: vec![Loss::Mse],
        samples: vec![Sample { input: vec![0.75; 2000], wanted: vec![0.5] }],
        norms: Vec::new(),
    };
    let trainer = problem.trainer(Settings { lr: RATE, ..Settings::new(Kind::Sgd) }, &engine_goal(4)).unwrap();
    let mut draws = trainer.engine.instructions.iter().flatten().filter(|each| each.right == Right::Random);
    assert!(trainer.engine.array.columns > 1 && draws.next().unwrap().lanes == trainer.engine.array.columns);
    assert_trainers_agree(&trainer, Some(Simulator::Verilator), 1);
    // The gradient is -1 times the input, which is scaled up to 1 where it is kept.
    let after = problem.step(&trainer).1.remove(&weights).unwrap();
    let kept = after.iter().filter(|&&weight| (weight / RATE - 1.0).abs() < 0.01).count();
    assert!(
        (1440..1560).contains(&kept) && after.iter().filter(|&&weight| weight == 0.0).count() == 2000 - kept,
        "{kept}"
    );

    let problem = Problem {
        source: export(&problem.source, "", &BTreeMap::from([(weights, vec![1.0 / 1024.0; 2000])])),
        ..problem
    };
    let trainer = problem.trainer(Settings::new(Kind::Sgd), &engine_goal(4)).unwrap();
    let mut session = Session::start(&trainer, Backend::Cycle, Stalls::none()).unwrap();
    let output = session.infer([&problem.samples[0].input[..]].into_iter()).unwrap().0[0][0];
    assert!((output - 1500.0 / 1024.0).abs() < 0.002, "{output}");
}
