//! Shrinks buffers for as long as trial runs keep the pace.

use super::depth::{bits, buildable, fixed};
use crate::streaming::pattern::Pattern;
use crate::streaming::timing::{Engine, common_shift};
use hwgen_compiler::streaming::design::{Design, StageId};
use hwgen_compiler::target::Stalls;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::VecDeque;

/// Events that trial runs may simulate in all: a fraction of a second. A count, so that every build is the same.
pub const TRIAL_BUDGET: i64 = 25_000_000;
/// A trial that has begun may overdraw, but not without end.
const OVERDRAFT: i64 = 2 * TRIAL_BUDGET;
/// A trial compares a frame with the one before.
const LEAST_FRAMES: i64 = 2;
const LONGEST_RHYTHM: usize = 4;
/// The first round over the buffers looks for savings of at least one part in so many.
const COARSE: u32 = 8;

/// The largest buffers go first. After `frames`, a design that has not settled counts as too slow.
pub fn shrink(design: &mut Design, patterns: &[Pattern], frames: u64, budget: i64) {
    let buffers = design.stages.iter().enumerate().filter(|&(id, _)| fixed(design, id).is_none());
    let searches = buffers.flat_map(|(id, stage)| {
        (0..stage.inputs.len()).map(move |input| Search {
            id,
            input,
            too_few: stage.initial_beats(input).saturating_sub(1),
        })
    });
    let size =
        |&Search { id, input, .. }: &Search| bits(design, id, input, design.stages[id].inputs[input].depth.into());
    let mut searches = searches.sorted_by_key(|search| Reverse(size(search))).collect_vec();
    let frame_cost = patterns.iter().map(|pattern| pattern.count as i64 + 16).sum();
    let mut trials = Trials { patterns, frames, frame_cost, budget };
    for parts in [COARSE, u32::MAX] {
        searches.iter_mut().for_each(|search| trials.shrink(design, search, parts));
    }
}

struct Search {
    id: StageId,
    input: usize,
    /// A depth that is known not to do. It will not either once other buffers have shrunk.
    too_few: u32,
}

struct Trials<'a> {
    patterns: &'a [Pattern],
    frames: u64,
    /// The events of one frame, and of all that may still be simulated.
    frame_cost: i64,
    budget: i64,
}

impl Trials<'_> {
    /// Most buffers are tight already, so the first try takes off the least that counts: one of so many `parts`, or
    /// what lies above a power of two. Bisection follows.
    fn shrink(&mut self, design: &mut Design, Search { id, input, too_few }: &mut Search, parts: u32) {
        let buffer = design.stages[*id].inputs[*input];
        let less = |depth: u32| (depth - depth.div_ceil(parts)).max(depth.next_power_of_two() / 2);
        let mut enough = buffer.depth;
        let mut depth = less(enough);
        while less(enough) > *too_few {
            design.stages[*id].inputs[*input].depth = depth;
            *(if self.keeps_pace(design) { &mut enough } else { &mut *too_few }) = depth;
            depth = less(enough).min((*too_few + enough) / 2);
        }
        design.stages[*id].inputs[*input].depth = buildable(&buffer, enough);
    }

    /// A proof, not a sample: events only ever wait for earlier ones, so once no event of a frame is more than an
    /// interval later than in the frame before, none ever will be. Stages may also fall into a rhythm of a few frames,
    /// which will do if the frames still end evenly.
    fn keeps_pace(&mut self, design: &Design) -> bool {
        if self.budget < LEAST_FRAMES * self.frame_cost {
            return false;
        }
        let stalls = Stalls::none();
        let interval = design.interval() as i64;
        let mut engine = Engine::new(design, self.patterns, &stalls, false).without_peaks();
        let mut earlier = VecDeque::<Vec<i64>>::new();
        for _ in 0..self.frames + LONGEST_RHYTHM as u64 {
            self.budget -= self.frame_cost;
            if self.budget < -OVERDRAFT || engine.run_frame().is_none() {
                return false;
            }
            if design.deadline.is_some_and(|deadline| engine.done()[0] > deadline.cycles) {
                return false;
            }
            let Some(after) = engine.state() else { continue };
            if earlier
                .front()
                .is_some_and(|before| before.iter().zip(&after).all(|(before, after)| after - before <= interval))
            {
                return true;
            }
            if let Some(back) = earlier.iter().position(|before| common_shift(before, &after).is_some()) {
                return engine.done().windows(2).rev().take(back + 1).all(|ends| ends[1] - ends[0] == interval as u64);
            }
            earlier.push_front(after);
            earlier.truncate(LONGEST_RHYTHM);
        }
        false
    }
}
