//! Chooses the array's shape, its update lanes, how many samples share it, and what lies in external memory.

use super::arrange::Outside;
use super::array::MOST_COLUMNS;
use super::assemble::{Draft, LUTS_PER_MULTIPLIER, Sketch};
use super::replay::move_replay_outside;
use super::residence::demerit;
use super::{Array, Engine};
use crate::ir::tensor::divisors;
use crate::target::bus::Bus;
use crate::target::{DEFAULT_MULTIPLIERS, Device, Goal, Memory, Purpose};
use crate::training::program::{Loop, PORT, Program, Replay, Workload};
use crate::{Error, Result, Violation};
use itertools::{Itertools, iproduct};
use rayon::prelude::*;

/// Each column has its own banks, shifters and share of the networks, so an array is at most so much wider than tall.
const MOST_ASPECT: usize = 8;
const MOST_PART: usize = 64;
/// A sum of more products would not be exact in the reference.
const MOST_TERMS: usize = 1 << 17;
/// No part holds a longer replay buffer.
const MOST_REPLAY_WORDS: usize = 1 << 23;
const MOST_EXTERNAL_BYTES: usize = 1 << 31;
/// So many of the best sketches are assembled before one is chosen.
const FINALISTS: usize = 4;
/// A sketch may be so much slower than its engine.
const SKETCH_ERROR: f64 = 1.03;

#[derive(Clone, Copy)]
pub struct EngineGoal {
    /// Its cycles are for one sample, or for one step of an agent.
    pub goal: Goal,
    pub update_lanes: Option<usize>,
    /// With no part to fit, an engine that has external memory keeps its records and its replay buffer there.
    pub bus: Option<Bus>,
}

fn arrays(most: usize, update_lanes: Option<usize>) -> Vec<Array> {
    let shapes = (0..=MOST_COLUMNS.ilog2())
        .map(|log| 1usize << log)
        .flat_map(|columns| (columns.div_ceil(MOST_ASPECT)..=columns).map(move |rows| (rows, columns)));
    let arrays = shapes.filter(|(rows, columns)| rows * columns <= most).flat_map(|(rows, columns)| {
        let [least, most] = update_lanes.map_or([1, columns], |lanes| [lanes.clamp(1, columns); 2]);
        (least.ilog2()..=most.ilog2()).map(move |log| Array { rows, columns, update_lanes: 1 << log })
    });
    arrays.collect()
}

/// The program for each place that its replay buffer can have.
fn with_replay_placed(program: Program, &EngineGoal { goal, bus, .. }: &EngineGoal) -> Result<Vec<Program>> {
    let Replay { entries, entry_words, .. } = program.replay;
    let is_short = program.replay.words() <= MOST_REPLAY_WORDS;
    let Some(bus) = bus.filter(|_| entries > 0) else {
        let cause = format!("a replay buffer of {entries} entries of {entry_words} words does not fit any part");
        let cure = "choose a smaller --replay, or external memory with --bandwidth";
        return if is_short { Ok(vec![program]) } else { Err(Error::too_large(cause, cure)) };
    };
    let mut outside = program.clone();
    move_replay_outside(&mut outside, bus);
    Ok([outside].into_iter().chain((is_short && goal.device.is_some()).then_some(program)).collect())
}

fn drafts(workload: &dyn Workload, wishes: &EngineGoal) -> Result<Vec<Draft>> {
    let &EngineGoal { goal, bus, .. } = wishes;
    let places = match (bus, goal.device) {
        (None, _) => &[Outside::Activations][..],
        (Some(_), None) => &[Outside::Records],
        (Some(_), Some(_)) => &[Outside::Activations, Outside::Records, Outside::Weights],
    };
    let is_exact = |draft: &Draft| {
        let mut operations = draft.program.words.iter().flat_map(|word| &word.operation);
        operations.all(|each| Loop::product(each.loops.iter().filter(|each| each.reduces())) < MOST_TERMS)
    };
    let mut drafts = Vec::new();
    let mut errors = Vec::new();
    for part in divisors(workload.batch()) {
        // Without external memory, a BatchNorm takes its whole batch at once.
        if part > MOST_PART && (part < workload.batch() || !drafts.is_empty()) {
            continue;
        }
        match workload.program(part).and_then(|program| with_replay_placed(program, wishes)) {
            Ok(programs) => drafts.extend(
                iproduct!(&programs, places)
                    .filter_map(|(program, &outside)| Draft::new(program.clone(), part, outside, bus)),
            ),
            Err(error) => errors.push(error),
        }
    }
    if drafts.is_empty() && !errors.is_empty() {
        return Err(errors.remove(0));
    }
    drafts.retain(is_exact);
    if drafts.is_empty() {
        let cure = "use a smaller input, or for a BatchNorm a smaller --batch or --bandwidth";
        return Err(Error::too_large(format!("a layer sums {MOST_TERMS} products or more"), cure));
    }
    Ok(drafts)
}

struct Candidate {
    array: Array,
    draft: usize,
    figures: Sketch,
    engine: Option<Engine>,
}

/// `measure` fills in an engine's latencies and resources.
pub fn plan_engine(
    name: &str,
    workload: &dyn Workload,
    wishes: &EngineGoal,
    measure: &dyn Fn(&mut Engine),
) -> Result<Engine> {
    let goal = wishes.goal;
    let most = match (goal.multipliers, goal.device, goal.cycles) {
        (Some(0), ..) => {
            return Err(Error::goal_unmet("training needs at least 1 multiplier", "give a larger --multipliers"));
        }
        (Some(most), ..) => most,
        (None, Some(device), _) => {
            let room = if goal.use_dsp { device.dsp } else { device.lut / LUTS_PER_MULTIPLIER };
            room.min(device.ample_multipliers)
        }
        (None, None, Some(_)) => u64::MAX,
        (None, None, None) => DEFAULT_MULTIPLIERS,
    };
    let drafts = drafts(workload, wishes)?;
    let all = arrays(most as usize, wishes.update_lanes).into_iter().cartesian_product(0..drafts.len());
    // A beat has the words of two banks at least.
    let all = all.filter(|&(array, draft)| array.columns > 1 || drafts[draft].bus.is_none()).collect_vec();
    let sketches = all.into_par_iter().map(|(array, draft)| {
        crate::interrupt::check();
        Candidate { array, draft, figures: drafts[draft].sketch(array, goal), engine: None }
    });
    let mut candidates: Vec<Candidate> = sketches.collect();
    let Some(fewest_blocks) = candidates.iter().map(|candidate| candidate.figures.blocks).min() else {
        return Err(Error::goal_unmet("external memory needs at least 2 multipliers", "give a larger --multipliers"));
    };
    let samples = if drafts[0].program.replay.entries > 0 { 1.0 } else { workload.batch() as f64 };
    let enough = goal.cycles.map(|cycles| cycles as f64 * samples);
    let rank = |each: &Candidate| match enough {
        None => demerit(each.figures.cycles, each.figures.area),
        Some(enough) if each.figures.cycles <= enough * if each.engine.is_some() { 1.0 } else { SKETCH_ERROR } => {
            each.figures.area
        }
        Some(_) => f64::INFINITY,
    };
    let mut shortage = None;
    if let Some(device) = goal.device {
        candidates.retain(|each| each.figures.blocks <= device.blocks);
        if candidates.is_empty() {
            return Err(too_large(&drafts[0].program, device, fewest_blocks, wishes.bus.is_some()));
        }
        let fewest = candidates.iter().map(|each| each.figures.products).min().unwrap_or(0);
        candidates.retain(|each| !goal.use_dsp || each.figures.products <= device.dsp.max(fewest));
    }
    loop {
        candidates.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        let finalists = candidates.iter().take(FINALISTS).take_while(|each| rank(each).is_finite()).count();
        if finalists == 0 {
            return Err(unmet(&candidates, samples, shortage));
        }
        candidates[..finalists].par_iter_mut().filter(|each| each.engine.is_none()).for_each(|each| {
            crate::interrupt::check();
            (each.engine, each.figures) = match drafts[each.draft].assemble(name, each.array, goal) {
                Some((engine, figures)) => (Some(engine), figures),
                None => (None, Sketch { cycles: f64::INFINITY, ..each.figures }),
            };
        });
        let best = (0..finalists).min_by(|&a, &b| rank(&candidates[a]).total_cmp(&rank(&candidates[b]))).unwrap_or(0);
        if rank(&candidates[best]).is_infinite() {
            continue;
        }
        let Candidate { array, draft, figures, engine } = candidates.remove(best);
        let Some(mut engine) = engine else { continue };
        let alike = |each: &Candidate| (each.draft, each.array.columns) == (draft, array.columns);
        if let Some(device) = goal.device.filter(|device| figures.blocks > device.blocks) {
            shortage = Some(format!("needs {} blocks of memory where {} are usable", figures.blocks, device.blocks));
            candidates
                .retain(|each| !alike(each) || each.engine.is_some() || each.array.update_lanes < array.update_lanes);
            continue;
        }
        measure(&mut engine);
        let used = engine.resources;
        shortage = goal.device.and_then(|device| device.shortage(used));
        let cycles = engine.iteration(true).cycles as f64;
        match goal.device.filter(|_| shortage.is_some()) {
            Some(device) if used.bram18 > device.blocks => {
                let tables = used.bram18.saturating_sub(figures.blocks);
                candidates.retain(|each| each.figures.blocks + tables <= device.blocks);
                candidates.retain(|each| {
                    !alike(each) || each.engine.is_some() || each.array.update_lanes < array.update_lanes
                });
            }
            Some(device) if used.dsp > device.dsp => {
                let beyond = used.dsp.saturating_sub(figures.products);
                candidates.retain(|each| {
                    each.array.update_lanes < array.update_lanes || each.figures.products + beyond <= device.dsp
                });
            }
            Some(_) => candidates.retain(|each| {
                let own = each.array;
                own.multipliers() < array.multipliers()
                    || own.columns < array.columns
                    || own.update_lanes < array.update_lanes
            }),
            None if enough.is_some_and(|enough| cycles > enough) => {
                candidates.push(Candidate { array, draft, figures: Sketch { cycles, ..figures }, engine: Some(engine) })
            }
            None if engine
                .external
                .is_some_and(|external| external.bytes(engine.program.parts) > MOST_EXTERNAL_BYTES) =>
            {
                return Err(Error::too_large(
                    "training would take more than 2 GB of external memory",
                    if engine.program.replay.entries > 0 {
                        "give a smaller --replay"
                    } else {
                        "give a smaller --batch"
                    },
                ));
            }
            None => {
                engine.verify().map_err(Violation::internal)?;
                return Ok(engine);
            }
        }
    }
}

fn unmet(candidates: &[Candidate], samples: f64, shortage: Option<String>) -> Error {
    let fastest = candidates.iter().map(|each| each.figures.cycles / samples).fold(f64::INFINITY, f64::min);
    match shortage {
        _ if fastest.is_finite() => Error::goal_unmet(
            format!("training takes at least about {:.0} cycles within these limits", fastest.ceil()),
            "ask for more cycles, or allow more multipliers",
        ),
        Some(cause) => Error::goal_unmet(
            format!("even the smallest engine does not fit the part: it {cause}"),
            "choose a larger part, or --simplified",
        ),
        None => Error::internal("no engine has memories for its tensors"),
    }
}

fn too_large(program: &Program, device: Device, needed: u64, has_bus: bool) -> Error {
    let replay = program.replay;
    let cause = format!("training needs at least {needed} blocks of memory, and {} has {}", device.name, device.blocks);
    let outside = if has_bus { "" } else { "external memory with --bandwidth, " };
    if replay.words_on_chip() == 0 {
        let less = if replay.entries == 0 { "freeze layers" } else { "smaller networks" };
        let cure = format!("choose {outside}a larger part, an optimizer with less state, --simplified, or {less}");
        return Error::goal_unmet(cause, cure);
    }
    let own = Memory::new(Purpose::Fifo, PORT.bits() as usize, replay.words(), device.family).blocks();
    let cause =
        format!("{cause}: the replay buffer of {} entries of {} words takes {own}", replay.entries, replay.entry_words);
    Error::goal_unmet(
        cause,
        format!("choose a smaller --replay, {outside}smaller networks, --simplified or a larger part"),
    )
}
