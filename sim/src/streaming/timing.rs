//! When everything happens. Meets the timing contract in `hwgen_compiler::streaming::design`.
//!
//! A step's cycle is the latest of a few earlier events, so stages need no common clock: each runs ahead until it needs
//! an event that another has not reached yet.
//!
//! Where frames are dealt to copies of the pipeline, only one copy has work in each frame. The others wait in a queue.

use super::accesses::patterns;
use super::pattern::{Event, Pattern};
use super::ring::{CREDIT_DELAY, Ring, Shape};
use super::runner::{Places, Runner};
use hwgen_compiler::streaming::design::Design;
use hwgen_compiler::target::Stalls;
use hwgen_compiler::{Error, Result};
use itertools::izip;
use std::collections::VecDeque;

const SPANNED_FRAMES: usize = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    /// For each frame, from the first input beat of the first frame to its own last output beat.
    pub frame_done: Vec<u64>,
    pub stages: Vec<Activity>,
    /// The cycle after reset of every handshake of each port, inputs first. Only if asked for.
    pub handshakes: Vec<Vec<u64>>,
    /// For each of the first frames, the cycles of each stage's first step and of its last beat, counted like `frame_done`.
    pub spans: Vec<Vec<[u64; 2]>>,
}

/// For each stage, the cycle after reset of everything that it does.
pub(crate) type Steps = Vec<Vec<(u64, Event)>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    pub busy: u64,
    /// Waiting for input.
    pub starved: u64,
    /// Having its input, and waiting for a credit.
    pub blocked: u64,
    /// The most beats that each input buffer held.
    pub peaks: Vec<u64>,
}

/// Runs so many frames with input always offered and output always taken.
pub fn run(design: &Design, frames: usize) -> Result<Timing> {
    let patterns = patterns(design);
    let stalls = Stalls::none();
    let mut engine = Engine::new(design, &patterns, &stalls, false);
    let mut before = None;
    while engine.done.len() < frames {
        let activity = engine.activity();
        engine.run_frame().ok_or_else(deadlock)?;
        let state = engine.state();
        if let Some(period) =
            before.as_deref().zip(state.as_deref()).and_then(|(before, after)| common_shift(before, after))
        {
            return Ok(engine.repeated(&activity, period as u64, frames));
        }
        before = state;
    }
    Ok(engine.finish())
}

/// Runs every frame in full, and records every handshake.
pub fn trace(design: &Design, frames: usize, stalls: &Stalls) -> Result<Timing> {
    in_full(design, frames, stalls, true)
}

/// The same without the handshakes, whose list grows with the frames.
pub fn stalled(design: &Design, frames: usize, stalls: &Stalls) -> Result<Timing> {
    in_full(design, frames, stalls, false)
}

pub(crate) fn steps(design: &Design, frames: usize, stalls: &Stalls) -> Result<(Timing, Steps)> {
    let patterns = patterns(design);
    let mut engine = Engine { steps: vec![Vec::new(); patterns.len()], ..Engine::new(design, &patterns, stalls, true) };
    (0..frames).try_for_each(|_| engine.run_frame()).ok_or_else(deadlock)?;
    let steps = std::mem::take(&mut engine.steps);
    Ok((engine.finish(), steps))
}

fn in_full(design: &Design, frames: usize, stalls: &Stalls, recording: bool) -> Result<Timing> {
    let patterns = patterns(design);
    let mut engine = Engine::new(design, &patterns, stalls, recording);
    (0..frames).try_for_each(|_| engine.run_frame()).ok_or_else(deadlock)?;
    Ok(engine.finish())
}

fn deadlock() -> Error {
    Error::damaged(
        "the design deadlocks: a buffer is too shallow",
        "build it again; if design.json was not edited, please report this",
    )
}

/// If one state is the other delayed, every later frame repeats the last one.
pub(crate) fn common_shift(before: &[i64], after: &[i64]) -> Option<i64> {
    let shift = after[0] - before[0];
    before.iter().zip(after).all(|(before, after)| after - before == shift).then_some(shift)
}

/// A stage that is a port.
#[derive(Clone, Copy)]
struct Port {
    /// Inputs first.
    number: usize,
    /// For an input, the cycle after its last handshake.
    offer_from: u64,
}

/// The stages and rings of a copy whose turn it is not, each with its place in the engine.
#[derive(Clone)]
struct Waiting<'a> {
    runners: Vec<(usize, Runner<'a>)>,
    rings: Vec<(usize, Ring)>,
}

pub(crate) struct Engine<'a> {
    design: &'a Design,
    stalls: &'a Stalls,
    places: Vec<Places>,
    /// For each stage.
    ports: Vec<Option<Port>>,
    rings: Vec<Ring>,
    runners: Vec<Runner<'a>>,
    waiting: VecDeque<Waiting<'a>>,
    recording: bool,
    handshakes: Vec<Vec<u64>>,
    first_input: i64,
    last_output: i64,
    done: Vec<u64>,
    spans: Vec<Vec<[u64; 2]>>,
    /// Empty unless they are wanted.
    steps: Steps,
}

impl<'a> Engine<'a> {
    pub fn new(design: &'a Design, patterns: &'a [Pattern], stalls: &'a Stalls, recording: bool) -> Self {
        let ports: Vec<_> =
            design.input_ports().into_iter().chain(design.output_ports()).map(|port| port.stage).collect();
        let mut rings = Vec::<Ring>::new();
        let (mut places, mut runners) = (Vec::new(), Vec::new());
        for (id, (stage, pattern)) in design.stages.iter().zip(patterns).enumerate() {
            let inputs = rings.len()..rings.len() + stage.inputs.len();
            rings.extend(stage.inputs.iter().enumerate().map(|(input, buffer)| {
                Ring::new(Shape {
                    writer: buffer.source,
                    reader: id,
                    depth: buffer.depth,
                    lead: buffer.lead,
                    frame_beats: design.stages[buffer.source].layout.beats(),
                    credit_delay: if stage.receives() { 0 } else { CREDIT_DELAY },
                    given: stage.initial_beats(input),
                    released: pattern.first_kept,
                })
            }));
            places.push(Places { inputs, outputs: Vec::new() });
            runners.push(Runner::new(pattern, stage.latency, design.startup.into()));
        }
        rings.iter().enumerate().for_each(|(at, ring)| places[ring.writer].outputs.push(at));
        // A ring goes with its writer: the hub's send keeps its one handshake, whichever copy it serves.
        let is_copied = |id: usize| design.copies_of(id) > 1;
        let copy = || Waiting {
            runners: (0..runners.len()).filter(|&id| is_copied(id)).map(|id| (id, runners[id].clone())).collect(),
            rings: rings.iter().cloned().enumerate().filter(|(_, ring)| is_copied(ring.writer)).collect(),
        };
        let waiting = (1..design.copies()).map(|_| copy()).collect();
        let port = |id: usize| ports.iter().position(|&port| port == id).map(|number| Port { number, offer_from: 0 });
        let handshakes = vec![Vec::new(); ports.len()];
        Self {
            design,
            stalls,
            places,
            ports: (0..patterns.len()).map(port).collect(),
            rings,
            runners,
            waiting,
            recording,
            handshakes,
            first_input: i64::MAX,
            last_output: 0,
            done: Vec::new(),
            spans: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// For runs that only ask when frames end.
    pub fn without_peaks(mut self) -> Self {
        let waiting = self.waiting.iter_mut().flat_map(|copy| &mut copy.rings).map(|(_, ring)| ring);
        self.rings.iter_mut().chain(waiting).for_each(Ring::count_as_full);
        self
    }

    /// Takes every stage through one more frame: nothing in a frame waits for a later one. `None` is a deadlock.
    pub fn run_frame(&mut self) -> Option<()> {
        hwgen_compiler::interrupt::check();
        self.runners.iter_mut().for_each(Runner::start_frame);
        let in_line = |Places { inputs, outputs }: &Places| match outputs[..] {
            [output] if inputs.len() == 1 && self.steps.is_empty() => Some([inputs.start, output]),
            _ => None,
        };
        let in_line: Vec<_> = self.places.iter().map(in_line).collect();
        let mut queue: VecDeque<_> = (0..self.runners.len()).collect();
        let mut next = queue.pop_front();
        while let Some(id) = next {
            let runner = &mut self.runners[id];
            let pair = in_line[id].filter(|_| runner.began.is_some());
            if let Some(Ok([input, output])) = pair.map(|pair| self.rings.get_disjoint_mut(pair)) {
                runner.run_in_line(input, output);
                input.wake_writer().into_iter().for_each(|writer| queue.push_back(writer));
                next = output.wake_reader().or_else(|| queue.pop_front());
                continue;
            }
            self.advance(id);
            let Places { inputs, outputs } = &self.places[id];
            queue.extend(outputs.iter().filter_map(|&output| self.rings[output].wake_reader()));
            queue.extend(self.rings[inputs.clone()].iter_mut().filter_map(Ring::wake_writer));
            next = queue.pop_front();
        }
        let finished = self.runners.iter().all(Runner::is_done);
        if self.done.len() < SPANNED_FRAMES {
            let spans = self.runners.iter().zip(&self.design.stages).map(|(runner, stage)| {
                [runner.began.unwrap_or(0), runner.now + i64::from(stage.latency.max(1))]
                    .map(|cycle| (cycle - self.first_input).max(0) as u64)
            });
            self.spans.push(spans.collect());
        }
        self.next_turn();
        finished.then(|| self.done.push((self.last_output - self.first_input) as u64))
    }

    fn next_turn(&mut self) {
        self.rings.iter_mut().for_each(Ring::next_frame);
        if let Some(mut copy) = self.waiting.pop_front() {
            copy.runners.iter_mut().for_each(|(id, runner)| std::mem::swap(runner, &mut self.runners[*id]));
            copy.rings.iter_mut().for_each(|(at, ring)| std::mem::swap(ring, &mut self.rings[*at]));
            self.waiting.push_back(copy);
        }
    }

    /// Runs any stage as far as it can go.
    fn advance(&mut self, id: usize) -> Option<()> {
        let (runner, places) = (&mut self.runners[id], &self.places[id]);
        let mut wiring = (places, &mut self.rings[..]);
        let is_input = places.inputs.is_empty();
        loop {
            let offering = self.ports[id].filter(|_| is_input);
            let offered = offering.map_or(i64::MIN, |port| self.stalls.next_free(port.number, port.offer_from) as i64);
            let event = runner.step(&mut wiring, offered)?;
            let now = runner.now;
            runner.began.get_or_insert(now);
            if let Some(steps) = self.steps.get_mut(id) {
                steps.push((now as u64, *event));
            }
            let Some(port) = &mut self.ports[id] else { continue };
            let handshake = if is_input { now } else { self.stalls.next_free(port.number, now as u64 + 1) as i64 };
            if is_input {
                port.offer_from = now as u64 + 1;
                self.first_input = self.first_input.min(now);
            } else {
                runner.blocked += (handshake - 1 - now) as u64;
                runner.now = handshake - 1;
                self.last_output = self.last_output.max(handshake);
            }
            if self.recording {
                self.handshakes[port.number].push(handshake as u64);
            }
        }
    }

    /// When each frame so far ended.
    pub fn done(&self) -> &[u64] {
        &self.done
    }

    /// All the cycles that later frames depend on. `None` until every buffer has been round once.
    pub fn state(&self) -> Option<Vec<i64>> {
        let runners = self.waiting.iter().flat_map(|copy| &copy.runners).map(|(_, runner)| runner);
        let rings = self.waiting.iter().flat_map(|copy| &copy.rings).map(|(_, ring)| ring);
        let mut state: Vec<i64> = self.runners.iter().chain(runners).map(|runner| runner.now).collect();
        for ring in self.rings.iter().chain(rings) {
            state.extend(ring.state()?);
        }
        Some(state)
    }

    /// A stage's copies count together.
    fn activity(&self) -> Vec<Activity> {
        let mut peaks: Vec<u64> = self.rings.iter().map(|ring| ring.peak).collect();
        let rings = self.waiting.iter().flat_map(|copy| &copy.rings);
        rings.for_each(|(at, ring)| peaks[*at] = peaks[*at].max(ring.peak));
        let stages = izip!(&self.design.stages, &self.runners, &self.places).map(|(stage, runner, places)| Activity {
            busy: stage.steps() * self.done.len() as u64,
            starved: runner.starved,
            blocked: runner.blocked,
            peaks: peaks[places.inputs.clone()].to_vec(),
        });
        let mut stages: Vec<Activity> = stages.collect();
        for (id, runner) in self.waiting.iter().flat_map(|copy| &copy.runners) {
            stages[*id].starved += runner.starved;
            stages[*id].blocked += runner.blocked;
        }
        stages
    }

    fn finish(self) -> Timing {
        Timing { stages: self.activity(), frame_done: self.done, handshakes: self.handshakes, spans: self.spans }
    }

    /// Repeats the last frame up to `frames`, given the activity before it.
    fn repeated(self, before: &[Activity], period: u64, frames: usize) -> Timing {
        let mut timing = self.finish();
        let last = timing.frame_done[timing.frame_done.len() - 1];
        let remaining = (frames - timing.frame_done.len()) as u64;
        timing.frame_done.extend((1..=remaining).map(|frame| last + frame * period));
        for (stage, before) in timing.stages.iter_mut().zip(before) {
            let counts = izip!(
                [&mut stage.busy, &mut stage.starved, &mut stage.blocked],
                [before.busy, before.starved, before.blocked]
            );
            counts.for_each(|(count, before)| *count += (*count - before) * remaining);
        }
        timing
    }
}
