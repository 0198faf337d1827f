//! Picks one fold for each unit, so that the folds and the width changes between them cost least.

use super::adapters;
use super::fold::{Choice, Fold};
use super::planner::Planner;
use crate::streaming::design::Layout;
use crate::{Error, Result};
use itertools::Itertools;
use rayon::prelude::*;

/// Candidates that are kept for each unit.
const SHORTLIST: usize = 32;
/// What a multiplier costs beyond its area. It rises until the design is within its budget of multipliers.
const SURCHARGES: [f64; 6] = [4.0, 32.0, 256.0, 4096.0, 1e5, 1e8];
/// Areas this close are the same for all that the planner knows, and the design with fewer idle multipliers wins.
const SAME_AREA: f64 = 1.05;

pub fn choose(planner: &Planner, cycles: u64, multipliers: u64) -> Result<Vec<Choice>> {
    let all: Vec<_> = planner.units.par_iter().map(|unit| planner.choices(unit, cycles)).collect();
    let within_budget =
        |choices: &Vec<Choice>| choices.iter().map(|choice| choice.multipliers).sum::<u64>() <= multipliers;
    let mut tries =
        SURCHARGES.into_iter().filter_map(|surcharge| among(planner, &all, cycles, surcharge)).filter(within_budget);
    let found = tries.next().map(|cheapest| {
        let most = SAME_AREA * area(planner, &cheapest, cycles);
        tries.next().filter(|leaner| area(planner, leaner, cycles) <= most).unwrap_or(cheapest)
    });
    // The other units are chosen again around the windows' folds, so that those folds alone reproduce the design.
    let settled = found.and_then(|found| {
        let narrowed = found
            .iter()
            .zip(all)
            .map(|(choice, all)| if matches!(choice.fold, Fold::Window(_)) { vec![choice.clone()] } else { all });
        among(planner, &narrowed.collect_vec(), cycles, 0.0).or(Some(found))
    });
    settled.ok_or_else(|| {
        Error::goal_unmet(
            format!("at {cycles} cycles per frame, the model's streams would be too wide"),
            "allow more cycles, or fewer multipliers",
        )
    })
}

fn adapter_area(planner: &Planner, unit: usize, from: &Choice, to: Layout, cycles: u64) -> f64 {
    let bits = planner.network.graph.nodes[planner.units[unit].result()].range.bits();
    adapters::area(from.output, to, bits, cycles).unwrap_or(f64::INFINITY)
}

/// Of one choice for each unit, with the width changes between them.
pub fn area(planner: &Planner, choices: &[Choice], cycles: u64) -> f64 {
    let edges = planner.units.iter().zip(choices).flat_map(|(unit, choice)| unit.inputs.iter().zip(&choice.inputs));
    let adapters = edges.map(|(&input, &layout)| adapter_area(planner, input, &choices[input], layout, cycles));
    adapters.chain(choices.iter().map(|choice| choice.area)).sum()
}

fn among(planner: &Planner, all: &[Vec<Choice>], cycles: u64, surcharge: f64) -> Option<Vec<Choice>> {
    let priced = |choice: &Choice, surcharge: f64| Choice {
        area: choice.area + surcharge * choice.multipliers as f64,
        ..choice.clone()
    };
    let shortlist = |choices: &Vec<Choice>| {
        let cheapest =
            choices.iter().map(|choice| priced(choice, surcharge)).sorted_by(|a, b| a.area.total_cmp(&b.area));
        cheapest.unique_by(|choice| (choice.inputs.clone(), choice.output)).take(SHORTLIST).collect()
    };
    let mut candidates = all.iter().map(shortlist).collect_vec();
    offer_neighbours_layouts(planner, &mut candidates);
    Some(cheapest(planner, &candidates, cycles)?.iter().map(|choice| priced(choice, -surcharge)).collect())
}

/// Ports, maps and joins can take whatever layout a neighbour uses.
fn offer_neighbours_layouts(planner: &Planner, candidates: &mut [Vec<Choice>]) {
    let graph = planner.network.graph;
    let offer = |candidates: &mut [Vec<Choice>], id: usize, layouts: Vec<Layout>| {
        let unit = &planner.units[id];
        for layout in
            layouts.into_iter().take(2 * SHORTLIST).filter(|_| unit.takes_any_layout(graph) && !unit.matrix_product)
        {
            if candidates[id].iter().all(|known| known.output != layout) {
                let choice = Some(unit.in_layout(graph, layout));
                candidates[id].extend(choice.filter(|choice| unit.keeps_time_steps_apart(choice)));
            }
        }
    };
    let edges = planner
        .units
        .iter()
        .enumerate()
        .flat_map(|(id, unit)| unit.inputs.iter().enumerate().map(move |(slot, &input)| (input, id, slot)));
    for (input, id, slot) in edges.clone().rev() {
        offer(candidates, input, candidates[id].iter().map(|choice| choice.inputs[slot]).collect());
    }
    for (input, id, _) in edges {
        offer(candidates, id, candidates[input].iter().map(|choice| choice.output).collect());
    }
}

/// Dynamic programming from the inputs on: exact for a chain, and close where branches meet again.
fn cheapest(planner: &Planner, candidates: &[Vec<Choice>], cycles: u64) -> Option<Vec<Choice>> {
    let units = planner.units;
    let adapter = |id: usize, from: &Choice, to: Layout| adapter_area(planner, id, from, to, cycles);
    let reader_counts = units.iter().flat_map(|unit| &unit.inputs).counts();
    let mut totals: Vec<Vec<f64>> = Vec::new();
    for (unit, choices) in units.iter().zip(candidates) {
        let feeding = |(input, &layout): (&usize, &Layout)| {
            let ways = candidates[*input].iter().zip(&totals[*input]);
            ways.map(|(from, total)| total / reader_counts[input] as f64 + adapter(*input, from, layout))
                .fold(f64::INFINITY, f64::min)
        };
        totals.push(
            choices
                .iter()
                .map(|choice| choice.area + unit.inputs.iter().zip(&choice.inputs).map(feeding).sum::<f64>())
                .collect(),
        );
    }
    let mut wanted = vec![Vec::new(); units.len()];
    let mut chosen = Vec::new();
    for id in (0..units.len()).rev() {
        let with_readers = |(choice, total): (&Choice, &f64)| {
            total + wanted[id].iter().map(|&to| adapter(id, choice, to)).sum::<f64>()
        };
        let costs =
            candidates[id].iter().zip(&totals[id]).map(with_readers).enumerate().filter(|(_, cost)| cost.is_finite());
        let choice = &candidates[id][costs.min_by(|a, b| a.1.total_cmp(&b.1))?.0];
        units[id].inputs.iter().zip(&choice.inputs).for_each(|(&input, &layout)| wanted[input].push(layout));
        chosen.push(choice.clone());
    }
    chosen.reverse();
    Some(chosen)
}
