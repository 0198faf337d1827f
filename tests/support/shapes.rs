//! Whole networks with seeded weights, for measuring resources.

use super::networks::{Network, Tensor, ints};
use hwgen_compiler::onnx::proto::ModelProto;
use hwgen_compiler::onnx::write::Setting;

/// The widths of a network's weights and activations. One bit is -1 or +1.
#[derive(Clone, Copy)]
pub struct Widths {
    pub weights: u32,
    pub activations: u32,
}

impl Widths {
    fn activate(self, net: &mut Network, x: &Tensor) -> Tensor {
        if self.activations == 8 {
            return net.relu_int8(x);
        }
        let signed = Setting::Int((self.activations <= 2).into());
        net.quant(x, self.activations, &[("signed", signed), ("narrow", Setting::Int(0))])
    }

    /// `[filters, kernel, padding, groups]`.
    fn conv(self, net: &mut Network, x: &Tensor, [filters, kernel, padding, groups]: [usize; 4]) -> Tensor {
        let (weights, bias) =
            (net.weights(&[filters, x.shape[1] / groups, kernel, kernel], self.weights), net.constants(&[filters]));
        let settings = [("pads", ints(&[padding; 4])), ("group", Setting::Int(groups as i64))];
        let side = x.shape[2] + 2 * padding + 1 - kernel;
        let sums =
            Tensor { shape: vec![1, filters, side, side], ..net.apply("Conv", x, &[&weights, &bias], &settings) };
        self.activate(net, &sums)
    }

    fn dense_layers(self, mut net: Network, mut x: Tensor, hidden: &[usize]) -> ModelProto {
        for &outputs in hidden {
            let sums = net.dense(&x, outputs, self.weights);
            x = self.activate(&mut net, &sums);
        }
        let scores = net.dense(&x, 10, self.weights);
        net.finish(&[&scores])
    }
}

fn halved(net: &mut Network, x: &Tensor) -> Tensor {
    let pooled = net.apply("MaxPool", x, &[], &[("kernel_shape", ints(&[2, 2])), ("strides", ints(&[2, 2]))]);
    Tensor { shape: vec![1, x.shape[1], x.shape[2] / 2, x.shape[3] / 2], ..pooled }
}

/// The shape of FINN's binary CNV.
pub fn cnv() -> ModelProto {
    let (mut net, widths) = (Network::new(1), Widths { weights: 1, activations: 1 });
    let image = net.input("image", &[1, 3, 32, 32]);
    let mut x = net.int8(&image, 0);
    for filters in [64, 128, 256] {
        x = (0..2).fold(x, |x, _| widths.conv(&mut net, &x, [filters, 3, 0, 1]));
        if filters < 256 {
            x = halved(&mut net, &x);
        }
    }
    widths.dense_layers(net, x, &[512, 512])
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Dense,
    Convolutional,
    Separable,
}

/// A small network whose sizes follow from the seed. For even seeds, its scales are powers of two.
pub fn sample(shape: Shape, widths: Widths, seed: u64) -> ModelProto {
    let mut net = Network { exact: seed.is_multiple_of(2), ..Network::new(seed) };
    let mut random = net.random.fork();
    let (side, channels) = (random.usize(12..24), random.usize(1..4));
    let image = net.input("image", &[1, if let Shape::Dense = shape { 1 } else { channels }, side, side]);
    let mut x = widths.activate(&mut net, &image);
    let hidden = match shape {
        Shape::Dense => vec![random.usize(24..72), random.usize(16..72)],
        Shape::Convolutional => {
            for filters in [random.usize(4..12), random.usize(8..24)] {
                let kernel = if x.shape[2] > 8 && random.bool() { 5 } else { 3 };
                x = widths.conv(&mut net, &x, [filters, kernel, random.usize(1..=kernel / 2), 1]);
                x = halved(&mut net, &x);
            }
            vec![]
        }
        Shape::Separable => {
            x = widths.conv(&mut net, &x, [random.usize(8..33), 3, 0, 1]);
            for _ in 0..2 {
                x = widths.conv(&mut net, &x, [x.shape[1], 3, 1, x.shape[1]]);
                x = widths.conv(&mut net, &x, [random.usize(8..49), 1, 0, 1]);
            }
            let means = Tensor { shape: vec![1, x.shape[1]], ..net.apply("GlobalAveragePool", &x, &[], &[]) };
            x = widths.activate(&mut net, &means);
            vec![]
        }
    };
    widths.dense_layers(net, x, &hidden)
}
