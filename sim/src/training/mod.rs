//! The training engine's instructions on its own memories, and the cycle of every handshake. Shares no arithmetic
//! with the reference.

mod block;
mod clock;
mod execute;
mod jobs;
mod products;

pub use clock::{waves, words};

use crate::formula::Evaluator;
use clock::Clock;
use hwgen_compiler::Result;
use hwgen_compiler::optimizer::SHARED_INPUTS;
use hwgen_compiler::target::Stalls;
use hwgen_compiler::training::engine::{Area, Chip, Engine, Exchange, WIDE_MEMORY, Window};
use hwgen_compiler::training::program::{Register, Registers};
use std::collections::HashMap;

pub struct Board<'a> {
    engine: &'a Engine,
    stalls: Stalls,
    registers: Registers,
    memories: [Vec<i32>; 4],
    /// By field.
    records: Vec<Vec<i64>>,
    /// External memory: the records, and by their first beats the tensors that were stored.
    outside: Vec<i64>,
    saved: HashMap<usize, Vec<i32>>,
    replay: Vec<i32>,
    saturations: Vec<i64>,
    rule: Evaluator<'a>,
    curves: Evaluator<'a>,
    input: std::vec::IntoIter<i64>,
    output: Vec<i64>,
    panels: products::Panels,
    /// By word, once it has run.
    blocks: Vec<Option<block::Blocks>>,
    results: Vec<i64>,
}

impl<'a> Board<'a> {
    /// As it is after reset, once it waits.
    pub fn new(engine: &'a Engine, stalls: Stalls) -> Self {
        let program = &engine.program;
        let records = |field: usize| {
            if engine.has_records_outside() { vec![0; engine.records_on_chip()] } else { engine.record_image(field) }
        };
        let mut board = Self {
            engine,
            stalls,
            registers: Registers::at_reset(program),
            memories: std::array::from_fn(|memory| engine.image(memory).into_iter().map(|code| code as i32).collect()),
            records: (0..engine.stored_fields().len()).map(records).collect(),
            outside: engine.external_image(),
            saved: HashMap::new(),
            replay: vec![0; program.replay.words()],
            saturations: vec![0; program.sites.len()],
            rule: Evaluator::new(&program.rule.formula, SHARED_INPUTS),
            curves: Evaluator::new(&program.curves, 1),
            input: Vec::new().into_iter(),
            output: Vec::new(),
            panels: products::Panels::default(),
            blocks: engine.instructions.iter().map(|_| None).collect(),
            results: Vec::new(),
        };
        board.run(&[]);
        board
    }

    fn run(&mut self, frames: &[Vec<i64>]) -> Exchange {
        let engine = self.engine;
        let stalls = self.stalls.clone();
        let mut clock = Clock::new(&stalls);
        let mut counter = 0;
        self.input = frames.concat().into_iter();
        while counter > 0 || self.input.len() > 0 || self.registers[Register::Publish] != 0 {
            hwgen_compiler::interrupt::check();
            let runs = self.registers.lets_run(&engine.program.words[counter]);
            match (&engine.instructions[counter], engine.external.zip(engine.move_of(counter))) {
                (Some(instruction), _) if runs && instruction.updates() => self.update(instruction),
                (Some(instruction), _) if runs => self.execute(counter, instruction),
                (_, Some((external, moved))) if runs => self.carry(external, moved),
                _ => {}
            }
            clock.word(engine, counter, runs);
            counter = self.registers.finish_word(&engine.program, counter);
        }
        Exchange { codes: std::mem::take(&mut self.output), timing: Some(clock.finish()) }
    }

    /// Visits each word of an area, or so many of the replay buffer, and stores what `visit` returns.
    fn reach(&mut self, area: Area, replay_words: usize, mut visit: impl FnMut(i64) -> i64) {
        let Window { space, first, words, outside, .. } = self.engine.window(area);
        let words = if area == Area::Replay { replay_words.min(words) } else { words };
        let program = &self.engine.program;
        let mut in_records = |codes: &mut [i64]| codes[..words].iter_mut().for_each(|word| *word = visit(*word));
        match (outside, area) {
            (_, Area::Replay) => {}
            (Some(first), _) => return in_records(&mut self.outside[first..]),
            (_, Area::Field { field, .. }) => return in_records(&mut self.records[field][first..]),
            (_, Area::Wide(_)) if program.moves_targets() => {
                return in_records(&mut self.records[program.rule.fields.len()][first..]);
            }
            _ => {}
        }
        let mut narrow = |memory: &mut [i32]| {
            memory[first..][..words].iter_mut().for_each(|word| *word = visit((*word).into()) as i32)
        };
        match space {
            Window::WIDE => narrow(&mut self.memories[WIDE_MEMORY]),
            Window::REPLAY => narrow(&mut self.replay),
            _ => self.saturations.iter_mut().for_each(|count| *count = visit((*count).min(u32::MAX.into()))),
        }
    }
}

impl Chip for Board<'_> {
    fn set(&mut self, register: Register, value: u32) -> Result<()> {
        self.registers[register] = value;
        self.run(&[]);
        Ok(())
    }

    fn get(&mut self, register: Register) -> Result<u32> {
        Ok(self.registers[register])
    }

    fn load(&mut self, area: Area, codes: &[i64]) -> Result<()> {
        let mut given = codes.iter().copied();
        self.reach(area, codes.len(), |old| given.next().unwrap_or(old));
        Ok(())
    }

    fn dump(&mut self, area: Area) -> Result<Vec<i64>> {
        let mut codes = Vec::new();
        self.reach(area, self.engine.program.replay.known_words(self.registers[Register::Observations]), |code| {
            codes.push(code);
            code
        });
        Ok(codes)
    }

    fn exchange(&mut self, frames: &[Vec<i64>]) -> Result<Exchange> {
        Ok(self.run(frames))
    }
}
