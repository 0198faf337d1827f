//! Gives each buffer a depth at which the design keeps the pace of its slowest stage or loop.

mod cycles;
mod depth;
mod looped;
mod periodic;
mod trials;

pub use trials::TRIAL_BUDGET;

use crate::streaming::accesses::patterns;
use crate::streaming::pattern::Pattern;
use crate::streaming::timing::{self, Engine};
use hwgen_compiler::streaming::design::{Buffer, Deadline, Design};
use hwgen_compiler::streaming::plan::Effort;
use hwgen_compiler::target::Stalls;
use rayon::prelude::*;

/// A multiple of every short rhythm.
const MEASURED_FRAMES: usize = 60;

/// Starts from the depths that a steady schedule needs, then shrinks buffers for as long as trial runs keep the pace.
pub fn size_buffers(design: &mut Design, effort: Effort) {
    let steady = size_for_a_schedule(design);
    if effort == Effort::Full {
        shrink_buffers(design, &steady, TRIAL_BUDGET);
    }
}

/// What sizing for a steady schedule leaves for the trial runs. It holds while no latency changes.
pub struct Steady {
    patterns: Vec<Pattern>,
    trial_frames: u64,
}

pub fn size_for_a_schedule(design: &mut Design) -> Steady {
    design.loop_interval = None;
    let patterns = patterns(design);
    let stages = design.stages.par_iter_mut().zip(&patterns);
    stages.for_each(|(stage, pattern)| measure_frees(pattern, &mut stage.inputs));
    size_by_patterns(design, patterns)
}

impl Steady {
    /// Sizes the same design again, after its latencies have changed.
    pub fn resize(self, design: &mut Design) -> Self {
        let has_rests = design.has_feedback() && design.copies() > 1;
        if has_rests { size_for_a_schedule(design) } else { size_by_patterns(design, self.patterns) }
    }
}

fn size_by_patterns(design: &mut Design, mut patterns: Vec<Pattern>) -> Steady {
    design.loop_interval = None;
    let looped = design.has_feedback().then(|| looped::schedule(design, &patterns));
    design.loop_interval = looped.as_ref().map(|(interval, _)| interval.div_ceil(design.copies() as u64));
    if looped.is_some() && design.copies() > 1 {
        // The hub's rests follow from the interval.
        patterns = self::patterns(design);
    }
    let trial_frames = periodic::set_depths(design, &patterns, looped.as_ref().map(|(_, cycles)| &cycles[..]));
    time_first_frame(design, &patterns);
    Steady { patterns, trial_frames }
}

/// Trial runs may simulate `budget` events.
pub fn shrink_buffers(design: &mut Design, steady: &Steady, budget: i64) {
    let (patterns, trial_frames) = (&steady.patterns, steady.trial_frames);
    trials::shrink(design, patterns, trial_frames, budget);
    if design.copies() == 1 {
        design.loop_interval =
            design.loop_interval.map(|bound| measured_interval(design, trial_frames).unwrap_or(bound));
    }
    time_first_frame(design, patterns);
}

fn time_first_frame(design: &mut Design, patterns: &[Pattern]) {
    design.deadline = design.deadline.map(|deadline| {
        let stalls = Stalls::none();
        let mut engine = Engine::new(design, patterns, &stalls, false).without_peaks();
        Deadline { latency: engine.run_frame().map_or(u64::MAX, |()| engine.done()[0]), ..deadline }
    });
}

/// States that take turns in one loop let frames end unevenly, and sooner on average than a steady schedule can.
fn measured_interval(design: &Design, settling_frames: u64) -> Option<u64> {
    let settled = MEASURED_FRAMES + settling_frames as usize;
    let done = timing::run(design, settled + MEASURED_FRAMES + 1).ok()?.frame_done;
    let frames = MEASURED_FRAMES as u64;
    Some(((done[settled + MEASURED_FRAMES] - done[settled] + frames / 2) / frames).max(design.busiest()))
}

fn measure_frees(pattern: &Pattern, buffers: &mut [Buffer]) {
    buffers.iter_mut().for_each(|buffer| (buffer.most_freed, buffer.lead) = (1, pattern.first_kept));
    // For each input, by how many beats its frees are ahead of its reads.
    let mut ahead = vec![i64::from(pattern.first_kept); buffers.len()];
    pattern.events().filter(|event| event.reads | event.frees > 0).for_each(|event| {
        let (buffer, ahead) = (&mut buffers[usize::from(event.input)], &mut ahead[usize::from(event.input)]);
        *ahead += i64::from(event.frees) - i64::from(event.reads);
        buffer.most_freed = buffer.most_freed.max(event.frees);
        buffer.lead = buffer.lead.max((*ahead).max(0) as u32);
    });
}
