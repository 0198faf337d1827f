//! A run: the commands that move data between the memories, and the instructions in their places among them.

use super::chip::Chip;
use super::timing::{Event, Trace};
use super::{damaged, passes, scalar};
use hwgen_compiler::Result;
use hwgen_compiler::systolic::Design;
use hwgen_compiler::systolic::engine::{SCALAR_DEPTH, TABLE_ENTRIES};
use hwgen_compiler::systolic::isa::{Command, Mode, Region, Transfer, decode};
use std::collections::VecDeque;

/// What memories hold before they are written. It is not zero, so that a result that depends on it shows.
const UNKNOWN: u8 = 0xa5;

pub struct Machine<'a> {
    design: &'a Design,
    trace: &'a Trace,
}

fn write_around(memory: &mut [u8], start: usize, bytes: &[u8]) {
    let mask = memory.len() - 1;
    bytes.iter().enumerate().for_each(|(index, &byte)| memory[(start + index) & mask] = byte);
}

impl<'a> Machine<'a> {
    pub fn new(design: &'a Design, trace: &'a Trace) -> Self {
        Self { design, trace }
    }

    /// One run: from the input region's bytes to the output region's.
    pub fn run(&self, input: &[u8]) -> Result<Vec<u8>> {
        self.replay(input).map(|(output, _)| output)
    }

    /// The address of each row of a table that a run loads, in words from the program's base.
    pub fn rows_looked_up(&self, input: &[u8]) -> Result<Vec<i64>> {
        if self.design.rewritten_words() == 0 { Ok(Vec::new()) } else { self.replay(input).map(|(_, rows)| rows) }
    }

    fn replay(&self, input: &[u8]) -> Result<(Vec<u8>, Vec<i64>)> {
        let engine = &self.design.engine;
        let [.., output_bytes, work_bytes] = self.design.region_bytes();
        let word = engine.word_bytes();
        let mut chip = Chip {
            engine,
            scratchpad: vec![UNKNOWN; engine.scratchpad_bytes().next_power_of_two()],
            weights: vec![UNKNOWN; engine.weight_tiles * engine.tile_bytes()],
            tables: vec![UNKNOWN; engine.table_slots() * TABLE_ENTRIES * word],
            elements: vec![[UNKNOWN.into(); 2]; SCALAR_DEPTH],
        };
        let mut output = vec![UNKNOWN; output_bytes];
        let mut work = vec![UNKNOWN; work_bytes];
        let outside = || damaged("a command leaves its region");
        // The commands that the run has written over the next ones.
        let mut rewritten = VecDeque::<Command>::new();
        let mut rows = Vec::new();
        for event in &self.trace.events {
            let (command @ Command { address, last_beat, place, .. }, unpacked) = match event {
                Event::Move(command, unpacked) => (command, unpacked),
                Event::Run(instruction) => {
                    match Mode::of(instruction.mode).ok_or_else(|| damaged("an instruction is unknown"))? {
                        Mode::Scalar => {
                            scalar::run(&mut chip, instruction).ok_or_else(|| damaged("an operation is unknown"))?
                        }
                        mode => passes::run(&mut chip, instruction, mode),
                    }
                    continue;
                }
            };
            let address = match rewritten.pop_front() {
                Some(own) if (Command { address: *address, ..own }) != *command => {
                    return Err(damaged("it changes more of a command than its address"));
                }
                Some(own) => {
                    rows.push(own.address);
                    own.address
                }
                None => *address,
            };
            let [external, own] =
                [address, *place].map(|first| first as usize * word..(first + last_beat + 1) as usize * word);
            let region = Region::of(command.region).ok_or_else(outside)?;
            match Transfer::of(command.transfer) {
                Some(Transfer::Load) => {
                    let from = [&self.design.image, input, &output, &work][region as usize]
                        .get(external)
                        .ok_or_else(outside)?;
                    chip.scratchpad.get_mut(own).ok_or_else(outside)?.copy_from_slice(from);
                }
                Some(Transfer::Store) if command.rewrites_commands() => {
                    let commands = chip.scratchpad.get(own).ok_or_else(outside)?.chunks_exact(engine.command_bytes());
                    rewritten.extend(commands.map(|bytes| decode::<Command>(bytes, engine.version)));
                }
                Some(Transfer::Store) => {
                    let to = match region {
                        Region::Output => output.get_mut(external),
                        Region::Work => work.get_mut(external),
                        _ => None,
                    };
                    to.ok_or_else(outside)?.copy_from_slice(chip.scratchpad.get(own).ok_or_else(outside)?);
                }
                Some(Transfer::Weights) => write_around(&mut chip.weights, own.start, unpacked),
                Some(Transfer::Table) => write_around(&mut chip.tables, own.start, unpacked),
                _ => {}
            }
        }
        Ok((output, rows))
    }
}
