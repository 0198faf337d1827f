//! Writes instructions for the scalar unit. Each works on `count` accumulators.

use super::requantizer::tie_mask;
use super::view::{digit, digit_form};
use super::{Cell, View};
use crate::ir::integer::{Linear, Map, Piece, Step};
use crate::systolic::Engine;
use crate::systolic::engine::SCALAR_DEPTH;
use crate::systolic::isa::{Instruction, LOOPS, Mode, Operand, Operation};
use crate::systolic::network::{Input, Network, Place, RowCode, Rows, SPILL_BYTES};
use crate::{Error, Range, Result};
use itertools::Itertools;
use std::collections::HashMap;

const WIDE: i64 = 8;
/// A table with more entries is held in as few bytes as they need.
const LONG_TABLE: usize = 1 << 12;
const NOTHING: [i64; 2] = [1, 0];
/// Stands for the layer's constants until it is known how many other inputs it has.
const CONSTANTS: Place = Place::Input(usize::MAX);

#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    Element(usize),
    Constant(i64),
}

/// A tensor as elements of a view.
pub struct Source {
    pub(super) view: View,
    pub picks: Option<Vec<Pick>>,
}

impl From<View> for Source {
    fn from(view: View) -> Self {
        Self { view, picks: None }
    }
}

impl Source {
    pub fn pick(&self, element: usize) -> Pick {
        self.picks.as_ref().map_or(Pick::Element(element), |picks| picks[element])
    }

    /// From a pick of the tensor to one of its view.
    pub fn through(&self, pick: Pick) -> Pick {
        if let Pick::Element(element) = pick { self.pick(element) } else { pick }
    }
}

pub struct Constants {
    pub bytes: Vec<u8>,
    /// Those that each row reads.
    pub rows: Vec<std::ops::Range<usize>>,
}

pub struct Code<'a> {
    network: &'a Network,
    pub count: usize,
    /// The engine can count an index in cells.
    has_cells: bool,
    /// A gain and an offset that all accumulators still lack, so that several in a row take two instructions at most.
    pending: [i64; 2],
    rows: Vec<RowCode>,
    /// Of the row that is being written.
    instructions: RowCode,
    /// Each buffer that is read, with the pixels of each row.
    inputs: Vec<(usize, Vec<std::ops::Range<usize>>)>,
    constants: Vec<i64>,
    known: HashMap<Vec<i64>, i64>,
    /// Each row has its short constants for itself, so that they lie together.
    is_banded: bool,
    /// The bytes of the constants that each row reads.
    constant_rows: Vec<std::ops::Range<usize>>,
}

/// The addresses as nested loops of `[count, stride]`, innermost first, if they are that regular.
pub fn loops(addresses: &[i64]) -> Option<Vec<[i64; 2]>> {
    let [first, second, ..] = *addresses else { return Some(Vec::new()) };
    let stride = second - first;
    let is_run = |run: &[i64]| run.windows(2).all(|pair| pair[1] - pair[0] == stride);
    let count = 1 + addresses.windows(2).take_while(|pair| is_run(pair)).count();
    if !addresses.chunks(count).all(|run| run.len() == count && is_run(run)) {
        return None;
    }
    let outer = loops(&addresses.iter().copied().step_by(count).collect_vec())?;
    Some([vec![[count as i64, stride]], outer].concat()).filter(|loops| loops.len() <= LOOPS)
}

/// Widens what a row reads.
fn note(rows: &mut Vec<std::ops::Range<usize>>, row: usize, more: std::ops::Range<usize>) {
    rows.resize(row + 1, 0..0);
    let own = &mut rows[row];
    *own = if own.start == own.end { more } else { own.start.min(more.start)..own.end.max(more.end) };
}

impl<'a> Code<'a> {
    pub fn new(network: &'a Network, engine: &Engine, is_banded: bool) -> Self {
        Self {
            network,
            count: 0,
            has_cells: engine.gathers(),
            pending: NOTHING,
            rows: Vec::new(),
            instructions: Vec::new(),
            inputs: Vec::new(),
            constants: Vec::new(),
            known: HashMap::new(),
            is_banded,
            constant_rows: Vec::new(),
        }
    }

    /// The bytes of tensors that any one row reads, at most.
    pub fn most_read(&self) -> usize {
        let most = |rows: &[std::ops::Range<usize>]| rows.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
        self.inputs.iter().map(|(buffer, rows)| most(rows) * self.network.buffers[*buffer].pitch).sum()
    }

    /// The bytes of all the constants, and the most that any one row reads.
    pub fn constant_bytes(&self) -> [usize; 2] {
        [size_of_val(&self.constants[..]), self.constant_rows.iter().map(ExactSizeIterator::len).max().unwrap_or(0)]
    }

    pub fn end_row(&mut self) {
        if self.is_banded {
            self.known.retain(|values, _| values.len() > SCALAR_DEPTH);
        }
        self.rows.push(std::mem::take(&mut self.instructions));
    }

    /// Each row's instructions, the buffers that they read, and their constants, which are the input after those.
    pub fn finish(mut self) -> (Vec<RowCode>, Vec<Input>, Constants) {
        let places = self.rows.iter_mut().flatten().map(|(_, place)| place);
        places.filter(|place| **place == CONSTANTS).for_each(|place| *place = Place::Input(self.inputs.len()));
        let inputs = self.inputs.into_iter().map(|(buffer, mut pixels)| {
            pixels.resize(self.rows.len(), 0..0);
            Input { buffer, rows: Rows::Listed(pixels) }
        });
        let inputs = inputs.collect();
        self.constant_rows.resize(self.rows.len(), 0..0);
        let bytes = self.constants.iter().flat_map(|value| value.to_le_bytes()).collect();
        (self.rows, inputs, Constants { bytes, rows: self.constant_rows })
    }

    fn settle(&mut self) {
        let [gain, offset] = std::mem::replace(&mut self.pending, NOTHING);
        if gain != 1 {
            self.immediate(Operation::Multiply, gain);
        }
        if offset != 0 {
            self.immediate(Operation::Add, offset);
        }
    }

    fn push(
        &mut self,
        operation: Operation,
        operand: Operand,
        place: Place,
        source: i64,
        loops: &[[i64; 2]],
    ) -> &mut Instruction {
        if operation == Operation::Load {
            self.pending = NOTHING;
        }
        self.settle();
        let mode = Mode::Scalar as i64;
        let operation = operation as i64;
        let operand = operand as i64;
        let instruction = Instruction { mode, operation, operand, source, sizes: [1; 2], ..Instruction::default() };
        let index = self.instructions.len();
        self.instructions.push((instruction.with_loops(loops), place));
        &mut self.instructions[index].0
    }

    fn immediate(&mut self, operation: Operation, value: i64) -> &mut Instruction {
        let instruction = self.push(operation, Operand::Immediate, Place::Spill, 0, &[[self.count as i64, 0]]);
        instruction.immediate = value;
        instruction
    }

    fn pool(&mut self, values: Vec<i64>) -> i64 {
        let length = size_of_val(&values[..]);
        let start = *self.known.entry(values).or_insert_with_key(|values| {
            self.constants.extend(values);
            (self.constants.len() - values.len()) as i64 * WIDE
        });
        note(&mut self.constant_rows, self.rows.len(), start as usize..start as usize + length);
        start
    }

    /// With one constant for each accumulator, or one for all.
    fn each(&mut self, operation: Operation, values: Vec<i64>) {
        match (operation, values.iter().all_equal_value()) {
            (Operation::Add, Ok(&value)) => self.pending[1] = self.pending[1].wrapping_add(value),
            (Operation::Multiply, Ok(&value)) => self.pending = self.pending.map(|own| own.wrapping_mul(value)),
            (_, Ok(&value)) => _ = self.immediate(operation, value),
            _ => {
                let source = self.pool(values);
                self.push(operation, Operand::Wide, CONSTANTS, source, &[[self.count as i64, WIDE]]);
            }
        }
    }

    /// With the entry of a table that each index points at, or one that lies so many bytes further.
    fn entry(&mut self, operation: Operation, table: Vec<i64>, further: i64) -> &mut Instruction {
        let source = self.pool(table) + further;
        let instruction = self.push(operation, Operand::Wide, CONSTANTS, source, &[[self.count as i64, 0]]);
        instruction.indexed = 1;
        instruction
    }

    /// Loads the entry that each accumulator names, from a plane of bytes for each of its digits.
    fn digits_of_entry(&mut self, table: &[i64], (count, bias): (usize, i64)) {
        self.immediate(Operation::Point, 0);
        for place in (0..count).rev() {
            let cell =
                |own: &[i64]| own.iter().rev().fold(0, |cell, entry| cell << 8 | digit(entry - bias, place) & 255);
            let operation = if place + 1 == count { Operation::Load } else { Operation::Add };
            self.entry(operation, table.chunks(WIDE as usize).map(cell).collect(), 0).operand = Operand::Byte as i64;
            self.affine(if place > 0 { 256 } else { 1 }, 0);
        }
        self.affine(1, bias);
    }

    pub fn affine(&mut self, gain: i64, offset: i64) {
        self.each(Operation::Multiply, vec![gain]);
        self.each(Operation::Add, vec![offset]);
    }

    fn address(&self, view: &View, element: usize) -> i64 {
        let channels = view.places.len();
        (element / channels * self.network.buffers[view.buffer].pitch + view.places[element % channels]) as i64
    }

    /// Notes that this row reads some pixels of a view.
    fn reads(&mut self, view: &View, pixels: std::ops::Range<usize>) -> Place {
        let index = self.inputs.iter().take_while(|(buffer, _)| *buffer != view.buffer).count();
        if index == self.inputs.len() {
            self.inputs.push((view.buffer, Vec::new()));
        }
        note(&mut self.inputs[index].1, self.rows.len(), pixels);
        Place::Input(index)
    }

    pub fn load(&mut self, source: &Source, picks: impl Iterator<Item = Pick>) {
        let view = &source.view;
        let picks = picks.map(|pick| source.through(pick)).collect_vec();
        let elements =
            picks.iter().filter_map(|pick| if let Pick::Element(element) = pick { Some(*element) } else { None });
        let read = elements.minmax().into_option();
        let parts = picks.iter().map(|&pick| match pick {
            Pick::Element(element) => (self.address(view, element), 1, view.bias),
            Pick::Constant(value) => (self.address(view, read.map_or(0, |(first, _)| first)), 0, value),
        });
        let (addresses, gains, offsets): (Vec<i64>, Vec<i64>, Vec<i64>) = parts.multiunzip();
        let Some((first, last)) = read else { return self.each(Operation::Load, offsets) };
        let place = self.reads(view, first / view.places.len()..last / view.places.len() + 1);
        let regular = loops(&addresses);
        if regular.is_none() {
            self.each(Operation::Index, addresses.iter().map(|address| address - addresses[0]).collect());
        }
        let (operand, digits, apart) = match view.cell {
            Cell::Byte => (Operand::Byte, 1, 0),
            Cell::Digits { count, apart } => (Operand::Byte, count, apart),
            Cell::Wide => (Operand::Wide, 1, 0),
        };
        let walk = regular.clone().unwrap_or(vec![[self.count as i64, 0]]);
        for digit in (0..digits).rev() {
            let operation = if digit + 1 == digits { Operation::Load } else { Operation::Add };
            self.push(operation, operand, place, addresses[0] + (digit * apart) as i64, &walk).indexed =
                regular.is_none().into();
            self.affine(if digit > 0 { 256 } else { 1 }, 0);
        }
        self.each(Operation::Multiply, gains);
        self.each(Operation::Add, offsets);
    }

    /// Combines so many operands, each of which `operand` leaves in the accumulators.
    pub fn combine(&mut self, operation: Operation, count: usize, operand: impl Fn(&mut Self, usize)) {
        operand(self, 0);
        for index in 1..count {
            // An offset passes through a sum, and through a maximum if all its operands have it.
            let [_, offset] = self.pending;
            let kept = if operation == Operation::Multiply { 0 } else { offset };
            self.pending[1] = offset.wrapping_sub(kept);
            self.spill(Operation::Store, 0);
            let before = self.instructions.len();
            operand(self, index);
            let [_, own] = self.pending;
            let (own, after) =
                if operation == Operation::Add { (0, kept.wrapping_add(own)) } else { (own.wrapping_sub(kept), kept) };
            self.pending[1] = own;
            self.settle();
            if let [(load, place)] = self.instructions[before..] {
                // A plain operand needs nothing put aside.
                self.instructions.truncate(before - 1);
                self.instructions.push((Instruction { operation: operation as i64, ..load }, place));
            } else {
                self.spill(operation, 0);
            }
            self.pending[1] = after;
        }
    }

    /// To whole pixels, or to a part of one.
    pub(super) fn store(&mut self, view: &View, first: usize) {
        self.affine(1, -view.bias);
        let (operand, size) = if view.cell == Cell::Wide { (Operand::Wide, WIDE) } else { (Operand::Byte, 1) };
        let channels = view.places.len().min(self.count);
        let pitch = self.network.buffers[view.buffer].pitch;
        let walk = [[channels as i64, size], [(self.count / channels) as i64, pitch as i64]];
        self.push(Operation::Store, operand, Place::Output, self.address(view, first), &walk);
        for place in 1..view.digits().unwrap_or(1) {
            self.affine(1, 128);
            self.shift(8, None);
            let address = self.address(view, first) + (place * view.plane().unwrap_or(0)) as i64;
            self.push(Operation::Store, operand, Place::Output, address, &walk);
        }
    }

    /// `domain` holds the accumulators. An offset that is pending stays so.
    fn clamp(&mut self, range: Range, domain: [i128; 2]) {
        let offset = std::mem::take(&mut self.pending[1]);
        if domain[0] < i128::from(range.low) {
            self.immediate(Operation::Max, range.low.wrapping_sub(offset));
        }
        if domain[1] > i128::from(range.high) {
            self.immediate(Operation::Min, range.high.wrapping_sub(offset));
        }
        self.pending[1] = offset;
    }

    /// `domain` holds the accumulators.
    pub fn map(&mut self, map: &Map, domain: Range, elements: std::ops::Range<usize>) -> Result<()> {
        let classes = elements.map(|element| map.classes[element % map.classes.len()] as usize).collect_vec();
        match &map.step {
            Step::Linear(linear) => return self.linear(linear, domain, &classes),
            // Loading a few more entries takes less than clamping many elements.
            Step::Table { tables, .. }
                if tables.len() == 1
                    && (tables[0].len() as u64 + 1..=2 * self.count as u64).contains(&domain.count()) =>
            {
                let whole = (domain.low..=domain.high).map(|x| map.step.apply(x, 0)).collect();
                let step = Step::Table { first: domain.low, tables: vec![whole] };
                return self.map(&Map { classes: vec![0], step }, domain, 0..self.count);
            }
            Step::Table { first, tables } => {
                let length = tables[0].len() as i64;
                self.clamp(Range::new(*first, first + length - 1), [domain.low, domain.high].map(i128::from));
                self.each(Operation::Add, classes.iter().map(|&class| class as i64 * length).collect());
                if tables.len() * tables[0].len() > LONG_TABLE && digit_form(map.step.range()).0 <= 4 {
                    self.affine(1, -first);
                    self.digits_of_entry(&tables.concat(), digit_form(map.step.range()));
                    return Ok(());
                }
                // A small offset that all share goes into the table's address.
                let shared = Some(self.pending[1].wrapping_sub(*first)).filter(|own| own.unsigned_abs() < 1 << 16);
                self.affine(1, -first - shared.unwrap_or(0));
                self.affine(if self.has_cells { 1 } else { WIDE }, 0);
                self.immediate(Operation::Point, 0).in_cells = self.has_cells.into();
                self.entry(Operation::Load, tables.concat(), shared.unwrap_or(0) * WIDE);
            }
            Step::Thresholds { base, thresholds } => {
                let length = self.search(thresholds, &classes);
                self.entry(
                    Operation::Load,
                    (0..thresholds.len()).flat_map(|_| *base..base + length as i64).collect(),
                    0,
                );
            }
            Step::LowBits(bits) => _ = self.immediate(Operation::And, (1 << bits) - 1),
        }
        Ok(())
    }

    /// Points each index at its class's list, and into that by the thresholds reached. Returns the lists' pitch.
    fn search(&mut self, lists: &[Vec<i64>], classes: &[usize]) -> usize {
        let length = (lists.iter().map(Vec::len).max().unwrap_or(0) + 1).next_power_of_two();
        let table = lists.iter().flat_map(|list| list.iter().copied().pad_using(length, |_| i64::MAX)).collect_vec();
        self.each(Operation::Index, classes.iter().map(|class| (class * length) as i64 * WIDE).collect());
        for step in (0..length.ilog2()).rev().map(|level| WIDE << level) {
            self.entry(Operation::Search, table.clone(), step - WIDE).gain = step;
        }
        length
    }

    /// Where the sum does not fit 64 bits, the low bits of each element are scaled first, and only their carry is kept.
    fn linear(&mut self, linear: &Linear, domain: Range, classes: &[usize]) -> Result<()> {
        let Linear { pieces, shift, ties, clamp } = linear;
        // Ties go to even results, so a piece whose ties are odd is lowered by one until they are settled.
        let odd = |piece: &Piece| i64::from(piece.odd && ties.is_some());
        let offset = |piece: &Piece| piece.offset - (i128::from(odd(piece)) << shift);
        let sums = pieces.iter().flat_map(|pieces| {
            let starts = [domain.low].into_iter().chain(pieces[1..].iter().map(|piece| domain.clamp(piece.start)));
            let spans = starts.chain([domain.high]).tuple_windows().zip(pieces);
            spans.flat_map(|((low, high), piece)| {
                [low, high].map(|x| i128::from(x) * i128::from(piece.multiplier) + offset(piece))
            })
        });
        let (least, most) = sums.minmax().into_option().unwrap_or_default();
        let sum_bits =
            [least, most].into_iter().map(|sum| i128::BITS - sum.unsigned_abs().leading_zeros()).max().unwrap_or(0);
        let low_bits = sum_bits.max(*shift).saturating_sub(62);
        let multipliers = Range::spanning(pieces.iter().flatten().map(|piece| piece.multiplier));
        if low_bits > 0 && (low_bits + multipliers.bits() > 62 || low_bits > ties.unwrap_or(*shift)) {
            let cure = "put a quantizer before it, or use --arch streaming";
            return Err(Error::unsupported("its arithmetic needs more than the engine's 64 bits", cure));
        }
        let starts =
            pieces.iter().map(|pieces| pieces[1..].iter().map(|piece| piece.start).collect_vec()).collect_vec();
        let length = if starts.iter().all(Vec::is_empty) { 1 } else { self.search(&starts, classes) };
        let entries = (pieces.len() - 1) * length + pieces[pieces.len() - 1].len();
        let apply = |code: &mut Self, operation, part: &dyn Fn(&Piece) -> i64| {
            if length == 1 || pieces.iter().flatten().map(part).all_equal() {
                code.each(operation, classes.iter().map(|&class| part(&pieces[class][0])).collect());
            } else {
                code.entry(
                    operation,
                    pieces.iter().flat_map(|own| own.iter().map(part).pad_using(length, |_| 0)).take(entries).collect(),
                    0,
                );
            }
        };
        if low_bits > 0 {
            let mask = (1 << low_bits) - 1;
            self.spill(Operation::Store, 0);
            self.immediate(Operation::And, mask);
            apply(self, Operation::Multiply, &|piece| piece.multiplier);
            apply(self, Operation::Add, &|piece| offset(piece) as i64 & mask);
            self.shift(low_bits, None);
            self.spill(Operation::Store, 1);
            self.spill(Operation::Load, 0);
            self.shift(low_bits, None);
        }
        apply(self, Operation::Multiply, &|piece| piece.multiplier);
        apply(self, Operation::Add, &|piece| (offset(piece) >> low_bits) as i64);
        if low_bits > 0 {
            self.spill(Operation::Add, 1);
        }
        self.shift(shift - low_bits, ties.map(|guard| guard - low_bits));
        apply(self, Operation::Add, &odd);
        self.clamp(*clamp, [(least - ties.map_or(0, |guard| 1 << guard)) >> shift, (most >> shift) + 1]);
        Ok(())
    }

    fn shift(&mut self, by: u32, ties: Option<u32>) {
        if by > 0 {
            let instruction = self.immediate(Operation::Shift, tie_mask(by, ties));
            instruction.shift = by.into();
            instruction.ties = ties.is_some().into();
        }
    }

    /// With one of the two sets of accumulators that can be put aside.
    fn spill(&mut self, operation: Operation, set: usize) {
        self.push(operation, Operand::Wide, Place::Spill, (set * SPILL_BYTES / 2) as i64, &[[self.count as i64, WIDE]]);
    }
}
