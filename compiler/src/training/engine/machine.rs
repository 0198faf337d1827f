//! An engine as it is built, and the cycles that one way through its program takes.

use super::array::Array;
use super::external::{External, Move};
use super::instruction::Instruction;
use super::route::{Visit, route};
use crate::Range;
use crate::target::{Memory, Resources, Technology};
use crate::training::program::{Program, Slots, Source, WIDE};

#[derive(Clone, Debug, PartialEq)]
pub struct Engine {
    /// A Verilog identifier.
    pub name: String,
    /// The top module, if the user named it.
    pub top: Option<String>,
    pub technology: Technology,
    pub device: Option<String>,
    pub use_dsp: bool,
    pub array: Array,
    /// Samples that go through the array together.
    pub part: usize,
    pub program: Program,
    /// One for each word of the program that has an operation.
    pub instructions: Vec<Option<Instruction>>,
    /// One for each word that has a transfer. It may be empty.
    pub moves: Vec<Option<Move>>,
    /// For each word, whether it waits until no job runs. Empty in an engine that has no jobs.
    pub waits: Vec<bool>,
    pub external: Option<External>,
    /// Each tensor's address, and the memories that hold it there.
    pub placements: Vec<(usize, [bool; 4])>,
    /// The words of each memory.
    pub sizes: [usize; 4],
    /// Filled in by the hardware back end, as are the fields below.
    pub latencies: Latencies,
    pub memories: Vec<Memory>,
    pub resources: Resources,
    /// The share of those that the update lanes and their records take.
    pub updater: Option<Resources>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latencies {
    pub array: u32,
    pub update: u32,
    pub load: u32,
    pub store: u32,
    /// To find a slot of the replay buffer in external memory.
    pub pick: u32,
}

/// One way through the program, from waiting to waiting, with no stalls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Iteration {
    pub cycles: u64,
    /// The cycles of the first handshake on the input port, and of the last on the output port.
    pub first_taken: u64,
    pub last_given: u64,
    pub macs: u64,
}

impl Latencies {
    pub(super) fn of_move(self, external: External, stores: bool, beats: usize, slots: Option<Slots>) -> u64 {
        let once = external.cycles(beats) + u64::from(if stores { self.store } else { self.load });
        slots.map_or(once, |slots| slots.count() as u64 * (once + u64::from(self.pick)))
    }
}

impl Engine {
    pub fn top(&self) -> String {
        self.top.clone().unwrap_or_else(|| format!("{}_top", self.name))
    }

    pub fn port_lanes(&self) -> usize {
        self.array.port_lanes()
    }

    pub fn latency(&self, instruction: &Instruction) -> u64 {
        u64::from(if instruction.updates() { self.latencies.update } else { self.latencies.array })
    }

    /// Where each parameter starts among the records, and then their number.
    pub fn record_starts(&self) -> Vec<usize> {
        let padded =
            self.program.parameters.iter().map(|each| each.start.len().next_multiple_of(self.array.update_lanes));
        let ends = padded.scan(0, |end, records| {
            *end += records;
            Some(*end)
        });
        [0].into_iter().chain(ends).collect()
    }

    pub fn has_records_outside(&self) -> bool {
        self.external.is_some_and(|external| external.staged.is_some())
    }

    pub fn records_on_chip(&self) -> usize {
        self.external.and_then(|external| external.staged).or(self.record_starts().pop()).unwrap_or(0)
    }

    /// The names and codes of what a record holds: the rule's fields, and then the target if steps move that.
    pub fn stored_fields(&self) -> Vec<(&str, Range)> {
        let own = self.program.rule.fields.iter().map(|field| (field.name.as_str(), field.range));
        own.chain(self.program.moves_targets().then_some(("target", WIDE))).collect()
    }

    pub fn move_of(&self, word: usize) -> Option<Move> {
        *self.moves.get(word)?
    }

    pub fn is_job(&self, word: usize) -> bool {
        !self.waits.is_empty()
            && (self.move_of(word).is_some() || self.instructions[word].as_ref().is_some_and(Instruction::updates))
    }

    /// From the cycle in which a job's word is decoded to the first in which one that waits for it can be.
    pub fn job_cycles(&self, word: usize) -> u64 {
        match (self.move_of(word).zip(self.external), &self.instructions[word]) {
            (Some((moved, external)), _) => self.latencies.of_move(external, moved.stores, moved.beats, moved.slots),
            (None, update) => update.as_ref().map_or(0, |update| update.tiles() + u64::from(self.latencies.update)),
        }
    }

    /// A memory's words at power-up.
    pub fn image(&self, memory: usize) -> Vec<i64> {
        let mut words = vec![0; self.sizes[memory]];
        for (tensor, &(address, _)) in
            self.program.tensors.iter().zip(&self.placements).filter(|(_, placement)| placement.1[memory])
        {
            words[address..][..tensor.start.len()].copy_from_slice(&tensor.start);
        }
        words
    }

    /// One field of all records at power-up.
    pub fn record_image(&self, field: usize) -> Vec<i64> {
        let starts = self.record_starts();
        let mut words = vec![0; starts[starts.len() - 1]];
        for (parameter, start) in self.program.parameters.iter().zip(starts) {
            let codes = match parameter.target {
                _ if field == 0 => &parameter.start,
                Some(target) if field == self.program.rule.fields.len() => &self.program.tensors[target].start,
                _ => continue,
            };
            words[start..][..codes.len()].copy_from_slice(codes);
        }
        words
    }

    /// The words after the first, for a whole update once any random steps are over, or else for one inference.
    pub fn route(&self, learning: bool) -> impl Iterator<Item = Visit> {
        route(&self.program, learning, self.program.parts)
    }

    pub fn iteration(&self, learning: bool) -> Iteration {
        let mut iteration = Iteration { cycles: 1, ..Iteration::default() };
        let mut taken = None;
        let mut free = 0;
        for Visit { word, runs, .. } in self.route(learning) {
            iteration.cycles += 2;
            if !runs {
                continue;
            }
            if self.waits.get(word) == Some(&true) {
                iteration.cycles = iteration.cycles.max(free + 1);
            }
            if self.is_job(word) {
                free = iteration.cycles - 1 + self.job_cycles(word);
            } else if let Some((operation, instruction)) =
                self.program.words[word].operation.as_ref().zip(self.instructions[word].as_ref())
            {
                taken = taken.or((operation.b == Source::Stream).then_some(iteration.cycles));
                iteration.cycles += instruction.busy_cycles() + self.latency(instruction);
                iteration.macs += operation.macs();
                if instruction.sends() {
                    iteration.last_given = iteration.cycles + 1;
                    iteration.cycles += 3;
                }
            }
        }
        Iteration { cycles: (iteration.cycles + 2).max(free + 1), first_taken: taken.unwrap_or(0), ..iteration }
    }
}
