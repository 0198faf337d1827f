//! The ways to fold a convolution, dense layer or pool, and what each costs.

use super::adapters;
use super::units::{Choice, DSP_AREA, Fold, STAGE_AREA, Unit, lane_counts};
use crate::design::{Image, Layout, Memory, Purpose, suits_a_dsp};
use crate::device::Family;
use crate::integer::{Graph, Node, Op, Reduce, Window};
use crate::tensor::divisors;
use crate::{Range, limits};
use itertools::{Itertools, iproduct};

#[derive(Clone, Copy, Debug)]
pub struct WindowFold {
    /// Kernel rows and columns that are read at once, each pair from its own copy of the line buffer.
    pub ports: [usize; 2],
    /// Groups side by side. With more than one, each is fully parallel.
    pub groups: usize,
    /// Input channels at once.
    pub simd: usize,
    /// Filters at once.
    pub pe: usize,
    /// Reads each input once and keeps many partial sums, where the usual order keeps the inputs and one sum.
    pub slots: bool,
    /// A stage of its own first copies each window out, this many channels at a time. Then `simd` can be any share of
    /// the whole window, and `ports` belongs to that stage.
    pub copy_lanes: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct WeightFacts {
    pub count: u64,
    pub nonzero: u64,
    pub bits: u32,
    bipolar: bool,
}

impl WeightFacts {
    pub fn of(node: &Node) -> Option<Self> {
        let Op::Window(Window { reduce: Reduce::Dot(weights), .. }) = &node.op else { return None };
        let bipolar = Image::is_bipolar(weights);
        let bits = if bipolar { 1 } else { Range::spanning(weights.iter().map(|&weight| weight.into())).bits() };
        Some(Self {
            count: weights.len() as u64,
            nonzero: weights.iter().filter(|&&weight| weight != 0).count() as u64,
            bits,
            bipolar,
        })
    }
}

impl WindowFold {
    /// The layout of a tensor with so many channels in each group, of which `lanes` move at once.
    fn layout(&self, window: &Window, pixels: usize, channels: usize, lanes: usize) -> Layout {
        let row = if self.groups > 1 { window.groups * channels } else { channels };
        Layout::new(pixels * window.groups * channels, row, self.groups * lanes)
    }

    pub fn input(&self, window: &Window) -> Layout {
        self.layout(window, window.input_pixels(), window.depth, self.copy_lanes.unwrap_or(self.simd))
    }

    pub fn output(&self, window: &Window) -> Layout {
        self.layout(window, window.output_pixels(), window.filters, self.pe)
    }

    /// The layout of the copied windows.
    pub fn copied(&self, window: &Window, lanes: usize) -> Layout {
        let length = window.taps() * window.depth;
        Layout::new(window.output_pixels() * length, length, lanes * self.ports[0] * self.ports[1])
    }

    /// The dense layer that follows the copy, without its weights, and how that is folded.
    pub fn after_copy(&self, window: &Window) -> (Window, Self) {
        let slides = [1, window.output_pixels()].map(crate::model::Slide::pointwise);
        let dense = Window {
            slides,
            groups: 1,
            depth: window.taps() * window.depth,
            filters: window.filters,
            fill: 0,
            bipolar: window.bipolar,
            reduce: Reduce::Sum,
        };
        (dense, Self { ports: [1, 1], copy_lanes: None, ..*self })
    }
}

struct Costs {
    weights: Option<WeightFacts>,
    input_bits: u32,
    sum_bits: u32,
    lane_area: f64,
    family: Family,
    cycles: u64,
}

pub fn choices(graph: &Graph, unit: &Unit, window: &Window, family: Family, cycles: u64) -> Vec<Choice> {
    let node = &graph.nodes[unit.head];
    let (input_bits, sum_bits) = (graph.nodes[node.inputs[0]].range.bits(), node.range.bits());
    let costs = Costs { weights: unit.weights, input_bits, sum_bits, lane_area: unit.lane_area, family, cycles };
    let port_counts = iproduct!(divisors(window.slides[0].kernel), divisors(window.slides[1].kernel))
        .map(<[usize; 2]>::from)
        .collect_vec();
    let mut choices = port_counts.iter().flat_map(|&ports| costs.direct(window, ports)).collect_vec();

    // A copy holds codes, and a bipolar code cannot hold the padding's zero.
    if unit.weights.is_some() && window.groups == 1 && window.taps() > 1 && !(window.bipolar && window.padded()) {
        let plain = WindowFold { ports: [1, 1], groups: 1, simd: 1, pe: 1, slots: false, copy_lanes: None };
        let copies = iproduct!(port_counts, divisors(window.depth)).filter_map(|(ports, lanes)| {
            let fold = WindowFold { ports, copy_lanes: Some(lanes), ..plain };
            let (input, copied) = (fold.input(window), fold.copied(window, lanes));
            let (steps, area) =
                (input.beats().max(copied.beats()) as u64, 2.0 * STAGE_AREA + costs.line_buffer(window, &fold));
            (steps <= cycles && copied.lanes <= limits::LANES && copied.elements as u64 <= limits::STEPS)
                .then_some((fold, input, copied, steps, area))
        });
        let copies = copies.collect_vec();
        for dense in costs.direct(&plain.after_copy(window).0, [1, 1]) {
            let Fold::Window(inner) = dense.fold else { continue };
            let joined = copies.iter().filter_map(|&(fold, input, copied, steps, area)| {
                let adapter = adapters::area(copied, dense.inputs[0], input_bits, cycles)?;
                let fold = Fold::Window(WindowFold { ports: fold.ports, copy_lanes: fold.copy_lanes, ..inner });
                Some(Choice {
                    fold,
                    inputs: vec![input],
                    cycles: dense.cycles.max(steps),
                    area: dense.area + area + adapter,
                    ..dense
                })
            });
            choices.extend(joined.k_smallest_by(2, |a, b| a.area.total_cmp(&b.area)));
        }
    }
    choices
}

impl Costs {
    /// Folds in which the multipliers read the line buffer themselves.
    fn direct(&self, window: &Window, ports: [usize; 2]) -> Vec<Choice> {
        let bipolar = self.weights.is_some_and(|weights| weights.bipolar);
        // An unused input lane is cancelled by a zero weight, which pools and bipolar layers do not have.
        let simds = if bipolar || self.weights.is_none() { divisors(window.depth) } else { lane_counts(window.depth) };
        let disjoint = window.slides.iter().all(|slide| slide.outputs == 1 || slide.stride >= slide.extent());
        let orders: &[bool] = if self.weights.is_some() || disjoint { &[false, true] } else { &[false] };
        let (pes, groups) = (lane_counts(window.filters), lane_counts(window.groups));
        let mut choices = Vec::new();
        for &slots in orders {
            let fold =
                |groups, simd, pe| self.cost(window, WindowFold { ports, groups, simd, pe, slots, copy_lanes: None });
            for &simd in &simds {
                choices.extend(pes.iter().filter_map(|&pe| fold(1, simd, pe)).take(2));
                // Zeros cost nothing when fully unrolled, so that can take the fewest multipliers.
                choices.extend(fold(1, simd, window.filters).filter(|_| simd == window.depth));
            }
            choices.extend(groups[1..].iter().filter_map(|&groups| fold(groups, window.depth, window.filters)).take(4));
        }
        choices
    }

    fn cost(&self, window: &Window, fold: WindowFold) -> Option<Choice> {
        let ports = fold.ports[0] * fold.ports[1];
        let results = window.groups.div_ceil(fold.groups) * window.filters.div_ceil(fold.pe);
        let words = results * (window.taps() / ports) * window.depth.div_ceil(fold.simd);
        let (input, output) = (fold.input(window), fold.output(window));
        let cycles = (window.output_pixels() * words).max(input.beats()) as u64;
        if cycles > self.cycles || (ports * input.lanes).max(output.lanes) > limits::LANES {
            return None;
        }
        let operands = output.lanes * ports * fold.simd;
        let mut area =
            self.line_buffer(window, &fold) + output.lanes as f64 * (self.lane_area + 2.0 * f64::from(self.sum_bits));
        if fold.slots {
            let slots = results * if self.weights.is_some() { 1 } else { window.slides[1].outputs };
            area += 20.0 + self.memory(Purpose::LineBuffer, output.lanes * self.sum_bits as usize, slots);
            area += (output.lanes * self.sum_bits as usize) as f64;
        }
        let multipliers = self.weights.map_or(0, |weights| if words == 1 { weights.nonzero } else { operands as u64 });
        area += match self.weights {
            Some(WeightFacts { bits, .. }) => {
                let each =
                    if suits_a_dsp(bits, self.input_bits) { DSP_AREA } else { f64::from(bits * self.input_bits) * 1.5 };
                multipliers as f64 * each + self.memory(Purpose::Weights, operands * bits as usize, words)
            }
            None => (operands as u64 * u64::from(self.input_bits)) as f64 * 1.5,
        };
        Some(Choice { fold: Fold::Window(fold), inputs: vec![input], output, cycles, multipliers, area })
    }

    fn line_buffer(&self, window: &Window, fold: &WindowFold) -> f64 {
        let (input, [rows, columns]) = (fold.input(window), window.slides);
        let spanned = match (fold.slots, self.weights) {
            (true, None) => 0,
            _ if window.taps() == 1 => 2 * usize::from(!fold.slots && fold.pe < window.filters),
            _ => ((rows.extent() - 1) * columns.size + columns.extent() + 1).min(2 * window.input_pixels()),
        };
        let (width, depth) =
            (input.lanes * self.input_bits as usize, 4 + spanned * input.beats() / window.input_pixels());
        // Block RAM rounds small buffers up alike, so their bits break the tie.
        (fold.ports[0] * fold.ports[1]) as f64
            * (20.0 + self.memory(Purpose::LineBuffer, width, depth) + (width * depth) as f64 / 64.0)
    }

    fn memory(&self, purpose: Purpose, width: usize, depth: usize) -> f64 {
        Memory::new(purpose, width, depth, self.family).cost(self.family)
    }
}
