//! Chooses the widths that the user left open.
//!
//! Taking off one bit at a time, where that saves most hardware for the least predicted error, gives a path from 16 bits
//! down. A few real runs find how far it can be followed. A site that then turns out to do far more harm than predicted
//! keeps its width, and the others go on. So the number of runs does not grow with the model.
//!
//! A systolic array pays by the byte, so there a site goes from two bytes to one in a single step.

use super::choices::{ByWidth, Choices, Widths, slot};
use super::costs::Costs;
use super::deviation::{ErrorMeasure, Frame};
use super::measure::Instance;
use super::network::Network;
use super::request::{BITS, Request};
use super::sensitivity::predict;
use crate::{Error, Result};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The search ends once the error is this share of the limit. A further bit everywhere would double it.
const NEAR_ENOUGH: f64 = 0.92;
/// Below this share, a step that went past the limit is taken for a surprise.
const FAR_SHORT: f64 = 0.75;
const MOST_SURPRISES: usize = 6;
/// So many runs on a path are aimed by the prediction. Bisection follows.
const AIMED_RUNS: usize = 4;
/// One run is one draw of the rounding noise, and may be lucky. The prediction can raise its error by this factor.
const MOST_LUCK: f64 = 1.5;

/// Weights of so many bits are two signed bytes. Some of 16 bits would need a third.
const TWO_BYTE_WEIGHTS: u32 = 15;

/// The widths that the user gave. A tensor that several layers read takes the widest that they name.
fn given(network: &Network, request: &Request) -> Widths {
    let mut named = vec![None; network.points.len()];
    for (point, own) in network.layers.iter().filter_map(|layer| layer.point.zip(request.layers.get(&layer.name))) {
        named[point] = own.activation_bits.max(named[point]);
    }
    let points = network.points.iter().zip(named).map(|(point, named)| {
        let widest = point.is_widest.then_some(*BITS.end());
        request.tensors.get(&point.name).copied().or(named).or(widest).or(request.all.activation_bits)
    });
    network.layers.iter().map(|layer| request.for_layer(&layer.name).weight_bits).chain(points).collect()
}

/// Frames, the held-out ones first, and what the float network gives for them.
pub struct Trial<'a> {
    pub frames: &'a [&'a Frame],
    pub wanted: &'a [Frame],
    pub held_out: usize,
    pub measure: &'a ErrorMeasure,
}

/// Returns every width, and whether any had to be chosen.
pub fn choose(choices: &Choices, request: &Request, float: &Instance, trial: Trial) -> Result<(Widths, bool)> {
    let given = given(choices.network, request);
    let mut free = given.iter().positions(Option::is_none).collect_vec();
    if free.is_empty() {
        return Ok((given, false));
    }
    let (weights, measured) = trial.measure.weights(trial.wanted);
    let mut errors = vec![ByWidth::default(); given.len()];
    for (&site, own) in free.iter().zip(predict(choices, float, &free, trial.frames, &weights)) {
        errors[site] = own.map(|error| error / measured as f64);
    }
    let by_bytes = request.is_systolic;
    let search = Search {
        choices,
        trial,
        costs: if by_bytes { Costs::in_cycles } else { Costs::new }(choices.network, float),
        errors,
        limit: request.max_error,
        by_bytes,
    };
    let widest =
        |site: usize| if by_bytes && site < choices.network.layers.len() { TWO_BYTE_WEIGHTS } else { *BITS.end() };
    let mut widths: Widths = given.iter().enumerate().map(|(site, own)| own.or(Some(widest(site)))).collect();
    let mut error = None;
    for _ in 0..=MOST_SURPRISES {
        let path = search.descend(widths.clone(), &free);
        let Some((steps, reached)) = search.follow(&path, error)? else { break };
        (widths, error) = (path.after(steps), Some(reached));
        match path.sites.get(steps) {
            Some((surprise, _)) if reached < FAR_SHORT * search.limit => free.retain(|site| site != surprise),
            _ => break,
        }
    }
    // Where only some small columns are out of reach, the widest design is the best there is, and its error is reported.
    if error.is_none() {
        let least = search.error(&widths, &ErrorMeasure::default())?;
        if least > request.max_error {
            return Err(Error::goal_unmet(
                format!(
                    "an error of {} is out of reach: with every open width at 16 bits it is {least:.5}",
                    request.max_error
                ),
                "raise --max-error, widen the widths that you fixed, or fix them all with --bits",
            ));
        }
    }
    Ok((widths, true))
}

struct Path {
    start: Widths,
    /// The site that narrows in each step, and its width then.
    sites: Vec<(usize, u32)>,
    /// The predicted error at the start, and after each step.
    predicted: Vec<f64>,
}

impl Path {
    fn after(&self, steps: usize) -> Widths {
        let mut widths = self.start.clone();
        self.sites[..steps].iter().for_each(|&(site, bits)| widths[site] = Some(bits));
        widths
    }
}

struct Search<'a> {
    choices: &'a Choices<'a>,
    trial: Trial<'a>,
    costs: Costs,
    /// Each site's predicted squared error.
    errors: Vec<ByWidth<f64>>,
    limit: f64,
    by_bytes: bool,
}

impl Search<'_> {
    fn error(&self, widths: &Widths, measure: &ErrorMeasure) -> Result<f64> {
        let Trial { frames, wanted, held_out, .. } = self.trial;
        let own = self.choices.outputs(widths, frames)?;
        Ok(measure.cautious_error(&own, wanted).max(measure.error(&own[..held_out], &wanted[..held_out])))
    }

    /// Every step from the start to the narrowest widths.
    fn descend(&self, start: Widths, free: &[usize]) -> Path {
        let at = |site: usize, bits: u32| self.errors[site][slot(bits)];
        let least = if self.by_bytes { u8::BITS } else { *BITS.start() };
        let narrower = |bits: u32| if self.by_bytes { least } else { bits - 1 };
        // Prices are not negative, so their bits sort as they do.
        let price = |site: usize, widths: &Widths| {
            let bits = widths[site].filter(|&bits| bits > least)?;
            let harm = (at(site, narrower(bits)) - at(site, bits)).abs();
            Some(Reverse(((harm / self.costs.of_a_bit(site, widths)).to_bits(), Reverse(bits), site)))
        };
        let mut widths = start.clone();
        let mut squared: f64 = start.iter().enumerate().filter_map(|(site, bits)| Some(at(site, (*bits)?))).sum();
        let mut path = Path { start, sites: Vec::new(), predicted: vec![squared.sqrt()] };
        let mut offers: BinaryHeap<_> = free.iter().filter_map(|&site| price(site, &widths)).collect();
        while let Some(offer @ Reverse((_, Reverse(bits), site))) = offers.pop() {
            // A price rises as the site's partners narrow, and is then offered anew.
            if price(site, &widths) == Some(offer) {
                widths[site] = Some(narrower(bits));
                squared += at(site, narrower(bits)) - at(site, bits);
                path.sites.push((site, narrower(bits)));
                path.predicted.push(squared.sqrt());
            }
            offers.extend(price(site, &widths));
        }
        path
    }

    /// How many steps keep within the limit, and the error then. `None` if even the start, whose error may be known, is
    /// past it.
    fn follow(&self, path: &Path, at_start: Option<f64>) -> Result<Option<(usize, f64)>> {
        let mut good = at_start.map(|error| (0, error));
        let mut bad = path.predicted.len();
        let mut aim = at_start.map_or(self.limit, |error| path.predicted[0] * self.limit / error);
        for run in 0.. {
            let first = good.map_or(0, |(steps, _)| steps + 1);
            if first == bad || good.is_some_and(|(_, error)| error >= NEAR_ENOUGH * self.limit) {
                break;
            }
            let near = aim * (1.0 + NEAR_ENOUGH) / 2.0;
            let aimed = path.predicted.partition_point(|&error| error <= near).saturating_sub(1);
            let steps = if run < AIMED_RUNS { aimed.clamp(first, bad - 1) } else { (first + bad - 1) / 2 };
            let real = self.error(&path.after(steps), self.trial.measure)?;
            let error = real.max(path.predicted[steps].min(MOST_LUCK * real));
            if error <= self.limit {
                good = Some((steps, error))
            } else {
                bad = steps
            }
            aim = path.predicted[steps] * self.limit / error;
        }
        Ok(good)
    }
}
