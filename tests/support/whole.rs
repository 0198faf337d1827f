//! Networks with more than convolutions: attention, normalisations, gates, and layers that only move data.

use super::networks::{Network, Tensor, ints};
use hwgen_compiler::compress::{LayerRequest, Request, compress};
use hwgen_compiler::onnx::proto::{ModelProto, types};
use hwgen_compiler::onnx::write::Setting;

const WORDS: usize = 300;
const HEAD: usize = 16;

/// As `--calibrate` with `--arch systolic` leaves a model. These tensors get 16 bits.
fn quantized(model: &ModelProto, frames: &[Vec<Vec<f64>>], bits: u32, wide: &[String]) -> ModelProto {
    let request = Request {
        all: LayerRequest { weight_bits: Some(8), activation_bits: Some(bits), prune: None },
        tensors: wide.iter().map(|name| (name.clone(), 16)).collect(),
        max_error: 0.1,
        is_systolic: true,
        ..Request::default()
    };
    let compressed = compress(model, frames, None, &request).unwrap();
    assert!(compressed.summary.error < 0.1, "{}", compressed.summary.error);
    compressed.model
}

fn linear(net: &mut Network, x: &Tensor, outputs: usize) -> Tensor {
    let weights = net.floats(&[x.shape[2], outputs]);
    let product = net.apply("MatMul", x, &[&weights], &[]);
    let gain = net.writer.scalar((outputs as f64 / x.shape[2] as f64).sqrt() * 0.8);
    Tensor { shape: vec![1, x.shape[1], outputs], ..net.apply("Mul", &product, &[&gain], &[]) }
}

/// An embedding and one layer of a transformer. With `wide_norm`, the tensors of its second LayerNorm have 16 bits.
pub fn encoder([tokens, width]: [usize; 2], bits: u32, wide_norm: bool) -> ModelProto {
    let mut net = Network { float: true, ..Network::new(3) };
    let ids = net.writer.input("ids", types::INT64, &[1, tokens]);
    let table = Tensor { name: net.floats(&[WORDS, width]), shape: vec![1, tokens, width], size: 1.0 };
    let norm = |net: &mut Network, x: &Tensor| {
        let [gain, bias] = [0, 1].map(|_| net.constants(&[width]));
        net.apply("LayerNormalization", x, &[&gain, &bias], &[])
    };
    let found = net.apply("Gather", &table, &[&ids], &[]);
    let positions = net.floats(&[tokens, width]);
    let found = net.apply("Add", &found, &[&positions], &[]);
    let x = norm(&mut net, &found);
    let [query, key, value] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|axes| {
        let own = linear(&mut net, &x, width);
        let heads = net.reshape(&own, &[1, tokens, width / HEAD, HEAD]);
        net.apply("Transpose", &heads, &[], &[("perm", ints(&axes))])
    });
    let scores = net.apply("MatMul", &query, &[&key.name], &[]);
    let shares = net.apply("Softmax", &scores, &[], &[]);
    let mixed = net.apply("MatMul", &shares, &[&value.name], &[]);
    let mixed = net.apply("Transpose", &mixed, &[], &[("perm", ints(&[0, 2, 1, 3]))]);
    let mixed = net.reshape(&mixed, &[1, tokens, width]);
    let projected = linear(&mut net, &mixed, width);
    let sum = net.apply("Add", &projected, &[&x.name], &[]);
    let normal = norm(&mut net, &sum);
    let hidden = linear(&mut net, &normal, width);
    let hidden = net.apply("Gelu", &hidden, &[], &[]);
    let result = linear(&mut net, &hidden, 24);
    let inner = ["Sub", "Sqrt"].map(|part| format!("{}/{part}", normal.name));
    let wide = if wide_norm { [&[sum.name], &inner[..]].concat() } else { Vec::new() };
    let frames: Vec<_> =
        (0..12).map(|_| vec![(0..tokens).map(|_| net.random.usize(..WORDS) as f64).collect()]).collect();
    quantized(&net.finish(&[&result]), &frames, bits, &wide)
}

/// An LSTM or a GRU, and a dense layer on its last state.
pub fn recurrent(kind: &str, gates: usize) -> ModelProto {
    const SIZES: [usize; 3] = [5, 6, 20];
    let [steps, inputs, hidden] = SIZES;
    let mut net = Network { float: true, ..Network::new(4) };
    let x = net.input("x", &[steps, 1, inputs]);
    let [own, again] = [inputs, hidden].map(|depth| net.floats(&[1, gates * hidden, depth]));
    let states = net.apply(kind, &x, &[&own, &again], &[("hidden_size", Setting::Int(hidden as i64))]);
    let last = net.writer.list(&[steps as i64 - 1]);
    let last = Tensor { shape: vec![1, hidden], ..net.apply("Gather", &states, &[&last], &[]) };
    let scores = net.dense(&last, 4, 8);
    let frames: Vec<_> =
        (0..60).map(|_| vec![(0..steps * inputs).map(|_| net.random.f64() * 4.0 - 2.0).collect()]).collect();
    quantized(&net.finish(&[&scores]), &frames, 8, &[])
}

/// Upsampling of both kinds, pixels from channels, a slice, padding, and a Concat of rows, each between convolutions.
pub fn moves(bits: u32) -> ModelProto {
    let mut net = Network { exact: false, ..Network::new(5) };
    let x = net.input("x", &[1, 32, 5, 6]);
    let mut x = net.quant(&x, bits, &[]);
    let twice = net.writer.constant(types::FLOAT, &[4], &[1.0, 1.0, 2.0, 2.0]);
    let [starts, ends, axes, pads] =
        [&[1, 2][..], &[8, 9], &[2, 3], &[0, 3, 1, 0, 0, 13, 0, 2]].map(|list| net.writer.list(list));
    let mut layer = |operator: &str, others: &[&str], settings: &[(&str, Setting)], shape: [usize; 3]| {
        let others: Vec<&str> = others.iter().map(|&own| if own == "itself" { &x.name } else { own }).collect();
        let moved = Tensor { shape: [&[1], &shape[..]].concat(), ..net.apply(operator, &x, &others, settings) };
        let moved = net.quant(&moved, bits, &[]);
        let sums = net.conv(&moved, 32, 3, 1);
        x = net.quant(&sums, bits, &[]);
    };
    layer("Resize", &["", &twice], &[], [32, 10, 12]);
    layer("Slice", &[&starts, &ends, &axes], &[], [32, 7, 7]);
    layer("Resize", &["", &twice], &[("mode", Setting::Text("linear"))], [32, 14, 14]);
    layer("Slice", &[&starts, &ends, &axes], &[], [32, 7, 7]);
    layer("Pad", &[&pads], &[], [48, 8, 9]);
    layer("Concat", &["itself"], &[("axis", Setting::Int(2))], [32, 16, 9]);
    layer("DepthToSpace", &[], &[("blocksize", Setting::Int(2))], [8, 32, 18]);
    net.finish(&[&x])
}
