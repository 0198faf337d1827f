//! A schedule that repeats every interval, and the depths that it needs.
//!
//! Hardware takes every step as early as it can, so with these depths it is never behind the schedule.
//!
//! The two ends of a handshake have no buffer between them, so they keep the earliest cycles, which are one apart. Where
//! frames are dealt, a copy's schedule repeats once a round, and each frame crosses a link within one interval.

use super::cycles::{Cycles, Decides};
use super::depth::{bits, buildable, fixed};
use crate::streaming::pattern::Pattern;
use crate::streaming::ring::CREDIT_DELAY;
use hwgen_compiler::streaming::design::{Design, Home, Kernel, StageId};
use itertools::Itertools;
use std::collections::BTreeMap;

const FAR: i64 = i64::MAX / 4;
const ROUNDS: usize = 3;
/// Stages in a row that may move together, and what that must promise to save.
const MOST_MOVED: usize = 3;
const LEAST_BITS_TO_FOLLOW: i64 = 256;
/// A schedule has a cycle for each event. Larger ones are tried one after the other, to save memory.
const MOST_EVENTS_AT_ONCE: usize = 1 << 25;

/// Sets every depth. Returns how many frames a trial run should get to settle in.
///
/// A design that loops has no first stage to schedule from, and brings a schedule as `start`.
pub fn set_depths(design: &mut Design, patterns: &[Pattern], start: Option<&[Cycles]>) -> u64 {
    let schedule = |late: bool| {
        let mut schedule = Schedule::as_soon_as_possible(design, patterns, start);
        if late {
            (0..design.stages.len()).rev().for_each(|id| schedule.move_to_latest(id));
        }
        let depths = schedule.improve();
        let ends = schedule.cycles.iter().flat_map(Cycles::ends);
        let frames = hwgen_compiler::Range::spanning(ends).count() / design.interval();
        let of_stage = |(id, depths): (StageId, &Vec<u64>)| {
            depths.iter().enumerate().map(|(input, &depth)| bits(design, id, input, depth)).sum::<u64>()
        };
        (depths.iter().enumerate().map(of_stage).sum::<u64>(), depths, frames)
    };
    let large = patterns.iter().map(|pattern| pattern.count).sum::<usize>() > MOST_EVENTS_AT_ONCE;
    let (early, late) =
        if large { (schedule(false), schedule(true)) } else { rayon::join(|| schedule(false), || schedule(true)) };
    let (_, depths, frames) = early.min(late);
    let mut filling = 0;
    for (id, depths) in depths.into_iter().enumerate() {
        let fixed = fixed(design, id);
        let stage = &mut design.stages[id];
        for (buffer, depth) in stage.inputs.iter_mut().zip(depths) {
            buffer.depth = fixed.unwrap_or(buildable(buffer, depth as u32));
        }
        // A run cannot settle until every buffer has been round once.
        filling = filling.max(fixed.map_or(0, u64::from) / stage.steps());
    }
    (4 + filling) * design.copies() as u64 + 2 * frames
}

/// As late as a stage's readers allow, or as early as its sources do.
#[derive(Clone, Copy)]
enum Extreme {
    Latest,
    Earliest,
}

struct Schedule<'a> {
    design: &'a Design,
    patterns: &'a [Pattern],
    readers: Vec<Vec<(StageId, usize)>>,
    interval: i64,
    /// The cycle of each event of each stage, in the first frame.
    cycles: Vec<Cycles>,
    /// For each stage and extreme, whether it is known to be there.
    is_at: Vec<[bool; 2]>,
}

/// How a stage counts the beats of one input, against the source's gives.
#[derive(Clone, Copy)]
struct Numbering {
    /// So many are there at reset, and later come from the frame before.
    initial: usize,
    gives: usize,
    period: i64,
}

impl Numbering {
    /// Which of the source's beats the stage reads as `beat`, and a period if that is of the frame before.
    #[inline(always)]
    fn given_as(self, beat: usize) -> (usize, i64) {
        beat.checked_sub(self.initial).map_or_else(|| (self.gives + beat - self.initial, self.period), |own| (own, 0))
    }
}

impl<'a> Schedule<'a> {
    /// With the inputs spread evenly over the interval.
    fn as_soon_as_possible(design: &'a Design, patterns: &'a [Pattern], start: Option<&[Cycles]>) -> Self {
        let mut schedule = Self {
            design,
            patterns,
            readers: design.readers(),
            interval: design.interval() as i64,
            cycles: start.unwrap_or_default().to_vec(),
            is_at: vec![[false, start.is_none()]; patterns.len()],
        };
        // A loop's schedule has one copy's frames to itself. Here they arrive, and leave, in the hub's time.
        for id in (0..schedule.cycles.len()).filter(|_| design.copies() > 1) {
            if design.stages[id].kernel == Kernel::Input {
                schedule.cycles[id] = schedule.spread(id, schedule.cycles[id].at(0) - schedule.interval);
            } else if design.stages[id].ends_a_link() || design.home(id) == Some(Home::Hub) {
                schedule.cycles[id] = schedule.earliest(id);
            }
        }
        for id in schedule.cycles.len()..design.stages.len() {
            schedule.cycles.push(schedule.earliest(id));
        }
        schedule
    }

    /// The cycles from one of a stage's frames to its next.
    fn period(&self, id: StageId) -> i64 {
        self.interval * self.design.copies_of(id) as i64
    }

    fn sources(&self, id: StageId) -> impl Iterator<Item = StageId> + use<'a> {
        self.design.stages[id].inputs.iter().map(|buffer| buffer.source)
    }

    /// An input port's beats, evenly over the interval from this cycle.
    fn spread(&self, id: StageId, first: i64) -> Cycles {
        let beats = self.patterns[id].count as i64;
        let cycles = (0..beats).map(|beat| (first + beat * self.interval / beats) as u32).collect();
        Cycles::new(&self.patterns[id], cycles, first, Decides::Last)
    }

    fn note_move(&mut self, id: StageId, extreme: Extreme) {
        self.is_at[id] = [false; 2];
        self.is_at[id][extreme as usize] = true;
        self.sources(id).for_each(|source| self.is_at[source][Extreme::Latest as usize] = false);
        self.readers[id].iter().for_each(|&(reader, _)| self.is_at[reader][Extreme::Earliest as usize] = false);
    }

    fn move_to_latest(&mut self, id: StageId) {
        if let Some(cycles) = self.latest(id) {
            self.cycles[id] = cycles;
            self.note_move(id, Extreme::Latest);
        }
    }

    /// Moves each stage to either extreme, wherever that takes less memory. Returns the depths of each one's inputs.
    fn improve(&mut self) -> Vec<Vec<u64>> {
        let stages = &self.design.stages;
        let inputs = |id: StageId| 0..stages[id].inputs.len();
        let mut depths =
            (0..stages.len()).map(|id| inputs(id).map(|at| self.depth(id, at)).collect_vec()).collect_vec();
        // A stage finds nothing new until a neighbour has moved.
        let mut is_open = vec![true; stages.len()];
        for id in (0..ROUNDS).flat_map(|_| (0..stages.len()).rev()).filter(|&id| !stages[id].ends_a_link()) {
            if !std::mem::take(&mut is_open[id]) {
                continue;
            }
            for extreme in [Extreme::Latest, Extreme::Earliest] {
                for moved in self.try_move(id, extreme, &mut depths) {
                    let neighbours = self.sources(moved).chain(self.readers[moved].iter().map(|&(reader, _)| reader));
                    neighbours.for_each(|neighbour| is_open[neighbour] = true);
                }
            }
        }
        depths
    }

    /// A move empties the buffers on one side of a stage, and fills those on the other. If that does not pay, the
    /// neighbour there may follow, whose own buffer can hold the same data in fewer bits. Returns the stages that moved.
    fn try_move(&mut self, first: StageId, extreme: Extreme, depths: &mut [Vec<u64>]) -> Vec<StageId> {
        let design = self.design;
        let mut earlier = Vec::new();
        let mut changed = BTreeMap::new();
        let mut next = Some(first).filter(|&id| !self.is_at[id][extreme as usize]);
        while let Some(id) = next.filter(|&id| earlier.len() < MOST_MOVED && !design.stages[id].ends_a_link()) {
            let cycles = match extreme {
                Extreme::Latest => self.latest(id),
                Extreme::Earliest => Some(self.earliest(id)),
            };
            let Some(cycles) = cycles.filter(|cycles| *cycles != self.cycles[id]) else { break };
            earlier.push((id, std::mem::replace(&mut self.cycles[id], cycles)));
            let inputs = (0..design.stages[id].inputs.len()).map(|input| (id, input));
            changed.extend(inputs.chain(self.readers[id].iter().copied()).map(|own| (own, self.depth(own.0, own.1))));
            let saved = |(&(id, input), &depth): (&(StageId, usize), &u64)| {
                bits(design, id, input, depths[id][input]) as i64 - bits(design, id, input, depth) as i64
            };
            let savings = changed.iter().map(saved).collect_vec();
            if savings.iter().sum::<i64>() > 0 {
                changed.into_iter().for_each(|((id, input), depth)| depths[id][input] = depth);
                earlier.iter().for_each(|&(id, _)| self.note_move(id, extreme));
                return earlier.into_iter().map(|(id, _)| id).collect();
            }
            let follower = match extreme {
                Extreme::Latest => self.sources(id).exactly_one().ok(),
                Extreme::Earliest => self.readers[id].iter().map(|&(reader, _)| reader).exactly_one().ok(),
            };
            next = follower.filter(|_| savings.iter().any(|&saved| saved >= LEAST_BITS_TO_FOLLOW));
        }
        earlier.into_iter().rev().for_each(|(id, cycles)| self.cycles[id] = cycles);
        Vec::new()
    }

    /// From a stage's give until the beat can be read.
    fn flight(&self, id: StageId) -> i64 {
        i64::from(self.design.stages[id].latency) + 1
    }

    fn numbering(&self, id: StageId, input: usize) -> Numbering {
        let stage = &self.design.stages[id];
        let gives = self.patterns[stage.inputs[input].source].gives;
        Numbering { initial: stage.initial_beats(input) as usize, gives, period: self.period(id) }
    }

    fn earliest(&self, id: StageId) -> Cycles {
        let pattern = &self.patterns[id];
        let of_input = |(input, source)| (&self.cycles[source], self.flight(source), self.numbering(id, input));
        let inputs = self.sources(id).enumerate().map(of_input).collect_vec();
        if inputs.is_empty() {
            return self.spread(id, 0);
        }
        let mut cycles = vec![0; pattern.count];
        // A second pass starts from where the frame before would end. From its first wait on, it is as the first.
        let mut pass = |mut now: i64, ends_at_a_wait: bool| {
            let mut read = vec![0; inputs.len()];
            let mut rest = &mut cycles[..];
            for stretch in pattern.stretches() {
                let own;
                (own, rest) = rest.split_at_mut(stretch.len());
                for (event, cycle) in stretch.iter().zip(own) {
                    now += i64::from(event.gap);
                    if event.reads > 0 {
                        let input = usize::from(event.input);
                        let (source, flight, numbering) = inputs[input];
                        read[input] += event.reads as usize;
                        let (given, delay) = numbering.given_as(read[input] - 1);
                        let arrival = source.give(given) + flight - delay;
                        if ends_at_a_wait && arrival >= now {
                            return now;
                        }
                        now = now.max(arrival);
                    }
                    *cycle = now as u32;
                }
            }
            now
        };
        let end = pass(-FAR, false);
        pass(end - if self.design.stages[id].ends_a_link() { self.interval } else { self.period(id) }, true);
        Cycles::new(pattern, cycles, end, Decides::Last)
    }

    /// For each beat of a stage, the last cycle in which it can be given.
    fn deadlines(&self, id: StageId) -> Vec<i64> {
        let mut deadlines = vec![FAR; self.patterns[id].gives];
        let flight = self.flight(id);
        for &(reader, input) in &self.readers[id] {
            let (cycles, numbering) = (&self.cycles[reader], self.numbering(reader, input));
            let mut read = 0;
            self.patterns[reader].events().enumerate().for_each(|(index, event)| {
                if event.reads > 0 && usize::from(event.input) == input {
                    read += event.reads as usize;
                    let (given, delay) = numbering.given_as(read - 1);
                    deadlines[given] = deadlines[given].min(cycles.at(index) + delay - flight);
                }
            });
        }
        deadlines
    }

    /// `None` for a stage that has no later cycles to go to.
    fn latest(&self, id: StageId) -> Option<Cycles> {
        if self.readers[id].is_empty() || self.design.stages[id].ends_a_link() {
            return None;
        }
        let pattern = &self.patterns[id];
        let deadlines = self.deadlines(id);
        let mut cycles = vec![0; pattern.count];
        let mut pass = |mut now: i64, ends_at_a_deadline: bool| {
            let mut beat = deadlines.len();
            let mut rest = &mut cycles[..];
            for stretch in pattern.stretches().rev() {
                let own;
                (rest, own) = rest.split_at_mut(rest.len() - stretch.len());
                for (event, cycle) in stretch.iter().zip(own).rev() {
                    if event.gives {
                        beat -= 1;
                        if ends_at_a_deadline && deadlines[beat] <= now {
                            return now;
                        }
                        now = now.min(deadlines[beat]);
                    }
                    *cycle = now as u32;
                    now -= i64::from(event.gap);
                }
            }
            now
        };
        let start = pass(FAR, false);
        pass(start + self.period(id), true);
        Some(Cycles::new(pattern, cycles, start, Decides::First))
    }

    /// The most beats that are ever claimed and not yet freed. That is just before a credit returns.
    fn depth(&self, id: StageId, input: usize) -> u64 {
        let source = &self.cycles[self.design.stages[id].inputs[input].source];
        let (cycles, pattern, period) = (&self.cycles[id], &self.patterns[id], self.period(id));
        let initial = i64::from(self.design.stages[id].initial_beats(input));
        let beats = source.gives();
        let frame = (cycles.at(0) - source.give(0)).div_euclid(period);
        // The source's first beat that is not claimed yet, and the cycles by which its frame follows the first.
        let (mut next, mut shift) = (0, frame * period);
        let mut held = initial + frame * beats as i64 - i64::from(pattern.first_kept);
        let mut most = initial.max(1);
        let mut first = 0;
        for stretch in pattern.stretches() {
            for (index, event) in (first..).zip(stretch) {
                if event.frees > 0 && usize::from(event.input) == input {
                    let returned = cycles.at(index) + CREDIT_DELAY;
                    while source.give(next) + shift < returned {
                        held += 1;
                        next += 1;
                        if next == beats {
                            (next, shift) = (0, shift + period);
                        }
                    }
                    most = most.max(held);
                    held -= i64::from(event.frees);
                }
            }
            first += stretch.len();
        }
        most as u64
    }
}
