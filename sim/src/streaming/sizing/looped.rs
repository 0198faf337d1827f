//! The pace of a design that loops, and a schedule at that pace, found by running it with buffers that never fill.

use super::cycles::{Cycles, Decides};
use crate::streaming::pattern::{Event, Pattern};
use hwgen_compiler::streaming::design::{Design, Kernel, StageId};
use itertools::{Itertools, izip};
use std::collections::VecDeque;

const LONG_AGO: i64 = i64::MIN / 4;
/// A loop shows its pace in the second frame. Loops that feed each other may take a few more.
const SETTLING_FRAMES: usize = 8;
const MOST_FRAMES: usize = 64;

/// Returns the interval of one copy, and the cycle of each event of each stage in a schedule that repeats at it.
///
/// If no event of a frame is more than an interval later than in the frame before, that frame is such a schedule.
pub fn schedule(design: &Design, patterns: &[Pattern]) -> (u64, Vec<Cycles>) {
    let listed = patterns.iter().map(|pattern| pattern.events().copied().collect()).collect_vec();
    let mut eager = Run::new(design, &listed, design.busiest() as i64 * design.copies() as i64);
    let interval = (0..SETTLING_FRAMES).map(|_| eager.frame()).min().unwrap_or(0);
    let mut paced = Run::new(design, &listed, interval);
    let mut delay = i64::MAX;
    for _ in 0..MOST_FRAMES {
        delay = paced.frame();
        if delay <= interval {
            break;
        }
    }
    let of_stage = |(cycles, pattern): (Vec<i64>, &Pattern)| {
        Cycles::new(pattern, cycles.iter().map(|&cycle| cycle as u32).collect(), cycles[0], Decides::Last)
    };
    (delay as u64, paced.events.into_iter().zip(patterns).map(of_stage).collect())
}

struct Run<'a> {
    design: &'a Design,
    patterns: &'a [Vec<Event>],
    readers: Vec<Vec<(StageId, usize)>>,
    /// The inputs are spread evenly over so many cycles.
    interval: i64,
    frames: i64,
    /// For each stage, the cycles of the last frame's events, and those from which its beats can be read.
    events: Vec<Vec<i64>>,
    arrivals: Vec<Vec<i64>>,
}

impl<'a> Run<'a> {
    fn new(design: &'a Design, patterns: &'a [Vec<Event>], interval: i64) -> Self {
        let events = patterns.iter().map(|pattern| vec![LONG_AGO; pattern.len()]).collect();
        let arrivals = design.stages.iter().map(|stage| vec![LONG_AGO; stage.layout.beats()]).collect();
        Self { design, patterns, readers: design.readers(), interval, frames: 0, events, arrivals }
    }

    /// Runs one more frame. Returns by how much its events are later than those of the frame before, at most.
    fn frame(&mut self) -> i64 {
        let count = self.patterns.len();
        let mut events = vec![Vec::new(); count];
        let mut arrivals = vec![Vec::new(); count];
        let mut read = self.design.stages.iter().map(|stage| vec![0; stage.inputs.len()]).collect_vec();
        let mut queue: VecDeque<StageId> = (0..count).collect();
        while let Some(id) = queue.pop_front() {
            let given = arrivals[id].len();
            self.advance(id, &mut events[id], &mut read[id], &mut arrivals);
            if arrivals[id].len() > given {
                queue.extend(self.readers[id].iter().map(|&(reader, _)| reader));
            }
        }
        let pairs = izip!(events.iter().flatten(), self.events.iter().flatten());
        let delay = pairs.map(|(now, before)| now - before).max().unwrap_or(0);
        self.events = events;
        self.arrivals = arrivals;
        self.frames += 1;
        delay
    }

    /// Runs a stage until it needs a beat that has not been given yet. `read` counts the beats of each input.
    fn advance(&self, id: StageId, events: &mut Vec<i64>, read: &mut [usize], arrivals: &mut [Vec<i64>]) {
        let stage = &self.design.stages[id];
        let pattern = &self.patterns[id];
        let mut now = events.last().or(self.events[id].last()).copied().unwrap_or(LONG_AGO);
        for event in &pattern[events.len()..] {
            now += i64::from(event.gap);
            if event.reads > 0 {
                let input = usize::from(event.input);
                let source = stage.inputs[input].source;
                let initial = stage.initial_beats(input) as usize;
                let before = &self.arrivals[source];
                let beat = read[input] + event.reads as usize - 1;
                let arrival = match beat.checked_sub(initial) {
                    Some(beat) => arrivals[source].get(beat),
                    None => before.get(before.len() - initial + beat),
                };
                let Some(&arrival) = arrival else { return };
                now = now.max(arrival);
                read[input] = beat + 1;
            }
            if event.gives {
                if stage.kernel == Kernel::Input {
                    now = self.frames * self.interval + events.len() as i64 * self.interval / pattern.len() as i64;
                }
                arrivals[id].push(now + i64::from(stage.latency) + 1);
            }
            events.push(now);
        }
    }
}
