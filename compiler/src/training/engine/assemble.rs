//! Puts one program on one array: first roughly, to compare it with others, and then as an engine.

use super::access::is_job;
use super::allocate::{allocate, lives, peak};
use super::arrange::{Outside, arrange};
use super::array::{WIDE_MEMORY, banked_memory};
use super::mapping::{Mapping, choices, fastest};
use super::overlap::overlapped_order;
use super::residence::{Operands, Setting, choose_memories, demerit, held};
use super::route::short_route;
use super::{Array, Engine, External, Instruction, Latencies};
use crate::ir::formula::Op;
use crate::optimizer::SHARED_INPUTS;
use crate::target::bus::Bus;
use crate::target::{Goal, Memory, Purpose, design_name};
use crate::training::program::{self, Cargo, Kernel, Loop, Operation, PORT, Program, Register, Transfer, WIDE};
use itertools::Itertools;
use rayon::prelude::*;

/// Enough to compare engines that are not built yet.
const TYPICAL_LATENCIES: Latencies = Latencies { array: 22, update: 44, load: 10, store: 14, pick: 6 };
/// About the LUTs of what every engine has, and of each column, word of the program, step of an update lane and curve.
const FIXED_LUTS: f64 = 2500.0;
const COLUMN_LUTS: f64 = 1000.0;
const WORD_LUTS: f64 = 8.0;
const NODE_LUTS: f64 = 12.0;
const CURVE_LUTS: f64 = 800.0;
const MOVER_LUTS: f64 = 1000.0;
/// What a multiplier is worth in LUTs, as a DSP block and in logic.
const DSP_LUTS: f64 = 100.0;
pub const LUTS_PER_MULTIPLIER: u64 = 400;
/// Guesses, until memories and order are chosen: the share of a job that nothing hides, and words for each in use.
const EXPOSED: f64 = 0.3;
const SLACK: f64 = 1.3;

/// The search for memories can end some percent off its best. It starts once more for each so many blocks at stake.
const BLOCKS_PER_SEARCH: u64 = 512;
const MOST_SEARCHES: u64 = 4;

/// A function of so many elements of each sample is worth its tables in every column.
const WIDE_CURVE: usize = 32;

/// A program, with what follows from it on any array.
pub struct Draft {
    pub program: Program,
    pub part: usize,
    pub bus: Option<Bus>,
    staged: Option<usize>,
    choices: Vec<Vec<Mapping>>,
    route: Vec<(usize, f64)>,
    /// The most words that are in use at once, narrow and wide.
    peaks: [usize; 2],
    /// The steps of one update lane, and its products.
    lane: [usize; 2],
    /// Each column has the tables of curves, and not the first alone.
    has_wide_curves: bool,
}

#[derive(Clone, Copy)]
pub struct Sketch {
    /// Of one update.
    pub cycles: f64,
    /// In LUTs, with memories and multipliers at their worth.
    pub area: f64,
    /// The engine takes no fewer.
    pub blocks: u64,
    pub products: u64,
}

impl Draft {
    /// `None` if it needs external memory, and there is none.
    pub fn new(mut program: Program, part: usize, outside: Outside, bus: Option<Bus>) -> Option<Self> {
        let staged = arrange(&mut program, outside);
        let bus = if program.words.iter().any(|word| word.transfer.is_some()) { Some(bus?) } else { None };
        let registers = bus.iter().flat_map(|_| [Register::MemoryBase, Register::MemoryFailed]);
        program.settings.extend(registers.map(|register| program::Setting::whole(register, 0)));
        let lives = lives(&program);
        let read =
            program.words.iter().flat_map(|word| &word.operation).flat_map(|each| each.reads()).unique().collect_vec();
        let peaks = [false, true].map(|wide| {
            let own = read.iter().filter(|&&tensor| program.tensors[tensor].wide == wide);
            peak(program.words.len(), own.map(|&tensor| (lives[tensor], program.tensors[tensor].extent)))
        });
        let formula = &program.rule.formula;
        let own =
            formula.nodes.iter().zip(formula.uniform(SHARED_INPUTS)).filter(|(_, uniform)| !uniform).collect_vec();
        let lane = [own.len(), own.iter().filter(|(node, _)| matches!(node.op, Op::Multiply(..))).count()];
        let is_wide_curve = |each: &Operation| {
            matches!(each.kernel, Kernel::Curve(_)) && Loop::product(&each.loops) >= WIDE_CURVE * part
        };
        // Those of a BatchNorm run once for a whole batch.
        let is_per_channel = |each: &Operation| {
            program.statistics.iter().any(|own| program.tensors[own.tensor].extent == Loop::product(&each.loops))
        };
        let mut operations = program.words.iter().flat_map(|word| &word.operation);
        let has_wide_curves = operations.any(|each| is_wide_curve(each) && !is_per_channel(each));
        let choices = program
            .words
            .iter()
            .map(|word| word.operation.as_ref().map_or(Vec::new(), |each| choices(each, has_wide_curves)))
            .collect();
        Some(Self { route: short_route(&program), program, part, bus, staged, choices, peaks, lane, has_wide_curves })
    }

    fn external(&self, array: Array) -> Option<External> {
        self.bus.map(|bus| External::new(bus, array, self.staged))
    }

    /// Of a word, or of its job.
    fn cycles(&self, word: usize, array: Array) -> u64 {
        let own = &self.program.words[word];
        let moved = own.transfer.zip(self.external(array));
        let moved = moved.map(|(Transfer { cargo, .. }, external)| {
            let slots = if let Cargo::Entries { slots, .. } = cargo { Some(slots) } else { None };
            TYPICAL_LATENCIES.of_move(external, true, external.beats(&self.program, cargo), slots)
        });
        let latency = if is_job(own) { TYPICAL_LATENCIES.update } else { TYPICAL_LATENCIES.array };
        let computed = fastest(&self.choices[word], array).map(|mapping| mapping.cycles(array) + u64::from(latency));
        2 + moved.or(computed).unwrap_or(0)
    }

    /// The area and the blocks of all but the narrow memories.
    fn fixed_cost(&self, array: Array, goal: Goal) -> (f64, u64) {
        let program = &self.program;
        let family = goal.technology.family;
        let lanes = array.update_lanes;
        let records = self.staged.unwrap_or_else(|| program.parameters.iter().map(|each| each.start.len()).sum());
        let memory = |bits: u32, words: usize| Memory::new(Purpose::Fifo, bits as usize, words, family);
        let fields = program.rule.fields.iter().map(|field| field.range).chain(program.moves_targets().then_some(WIDE));
        let memories = fields.map(|codes| (memory(codes.bits(), records.div_ceil(lanes)), lanes)).chain([
            (banked_memory(WIDE_MEMORY, self.peaks[1], array.columns, family), array.columns),
            (memory(PORT.bits(), program.replay.words_on_chip()), 1),
        ]);
        let multiplier = if goal.use_dsp { DSP_LUTS } else { LUTS_PER_MULTIPLIER as f64 };
        let logic = FIXED_LUTS
            + (COLUMN_LUTS + if self.has_wide_curves { CURVE_LUTS } else { 0.0 }) * array.columns as f64
            + WORD_LUTS * program.words.len() as f64
            + NODE_LUTS * (self.lane[0] * lanes) as f64
            + multiplier * self.products(array) as f64
            + self.bus.map_or(0.0, |_| MOVER_LUTS);
        memories.fold((logic, 0), |(area, blocks), (bank, banks)| {
            (area + banks as f64 * bank.cost(family), blocks + banks as u64 * bank.blocks())
        })
    }

    fn products(&self, array: Array) -> u64 {
        (array.multipliers() + self.lane[1] * array.update_lanes) as u64
    }

    pub fn sketch(&self, array: Array, goal: Goal) -> Sketch {
        let family = goal.technology.family;
        let each = (0..self.choices.len()).map(|word| self.cycles(word, array)).collect_vec();
        let share = |word: usize| {
            let own = &self.program.words[word];
            let is_serial = self.staged.is_some() && own.if_last_part.is_none();
            if is_job(own) && !is_serial { EXPOSED } else { 1.0 }
        };
        let (area, blocks) = self.fixed_cost(array, goal);
        let bank = |words: usize| banked_memory(0, words, array.columns, family);
        let third = bank((self.peaks[0] as f64 * SLACK / 3.0) as usize);
        Sketch {
            cycles: self.route.iter().map(|&(word, times)| times * share(word) * each[word] as f64).sum(),
            area: area + 3.0 * array.columns as f64 * third.cost(family),
            blocks: blocks + array.columns as u64 * bank(self.peaks[0]).blocks(),
            products: self.products(array),
        }
    }

    /// The engine, with typical latencies, and its figures. `None` if its tensors find no memories.
    pub fn assemble(&self, name: &str, array: Array, goal: Goal) -> Option<(Engine, Sketch)> {
        let searches = (1 + self.sketch(array, goal).blocks / BLOCKS_PER_SEARCH).min(MOST_SEARCHES);
        let found: Vec<_> =
            (0..searches).into_par_iter().filter_map(|seed| self.searched(name, array, goal, seed)).collect();
        let excess = |figures: &Sketch| goal.device.map_or(0, |device| figures.blocks.saturating_sub(device.blocks));
        found.into_iter().min_by(|(_, a), (_, b)| {
            excess(a).cmp(&excess(b)).then(demerit(a.cycles, a.area).total_cmp(&demerit(b.cycles, b.area)))
        })
    }

    fn searched(&self, name: &str, array: Array, goal: Goal, seed: u64) -> Option<(Engine, Sketch)> {
        let family = goal.technology.family;
        let cycles = (0..self.choices.len()).map(|word| self.cycles(word, array)).collect_vec();
        let order = overlapped_order(&self.program, &cycles, self.staged.is_some());
        let program = Program {
            words: order.iter().map(|&word| self.program.words[word].clone()).collect(),
            ..self.program.clone()
        };
        let cycles = order.iter().map(|&word| cycles[word]).collect_vec();
        let mappings = order.iter().map(|&word| fastest(&self.choices[word], array)).collect_vec();
        let operands =
            program.words.iter().zip(&mappings).map(|(word, &mapping)| Operands::of(&program, word, mapping));
        let operands = operands.collect_vec();
        let (other_area, other_blocks) = self.fixed_cost(array, goal);
        let spare_blocks = goal.device.map_or(u64::MAX, |device| device.blocks.saturating_sub(other_blocks));
        let masks = choose_memories(
            &program,
            &operands,
            &cycles,
            Setting { banks: array.columns, family, other_area, spare_blocks, seed },
        );
        let held = held(&masks);
        let (addresses, sizes) = allocate(&program, &held, array.columns);
        let mut engine = Engine {
            name: design_name(name),
            top: None,
            technology: goal.technology,
            device: goal.device.map(|device| device.as_given()),
            use_dsp: goal.use_dsp,
            array,
            part: self.part,
            instructions: Vec::new(),
            moves: Vec::new(),
            waits: vec![false; program.words.len()],
            external: self.external(array),
            placements: addresses.into_iter().zip(held).collect(),
            sizes,
            program,
            latencies: TYPICAL_LATENCIES,
            memories: Vec::new(),
            resources: Default::default(),
            updater: None,
        };
        let translate = |(word, mapping): (usize, Option<&Mapping>)| {
            let sources = operands[word].ports(&masks)?.sources;
            let operation = engine.program.words[word].operation.as_ref().zip(mapping);
            Some(operation.map(|(operation, mapping)| Instruction::new(&engine, operation, mapping, sources)))
        };
        engine.instructions = mappings.into_iter().enumerate().map(translate).collect::<Option<_>>()?;
        engine.lay_out_moves();
        let mut waits = engine.waits.clone();
        engine.mark_waits(&mut waits);
        engine.waits = waits;
        let banks = (0..WIDE_MEMORY).map(|memory| banked_memory(memory, sizes[memory], array.columns, family));
        let sketch = Sketch {
            cycles: engine.iteration(true).cycles as f64,
            area: other_area + array.columns as f64 * banks.clone().map(|bank| bank.cost(family)).sum::<f64>(),
            blocks: other_blocks + array.columns as u64 * banks.map(|bank| bank.blocks()).sum::<u64>(),
            products: self.products(array),
        };
        Some((engine, sketch))
    }
}
