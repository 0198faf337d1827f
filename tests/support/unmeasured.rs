//! One small model on each machine, planned without the hardware back end, so that no estimate shows in the result.

use super::networks::{Network, Tensor, ints};
use hwgen_compiler::ir::host::Host;
use hwgen_compiler::ir::integer::Graph;
use hwgen_compiler::ir::model::Model;
use hwgen_compiler::onnx::import;
use hwgen_compiler::onnx::write::Setting::Int;
use hwgen_compiler::optimizer::{Kind, Settings, WidthRequest};
use hwgen_compiler::streaming::design::Design;
use hwgen_compiler::streaming::plan;
use hwgen_compiler::systolic::{self, Bus, Engine, EngineRequest, Lowered, Options};
use hwgen_compiler::target::Goal;
use hwgen_compiler::training::Trainer;
use hwgen_compiler::training::program::{self, Freeze, Loss, Sample, SupervisedRequest};
use hwgen_sim::streaming::sizing::size_buffers;

/// A convolution with a shortcut around it, a pool, a dense layer and an ArgMax.
pub fn model() -> Model {
    let mut net = Network::new(1);
    let image = net.input("image", &[1, 2, 4, 4]);
    let image = net.int8(&image, 0);
    let sums = net.conv(&image, 2, 3, 1);
    let features = net.relu_int8(&sums);
    let joined = net.apply("Add", &features, &[&image.name], &[]);
    let joined = net.int8(&joined, 0);
    let pool = [("kernel_shape", ints(&[2, 2])), ("strides", ints(&[2, 2]))];
    let pooled = Tensor { shape: vec![1, 2, 2, 2], ..net.apply("MaxPool", &joined, &[], &pool) };
    let scores = net.dense(&pooled, 3, 4);
    let scores = net.int8(&scores, 0);
    let class = net.apply("ArgMax", &scores, &[], &[("axis", Int(1))]);
    import(&net.finish(&[&class])).unwrap()
}

pub fn lowered() -> (Graph, Host) {
    hwgen_compiler::lower::lower(&model()).unwrap()
}

pub fn streaming() -> Design {
    let (graph, host) = lowered();
    let pins = Default::default();
    let network = plan::Network {
        name: "small",
        graph: &graph,
        host: &host,
        macs: model().macs(),
        pins: &pins,
        capacities: None,
        counts_products: true,
        cycles_are_of_stages: false,
        suggests_parts: false,
    };
    let finish = |design: &mut Design, effort| {
        size_buffers(design, effort);
        Ok(())
    };
    plan::plan(&network, Goal { multipliers: Some(5), ..super::goal() }, &finish).unwrap()
}

pub fn systolic() -> systolic::Design {
    let (graph, host) = lowered();
    let technology = super::goal().technology;
    let request = EngineRequest {
        array: [4, 4],
        device: None,
        technology,
        use_dsp: true,
        scratchpad_bytes: Some(32 << 10),
        sparse: false,
        wide: false,
    };
    let engine = Engine::new(&request, false, |_| 0).unwrap();
    let lowered = Lowered::new(&graph, &host, model().macs(), &engine).unwrap();
    lowered.schedule(Bus { bytes_per_cycle: 8, latency: 40 }, Options::default()).unwrap()
}

/// Two dense layers with a Tanh between them.
pub fn trainer() -> Trainer {
    let mut net = Network { float: true, ..Network::new(1) };
    let input = net.input("x", &[1, 3]);
    let hidden = net.dense(&input, 4, 8);
    let hidden = net.apply("Tanh", &hidden, &[], &[]);
    let output = net.dense(&hidden, 2, 8);
    let samples = [0.5, -1.0].map(|x| Sample { input: vec![x, 0.25, -x], wanted: vec![x, 1.0] });
    let request = SupervisedRequest {
        network: program::Network::new(&net.finish(&[&output]), "", &Freeze::default()).unwrap(),
        optimizer: Settings::new(Kind::Momentum),
        widths: WidthRequest::default(),
        losses: vec![Loss::Mse],
        batch: samples.len(),
        headroom: 2.0,
        samples: &samples,
    };
    Trainer::supervised("small", request, &super::learning::engine_goal(4), &|_| ()).unwrap()
}
