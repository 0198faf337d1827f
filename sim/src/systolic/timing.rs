//! The cycle of every command and instruction. Cycle 0 is the first in which the engine is busy.
//!
//! The memory takes any address at once. It answers after its latency, and all its beats share its bandwidth.

use super::{activity, damaged, unpack::unpack};
use crate::port::Port;
use crate::waves::Wave;
use hwgen_compiler::Result;
use hwgen_compiler::systolic::Design;
use hwgen_compiler::systolic::isa::{Command, Instruction, Packing, Transfer, decode};
use hwgen_compiler::target::bus::Handshake;
use hwgen_compiler::target::energy::Activity;
use std::ops::Range;

/// From the cycle in which a command may go, to its address on the port, and to a store's first beat.
const TO_ADDRESS: u64 = 2;
const TO_WRITE: u64 = 5;
/// From an instruction's last beat until the sequencer sees it, and what that adds to its words and passes.
const TO_QUEUE: u64 = 5;
const SEQUENCING: u64 = 4;

pub(super) enum Event {
    /// With what it unpacks, for weights and tables.
    Move(Command, Vec<u8>),
    Run(Box<Instruction>),
}

/// Of one layer, in one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// From the end of the instruction before each of its own. Those of all layers add up to the run's.
    pub cycles: u64,
    pub compute_cycles: u64,
    pub memory_cycles: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

#[derive(Default)]
pub struct Trace {
    /// In the order in which they start.
    pub(super) events: Vec<Event>,
    pub cycles: u64,
    pub layers: Vec<Usage>,
    pub activity: Activity,
    /// The cycles in which each command moves data, and in which each instruction runs.
    pub commands: Vec<Range<u64>>,
    pub instructions: Vec<Range<u64>>,
}

impl Trace {
    pub fn new(design: &Design) -> Result<Self> {
        Self::follow(design, &mut Port::new(design.bus, design.engine.word_bytes(), false), [0; 4], &[])
    }

    /// Every handshake of a run on the AXI4 port, where the regions start at these words. `rows` has the address of
    /// each row that the run looks up, which changes no cycle.
    pub fn handshakes(design: &Design, bases: [usize; 4], rows: &[i64]) -> Result<Vec<Handshake>> {
        let mut port = Port::new(design.bus, design.engine.word_bytes(), true);
        Self::follow(design, &mut port, bases, rows)?;
        Ok(port.handshakes())
    }

    fn follow(design: &Design, port: &mut Port, bases: [usize; 4], rows: &[i64]) -> Result<Self> {
        let engine = &design.engine;
        let word = design.engine.word_bytes();
        let words = |first: usize, count: usize| {
            design.image.get(first * word..(first + count) * word).ok_or_else(|| damaged("it reads past its image"))
        };
        let memories = activity::Memories::of(engine);
        let mut trace = Self::default();
        trace.layers.resize(design.layers.len(), Usage::default());
        // For each count of instructions, the first cycle in which so many have ended.
        let mut ended = vec![0];
        let mut timed = Vec::new();
        let mut now = 0;
        let (mut rows, mut rewritten) = (rows.iter().copied(), 0);
        for (index, &layer) in design.command_layers.iter().enumerate() {
            let own_words = engine.command_words();
            let command: Command = decode(words(index * own_words, own_words)?, engine.version);
            let (transfer, packing) = Transfer::of(command.transfer)
                .zip(Packing::of(command.packing))
                .ok_or_else(|| damaged("a command is unknown"))?;
            let fetched = port.stream(now + 1 + port.latency, word as u64, vec![true; own_words]) + 1;
            port.addressed(now + 1, bases[0] + index * own_words, word, false);
            let go = fetched.max(*ended.get(command.wait as usize).ok_or_else(|| damaged("a command waits for ever"))?);
            let beats = command.last_beat as usize + 1;
            let first = go + TO_ADDRESS + port.latency;
            let beat_bytes = word as u64;
            let plain = std::iter::repeat_n(true, beats);
            let mut unpacked = Vec::new();
            let last = match transfer {
                Transfer::End => go,
                Transfer::Load => port.stream(first, beat_bytes, plain),
                Transfer::Store => port.stream(go + TO_WRITE, beat_bytes, plain) + port.latency + 1,
                Transfer::Weights | Transfer::Table => {
                    let result =
                        unpack(packing, words(command.address as usize, beats)?, command.last_word as usize + 1, word);
                    let takes;
                    (unpacked, takes) = result.ok_or_else(|| damaged("packed weights have the wrong length"))?;
                    port.stream(first, beat_bytes, takes)
                }
                Transfer::Issue => {
                    let mut last = first - 1;
                    let length = engine.instruction_words();
                    for bytes in words(command.address as usize, beats)?.chunks_exact(length * word) {
                        let instruction: Instruction = decode(bytes, engine.version);
                        let before = ended[ended.len() - 1];
                        let owner =
                            design.instruction_layers.get(ended.len() - 1).ok_or_else(|| damaged("it is too long"))?;
                        last = port.stream(last + 1, beat_bytes, vec![true; length]);
                        let start = (last + TO_QUEUE).max(before);
                        let steps = instruction.steps();
                        let passes =
                            instruction.last_block as u64 * engine.overlapped_cycles(steps) + engine.pass_cycles(steps);
                        let end = start + length as u64 + SEQUENCING + passes;
                        trace.layers[*owner].cycles += end - before;
                        trace.layers[*owner].compute_cycles += end - start;
                        trace.activity = trace.activity + activity::of_instruction(&instruction, engine, &memories);
                        ended.push(end);
                        trace.instructions.push(start..end);
                        timed.push((start, Event::Run(Box::new(instruction))));
                    }
                    last
                }
            };
            let row = (index * own_words < rewritten).then(|| rows.next()).flatten();
            if command.rewrites_commands() {
                rewritten = command.external_words().end;
            }
            let first_word = bases[command.region as usize] + row.unwrap_or(command.address) as usize;
            port.addressed(go + TO_ADDRESS, first_word, word, transfer == Transfer::Store);
            let moved = if transfer == Transfer::End { 0 } else { beats as u64 * beat_bytes };
            let usage = &mut trace.layers[layer];
            usage.memory_cycles += (fetched - now) + (last + 1 - go);
            usage.bytes_read += (own_words * word) as u64 + if transfer == Transfer::Store { 0 } else { moved };
            usage.bytes_written += if transfer == Transfer::Store { moved } else { 0 };
            trace.activity =
                trace.activity + activity::of_command(transfer, moved.max(unpacked.len() as u64), &memories);
            timed.push((go, Event::Move(command, unpacked)));
            now = last + 1;
            trace.commands.push(go..now);
            if transfer == Transfer::End {
                trace.layers[layer].cycles += now - ended[ended.len() - 1];
                timed.sort_by_key(|(start, _)| *start);
                trace.activity = trace.activity + Activity::dram(8 * trace.bytes_moved());
                return Ok(Self { events: timed.into_iter().map(|(_, event)| event).collect(), cycles: now, ..trace });
            }
        }
        Err(damaged("it has no end"))
    }

    /// Of one run: which command and which instruction is under way, and the layer that each serves.
    pub fn waves(&self, design: &Design) -> Vec<Wave> {
        let units = [
            ("mover", "command", &self.commands, &design.command_layers),
            ("sequencer", "instruction", &self.instructions, &design.instruction_layers),
        ];
        let units = units.into_iter().flat_map(|(scope, name, cycles, layers)| {
            let each = || cycles.iter().cloned();
            [Wave::number(name, each().zip(0..)), Wave::number("layer", each().zip(layers.iter().copied()))]
                .map(|wave| wave.within(scope))
        });
        [Wave::flag("busy", std::iter::once(0..self.cycles))].into_iter().chain(units).collect()
    }

    pub fn bytes_moved(&self) -> u64 {
        self.layers.iter().map(|usage| usage.bytes_read + usage.bytes_written).sum()
    }

    /// The frames of a batch end together, and the next run starts at once.
    pub fn frame_done(&self, batch: usize, frames: usize) -> Vec<u64> {
        (0..frames).map(|frame| (frame / batch + 1) as u64 * self.cycles).collect()
    }
}
