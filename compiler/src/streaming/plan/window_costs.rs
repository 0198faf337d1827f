//! What one fold of a convolution, dense layer or pool costs.

use super::area::{DSP_AREA, STAGE_AREA};
use super::fold::{Choice, Fold, WindowFold};
use super::sparse::Profile;
use super::weights::WeightFacts;
use crate::ir::integer::Window;
use crate::limits;
use crate::streaming::design::Pins;
use crate::target::{Family, Memory, Purpose, suits_a_dsp};

/// LUTs for each bit of each term of a constant matrix, once its results share their sub-sums.
const SHARED_TERM_AREA: f64 = 0.6;

#[derive(Clone, Copy)]
pub struct Costs {
    pub pins: Pins,
    pub weights: Option<WeightFacts>,
    pub input_bits: u32,
    /// Filters whose products with one operand share a DSP block.
    pub per_dsp: usize,
    pub sum_bits: u32,
    pub lane_area: f64,
    pub family: Family,
    pub cycles: u64,
    /// Without this, areas mean nothing, and folds are much quicker to list.
    pub prices_memories: bool,
}

impl Costs {
    /// Of a fold with regular loops, if it is allowed and fast enough.
    pub fn of(&self, window: &Window, fold: WindowFold) -> Option<Choice> {
        let ports = fold.ports[0] * fold.ports[1];
        let results = window.groups.div_ceil(fold.groups) * window.filters.div_ceil(fold.pe);
        let words = results * (window.taps() / ports) * window.depth.div_ceil(fold.simd);
        let input = fold.input(window);
        let output = fold.output(window);
        let cycles = (window.output_pixels() * words).max(input.beats()) as u64;
        if cycles > self.cycles || !self.pins.allow(&fold) || (ports * input.lanes).max(output.lanes) > limits::LANES {
            return None;
        }
        let operands = output.lanes * ports * fold.pattern.map_or(fold.simd, |pattern| pattern.places(fold.simd));
        let mut area = self.line_buffer(window, &fold) + self.results(output.lanes);
        if fold.slots {
            let slots = results * if self.weights.is_some() { 1 } else { window.slides[1].outputs };
            area += 20.0 + self.memory(Purpose::LineBuffer, output.lanes * self.sum_bits as usize, slots);
            area += (output.lanes * self.sum_bits as usize) as f64;
        }
        let multipliers = self.weights.map_or(0, |weights| if words == 1 { weights.nonzero } else { operands as u64 });
        area += match (self.weights, fold.pattern) {
            (Some(weights), _) if words == 1 => self.unrolled(weights, fold.pe),
            (Some(weights), Some(pattern)) => self.picking(weights, [operands, words], pattern.of - pattern.keep + 1),
            (Some(WeightFacts { bits, .. }), None) => {
                operands as f64 * self.multiplier(bits, fold.pe)
                    + self.memory(Purpose::Weights, operands * bits as usize, words)
            }
            (None, _) => (operands as u64 * u64::from(self.input_bits)) as f64 * 1.5,
        };
        Some(Choice { fold: Fold::Window(fold), inputs: vec![input], output, cycles, multipliers, area })
    }

    /// Of a dense layer that follows a schedule, with so many multipliers for each filter.
    pub fn scheduled(&self, window: &Window, fold: WindowFold, profile: &Profile, lanes: usize) -> Option<Choice> {
        let weights = self.weights?;
        let input = fold.input(window);
        let steps = profile.steps(lanes);
        let multipliers = profile.pe * lanes;
        // Zeros fall unevenly, so a multiplier reaches past its own share of the beat.
        let own = profile.simd.div_ceil(lanes);
        let sources = steps.min(profile.simd).min((4 * profile.simd / lanes).max(own + profile.simd.isqrt() / 2));
        let area = STAGE_AREA
            + self.line_buffer(window, &fold)
            + self.results(profile.pe)
            + self.picking(weights, [multipliers, steps], sources)
            + self.memory(Purpose::Tables, 8, steps);
        let cycles = (window.output_pixels() * steps).max(input.beats()) as u64;
        let saves = self.pins.sparse_lanes.is_some() || ((steps * multipliers) as u64) < weights.count && steps > 1;
        (saves && cycles <= self.cycles && self.pins.allow(&fold)).then(|| Choice {
            fold: Fold::Window(fold),
            inputs: vec![input],
            output: fold.output(window),
            cycles,
            multipliers: multipliers as u64,
            area,
        })
    }

    fn results(&self, lanes: usize) -> f64 {
        lanes as f64 * (self.lane_area + 2.0 * f64::from(self.sum_bits))
    }

    /// Where each operand meets the weights of so many filters.
    fn multiplier(&self, bits: u32, filters: usize) -> f64 {
        let share = filters.div_ceil(self.per_dsp) as f64 / filters as f64;
        if suits_a_dsp(bits, self.input_bits) { DSP_AREA * share } else { f64::from(bits * self.input_bits) * 1.5 }
    }

    /// Constant weights are shifts and adds. Wide ones keep the price of DSP blocks, or a design with no part to fit
    /// would spend tens of thousands of LUTs to leave those idle.
    fn unrolled(&self, weights: WeightFacts, filters: usize) -> f64 {
        let changing = weights.nonzero as f64 * self.multiplier(weights.bits, filters);
        let constant = weights.digits as f64 * f64::from(self.input_bits + 1) * SHARED_TERM_AREA;
        if weights.writable || suits_a_dsp(weights.bits, self.input_bits) { changing } else { constant.min(changing) }
    }

    /// Multipliers that each pick one of so many lanes, with their weights and picks for every step.
    fn picking(&self, weights: WeightFacts, [multipliers, steps]: [usize; 2], sources: usize) -> f64 {
        let picker = f64::from(self.input_bits) * (sources - 1) as f64 / 2.5;
        let memory = |bits: u32| self.memory(Purpose::Weights, multipliers * bits as usize, steps);
        multipliers as f64 * (self.multiplier(weights.bits, 1) + picker)
            + memory(weights.bits)
            + memory(sources.next_power_of_two().ilog2())
    }

    pub fn line_buffer(&self, window: &Window, fold: &WindowFold) -> f64 {
        let input = fold.input(window);
        let [rows, columns] = window.slides;
        let spanned = match (fold.slots, self.weights) {
            (true, None) => 0,
            _ if window.taps() == 1 => 2 * usize::from(!fold.slots && fold.pe < window.filters),
            _ => ((rows.extent() - 1) * columns.size + columns.extent() + 1).min(2 * window.input_pixels()),
        };
        let width = input.lanes * self.input_bits as usize;
        let depth = 4 + spanned * input.beats() / window.input_pixels();
        // Block RAM rounds small buffers up alike, so their bits break the tie.
        (fold.ports[0] * fold.ports[1]) as f64
            * (20.0 + self.memory(Purpose::LineBuffer, width, depth) + (width * depth) as f64 / 64.0)
    }

    fn memory(&self, purpose: Purpose, width: usize, depth: usize) -> f64 {
        if self.prices_memories { Memory::new(purpose, width, depth, self.family).cost(self.family) } else { 0.0 }
    }
}
