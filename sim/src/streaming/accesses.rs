//! Each kind of stage's access pattern.

use super::pattern::{Pattern, Recorder};
use super::walker::record_walk;
use hwgen_compiler::streaming::design::{Design, Feedback, Kernel, Move, Route, Stage, StageId, Use};
use rayon::prelude::*;

pub fn patterns(design: &Design) -> Vec<Pattern> {
    (0..design.stages.len()).into_par_iter().with_max_len(1).map(|id| pattern(design, id)).collect()
}

fn pattern(design: &Design, id: StageId) -> Pattern {
    let stage = &design.stages[id];
    let beats = stage.layout.beats() as u32;
    let beats_of = |input: usize| design.stages[stage.inputs[input].source].layout.beats() as u32;
    let mut recorder = Recorder::new(stage.inputs.len(), 0);
    match &stage.kernel {
        Kernel::Scan(scan) => return record_walk(&scan.walk),
        Kernel::Route(own) => route(&mut recorder, own),
        Kernel::Feedback(_) => feedback(&mut recorder, beats, beats_of(Feedback::START)),
        Kernel::Send | Kernel::Receive { .. } => {
            link(&mut recorder, beats_of(0), beats);
            recorder.step(design.rest(id) as u32);
        }
        _ => in_order(&mut recorder, stage),
    }
    recorder.finish()
}

fn in_order(recorder: &mut Recorder, stage: &Stage) {
    let inputs = 0..stage.inputs.len() as u16;
    let mut beat = 0;
    recorder.repeat(stage.layout.beats(), |recorder| {
        recorder.step(1);
        inputs.clone().for_each(|input| recorder.read(input, beat));
        recorder.give();
        beat += 1;
        inputs.clone().rev().for_each(|input| recorder.free(input, beat));
    });
    recorder.step((stage.steps() - stage.layout.beats() as u64) as u32);
}

/// Each step moves a transfer. Several of them may be one beat of the input, or of the output.
fn link(recorder: &mut Recorder, taken: u32, given: u32) {
    let steps = taken.max(given);
    for step in 1..=steps {
        let beat = (step - 1) / (steps / taken);
        recorder.step(1);
        recorder.read(0, beat);
        if step.is_multiple_of(steps / given) {
            recorder.give();
        }
        if step.is_multiple_of(steps / taken) {
            recorder.free(0, beat + 1);
        }
        if step.is_multiple_of(steps / taken.min(given)) {
            recorder.may_repeat();
        }
    }
}

fn feedback(recorder: &mut Recorder, beats: u32, start_beats: u32) {
    let [data, start] = [Feedback::DATA, Feedback::START].map(|input| input as u16);
    for beat in 0..beats {
        recorder.step(1);
        recorder.read(start, 0);
        recorder.read(data, beat);
        recorder.give();
        recorder.free(data, beat + 1);
        if beat == 0 {
            recorder.free(start, start_beats);
        }
        recorder.may_repeat();
    }
}

fn route(recorder: &mut Recorder, route: &Route) {
    let mut heads = vec![0; route.moves[0].inputs.len()];
    let mut record = |recorder: &mut Recorder, step: &Move| {
        recorder.step(1);
        for (input, _) in (0..).zip(&step.inputs).filter(|(_, used)| **used != Use::Idle) {
            recorder.read(input, heads[input as usize]);
        }
        if step.gives {
            recorder.give();
        }
        for (input, _) in (0..).zip(&step.inputs).filter(|(_, used)| **used == Use::ReadAndFree) {
            heads[input as usize] += 1;
            recorder.free(input, heads[input as usize]);
        }
    };
    recorder.repeat(route.periods, |recorder| route.period().for_each(|step| record(recorder, step)));
    route.ending().for_each(|step| record(recorder, step));
}
