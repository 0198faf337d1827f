//! The ways to fold a convolution, dense layer or pool.

use super::area::STAGE_AREA;
use super::fold::{Choice, Fold, WindowFold, lane_counts};
use super::sparse::Profile;
use super::units::Unit;
use super::weights::WeightFacts;
use super::window_costs::Costs;
use super::{adapters, pins, pixels};
use crate::ir::integer::{Graph, Pattern, Window};
use crate::ir::model::Slide;
use crate::ir::tensor::divisors;
use crate::limits;
use crate::streaming::design::Pins;
use crate::target::{Family, products_per_dsp};
use itertools::{Itertools, iproduct};
use std::collections::HashMap;

const PLAIN: WindowFold = WindowFold {
    ports: [1, 1],
    groups: 1,
    simd: 1,
    pe: 1,
    pixels: 1,
    slots: false,
    copy_lanes: None,
    sparse_lanes: None,
    pattern: None,
};

pub fn choices(
    graph: &Graph,
    unit: &Unit,
    window: &Window,
    family: Family,
    cycles: u64,
    prices_memories: bool,
) -> Vec<Choice> {
    let node = &graph.nodes[unit.head];
    let operands = graph.nodes[node.inputs[0]].range;
    let input_bits = operands.bits();
    let sum_bits = node.range.bits();
    let packed = |weights: WeightFacts| products_per_dsp(family, operands.including(window.fill), weights.range);
    let costs = Costs {
        pins: unit.pins,
        weights: unit.weights,
        input_bits,
        per_dsp: unit.weights.map_or(1, packed).max(1),
        sum_bits,
        lane_area: unit.lane_area,
        family,
        cycles,
        prices_memories,
    };
    let port_counts = iproduct!(divisors(window.slides[0].kernel), divisors(window.slides[1].kernel))
        .map(<[usize; 2]>::from)
        .collect_vec();
    let mut choices = port_counts.iter().flat_map(|&ports| costs.direct(window, ports)).collect_vec();
    if cycles < window.input_pixels().max(window.output_pixels()) as u64 || unit.pins.pixels > Some(1) {
        choices.extend(
            divisors(window.slides[1].size).into_iter().skip(1).filter_map(|count| costs.across(window, count)),
        );
    }
    if window.slides.iter().all(|slide| *slide == Slide::pointwise(slide.size)) {
        choices.extend(costs.sparse(window, &unit.profiles));
    } else if unit.weights.is_some() && window.groups == 1 && !(window.bipolar && window.padded()) {
        // A copy holds codes, and a bipolar code cannot hold the padding's zero.
        choices.extend(copying(costs, window, &port_counts, &unit.profiles));
    }
    choices
}

/// Folds in which a stage copies each window out for a dense layer.
fn copying(costs: Costs, window: &Window, port_counts: &[[usize; 2]], profiles: &[Profile]) -> Vec<Choice> {
    let Costs { pins, cycles, input_bits, .. } = costs;
    let copies = iproduct!(port_counts, divisors(window.depth)).filter_map(|(&ports, lanes)| {
        let fold = WindowFold { ports, copy_lanes: Some(lanes), ..PLAIN };
        let input = fold.input(window);
        let copied = fold.copied(window, lanes);
        let steps = input.beats().max(copied.beats()) as u64;
        let area = 2.0 * STAGE_AREA + costs.line_buffer(window, &fold);
        // A sparse schedule is priced for the window's own order, which several taps at once can upset.
        let in_order =
            ports == [1, 1] || lanes == window.depth && (ports[0] == 1 || ports[1] == window.slides[1].kernel);
        (steps <= cycles && copied.lanes <= limits::LANES && copied.elements as u64 <= limits::STEPS)
            .then_some((fold, input, copied, steps, area, in_order))
    });
    let copies = copies.collect_vec();
    let layer = PLAIN.after_copy(window).0;
    let costs = Costs { pins: Pins { taps: None, copy_lanes: None, ..pins }, ..costs };
    let mut choices = Vec::new();
    // Dense folds that take their input alike have the same two cheapest copies.
    let mut cheapest = HashMap::new();
    for dense in costs.direct(&layer, [1, 1]).into_iter().chain(costs.sparse(&layer, profiles)) {
        let Fold::Window(inner) = dense.fold else { continue };
        let joined = |copy: WindowFold| WindowFold { ports: copy.ports, copy_lanes: copy.copy_lanes, ..inner };
        let priced = copies.iter().filter_map(|&(copy, input, copied, steps, area, in_order)| {
            let in_blocks = |pattern: Pattern| copy.copy_lanes.is_some_and(|lanes| lanes.is_multiple_of(pattern.of));
            let finds_its_zeros = in_order || inner.sparse_lanes.is_none() && inner.pattern.is_none_or(in_blocks);
            let allowed = pins.allow(&joined(copy)) && finds_its_zeros;
            let adapter = allowed.then(|| adapters::area(copied, dense.inputs[0], input_bits, cycles))??;
            Some((area + adapter, copy, input, steps))
        });
        let own = cheapest
            .entry((dense.inputs[0], inner.sparse_lanes.is_some(), inner.pattern.is_some()))
            .or_insert_with(|| priced.k_smallest_by(2, |a, b| a.0.total_cmp(&b.0)).collect_vec());
        choices.extend(own.iter().map(|&(area, copy, input, steps)| Choice {
            fold: Fold::Window(joined(copy)),
            inputs: vec![input],
            cycles: dense.cycles.max(steps),
            area: dense.area + area,
            ..dense
        }));
    }
    choices
}

impl Costs {
    /// Folds in which the multipliers read the line buffer themselves.
    fn direct(&self, window: &Window, ports: [usize; 2]) -> Vec<Choice> {
        let bipolar = self.weights.is_some_and(|weights| weights.bipolar);
        // An unused input lane is cancelled by a zero weight, which pools and bipolar layers do not have.
        let mut simds = pins::counts(self.pins.simd, window.depth, || lane_counts(window.depth));
        simds.retain(|&simd| window.depth.is_multiple_of(simd) || self.weights.is_some() && !bipolar);
        let disjoint = window.slides.iter().all(|slide| slide.outputs == 1 || slide.stride >= slide.extent());
        let orders: &[bool] = if self.weights.is_some() || disjoint { &[false, true] } else { &[false] };
        let pes = pins::counts(self.pins.pe, window.filters, || lane_counts(window.filters));
        let groups = pins::counts(self.pins.groups, window.groups, || lane_counts(window.groups));
        let mut choices = Vec::new();
        for &slots in orders {
            let fold = |groups, simd, pe| self.of(window, WindowFold { ports, groups, simd, pe, slots, ..PLAIN });
            for &simd in &simds {
                choices.extend(pes.iter().filter_map(|&pe| fold(1, simd, pe)).take(2));
                // The fewest filters that fill their DSP blocks.
                let filled = pes.iter().map(|pe| pe.next_multiple_of(self.per_dsp));
                let filled = filled.filter(|&pe| self.per_dsp > 1 && pe <= window.filters);
                choices.extend(filled.filter_map(|pe| fold(1, simd, pe)).take(1));
                // Zeros cost nothing when fully unrolled, so that can take the fewest multipliers.
                choices.extend(fold(1, simd, window.filters).filter(|_| simd == window.depth));
            }
            choices.extend(
                groups
                    .iter()
                    .filter(|&&groups| groups > 1)
                    .filter_map(|&groups| fold(groups, window.depth, window.filters))
                    .take(4),
            );
            choices.extend(self.patterned(window, WindowFold { ports, slots, ..PLAIN }, &pes));
        }
        choices
    }

    /// Folds whose beats are whole blocks of the weights' pattern.
    fn patterned(&self, window: &Window, fold: WindowFold, pes: &[usize]) -> Vec<Choice> {
        let whole_in_each_tap = |pattern: &Pattern| window.taps() == 1 || window.depth.is_multiple_of(pattern.of);
        let Some(pattern) = self.weights.and_then(|weights| weights.pattern).filter(whole_in_each_tap) else {
            return Vec::new();
        };
        let simds = pins::counts(self.pins.simd, window.depth, || {
            let blocks = lane_counts(window.depth.div_ceil(pattern.of));
            blocks.into_iter().map(|blocks| (blocks * pattern.of).min(window.depth)).collect()
        });
        let simds = simds.into_iter().filter(|&simd| simd.is_multiple_of(pattern.of) || simd == window.depth);
        let folds = |simd| pes.iter().map(move |&pe| WindowFold { simd, pe, pattern: Some(pattern), ..fold });
        simds.flat_map(|simd| folds(simd).filter_map(|fold| self.of(window, fold)).take(2)).collect()
    }

    /// Fully unrolled, on so many input pixels at once.
    fn across(&self, window: &Window, pixels: usize) -> Option<Choice> {
        let wide = pixels::widened(window, pixels)?;
        let weights = self.weights.filter(|weights| !weights.writable)?;
        let copies = (wide.filters / window.filters) as u64;
        let weights = WeightFacts { nonzero: weights.nonzero * copies, digits: weights.digits * copies, ..weights };
        let ports = wide.slides.map(|slide| slide.kernel);
        Self { weights: Some(weights), ..*self }
            .of(&wide, WindowFold { ports, simd: wide.depth, pe: wide.filters, pixels, ..PLAIN })
    }

    /// For each way to split a dense layer, the fewest multipliers that are fast enough when zeros are skipped.
    fn sparse(&self, window: &Window, profiles: &[Profile]) -> Vec<Choice> {
        let choice = |profile: &Profile| {
            let heaviest = profile.loads.last()?.0;
            let candidates = pins::counts(self.pins.sparse_lanes, profile.simd, || (1..=heaviest).collect());
            let cycles = |lanes: usize| (window.output_pixels() * profile.steps(lanes)) as u64;
            let lanes = *candidates.get(candidates.partition_point(|&lanes| cycles(lanes) > self.cycles))?;
            let fold = WindowFold { simd: profile.simd, pe: profile.pe, sparse_lanes: Some(lanes), ..PLAIN };
            self.scheduled(window, fold, profile, lanes)
        };
        profiles.iter().filter_map(choice).collect()
    }
}
