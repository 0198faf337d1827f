//! Moves elements between lanes: width changes, Concat, and slices or padding of channels.

use super::Layout;
use itertools::Itertools;
use std::collections::HashMap;

/// Runs its program `periods` times in each frame. Inputs are read in order, and an output beat is built up in registers.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub moves: Vec<Move>,
    /// Indices into `moves`, each with the number of steps for which it is repeated.
    pub program: Vec<(u32, u32)>,
    pub periods: usize,
    /// Runs once, after the last period.
    pub tail: Vec<(u32, u32)>,
    pub fill: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Move {
    pub inputs: Vec<Use>,
    pub loads: Vec<Load>,
    pub gives: bool,
}

/// What a step does with the oldest beat of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Idle,
    Read,
    ReadAndFree,
}

/// Sets an output lane from an input and lane, or to the fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    pub lane: usize,
    pub from: Option<(usize, usize)>,
}

impl Route {
    /// `source` gives the input and element behind each output element of the first period.
    /// Returns `None` if that would go back to an earlier beat of an input.
    pub fn new(
        inputs: &[Layout],
        output: Layout,
        periods: usize,
        fill: i64,
        source: impl Fn(usize) -> Option<(usize, usize)>,
    ) -> Option<Self> {
        let wanted = |beat: usize, lane: usize| {
            let (input, element) = source(output.element(beat, lane)?)?;
            Some((input, inputs[input].place(element)))
        };
        let beats = output.beats() / periods;
        let ends = inputs.iter().map(|input| input.beats() / periods).collect_vec();
        // The last output beat that reads each input beat.
        let mut last_reader = ends.iter().map(|&end| vec![None; end]).collect_vec();
        for (beat, lane) in (0..beats).cartesian_product(0..output.lanes) {
            if let Some((input, (from, _))) = wanted(beat, lane) {
                last_reader[input][from] = Some(beat);
            }
        }
        let mut route = Recorder::default();
        let mut heads = vec![0; inputs.len()];
        for beat in 0..beats {
            let mut queues = vec![Vec::new(); inputs.len()];
            let mut fills = Vec::new();
            for lane in 0..output.lanes {
                match wanted(beat, lane) {
                    Some((input, (from, from_lane))) => {
                        queues[input].push((from, Load { lane, from: Some((input, from_lane)) }))
                    }
                    None => fills.push(Load { lane, from: None }),
                }
            }
            queues.iter_mut().for_each(|queue| queue.sort_by_key(|(from, _)| std::cmp::Reverse(*from)));
            loop {
                let mut step = Move { inputs: vec![Use::Idle; inputs.len()], loads: Vec::new(), gives: false };
                for (input, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| !queue.is_empty()) {
                    step.loads.extend(
                        std::iter::from_fn(|| queue.pop_if(|(from, _)| *from == heads[input])).map(|(_, load)| load),
                    );
                    let done = last_reader[input][heads[input]].is_none_or(|last| last <= beat);
                    if !done && !queue.is_empty() {
                        return None;
                    }
                    step.inputs[input] = if done { Use::ReadAndFree } else { Use::Read };
                    heads[input] += usize::from(done);
                }
                step.gives = queues.iter().all(Vec::is_empty);
                if step.gives {
                    step.loads.append(&mut fills);
                    route.push(step);
                    break;
                }
                route.push(step);
            }
        }
        for extra in 0..heads.iter().zip(&ends).map(|(head, end)| end - head).max().unwrap_or(0) {
            let inputs = heads
                .iter()
                .zip(&ends)
                .map(|(head, &end)| if head + extra < end { Use::ReadAndFree } else { Use::Idle });
            route.push(Move { inputs: inputs.collect(), loads: Vec::new(), gives: false });
        }
        let moves = route.known.into_iter().sorted_by_key(|(_, index)| *index).map(|(step, _)| step).collect();
        Some(Self { moves, program: route.program, periods, tail: Vec::new(), fill })
    }

    /// With the other's program as its tail.
    pub fn followed_by(mut self, other: Self) -> Self {
        self.tail = other.program.iter().map(|&(index, repeats)| (index + self.moves.len() as u32, repeats)).collect();
        self.moves.extend(other.moves);
        self
    }

    pub fn steps(&self) -> u64 {
        let steps = |lines: &[(u32, u32)]| lines.iter().map(|&(_, repeats)| u64::from(repeats)).sum::<u64>();
        steps(&self.program).saturating_mul(self.periods as u64).saturating_add(steps(&self.tail))
    }

    /// The moves of one period.
    pub fn period(&self) -> impl Iterator<Item = &Move> {
        self.spelt(&self.program)
    }

    /// The moves after the last period.
    pub fn ending(&self) -> impl Iterator<Item = &Move> {
        self.spelt(&self.tail)
    }

    /// How many of a frame's moves are of a kind.
    pub fn count(&self, is_counted: impl Fn(&Move) -> bool) -> usize {
        let count = |lines| self.spelt(lines).filter(|step| is_counted(step)).count();
        count(&self.program) * self.periods + count(&self.tail)
    }

    fn spelt<'a>(&'a self, lines: &'a [(u32, u32)]) -> impl Iterator<Item = &'a Move> {
        lines.iter().flat_map(|&(index, repeats)| std::iter::repeat_n(&self.moves[index as usize], repeats as usize))
    }
}

#[derive(Default)]
struct Recorder {
    known: HashMap<Move, u32>,
    program: Vec<(u32, u32)>,
}

impl Recorder {
    fn push(&mut self, mut step: Move) {
        // A period that opens with padding must still wait for its input to begin.
        if self.program.is_empty() && step.inputs.iter().all(|&used| used == Use::Idle) {
            step.inputs[0] = Use::Read;
        }
        let next = self.known.len() as u32;
        let index = *self.known.entry(step).or_insert(next);
        match self.program.last_mut() {
            Some((last, repeats)) if *last == index => *repeats += 1,
            _ => self.program.push((index, 1)),
        }
    }
}
