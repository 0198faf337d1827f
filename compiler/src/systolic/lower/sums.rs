//! A layer up to its accumulators, and the requantizers that make a layer of passes of it.

use super::requantizer::{Line, Requantizer, tie_mask};
use super::terms::Split;
use super::view::{bias_of, digit_count, ones, wide_bias_of};
use super::{Cell, Lowerer, Storage, View};
use crate::Range;
use crate::ir::integer::{Combine, Id, Op, Reduce};
use crate::ir::model::Slide;
use crate::systolic::isa::{Instruction, Mode};
use crate::systolic::network::{Block, Input, Layer, Passes, Rows, Staged, Term, Work};

pub const BYTE: Range = Range::of_type(8, true);
/// The most bytes of a sum that stays wide: on any engine, and on a wide one.
pub const MOST_DIGITS: [usize; 2] = [4, 7];
/// The most digits that are added up as terms. A multiplier has no room to make up for more.
pub const MOST_TERM_DIGITS: usize = 4;

/// Each channel's value is `gain * accumulator + constant`.
pub(super) struct Sums {
    pub mode: Mode,
    pub template: Instruction,
    pub inputs: Vec<Input>,
    pub slides: [Slide; 2],
    pub pitch: usize,
    pub row_pitch: Option<usize>,
    pub apart: usize,
    pub terms: Vec<Term>,
    pub term_step: usize,
    pub second: usize,
    pub staged: Option<Staged>,
    /// Of each output channel: its lane, counted over all the blocks, its gain and its constant.
    pub places: Vec<usize>,
    pub gains: Vec<i64>,
    pub constants: Vec<i64>,
    /// With no requantizers yet.
    pub blocks: Vec<Block>,
    pub macs: u64,
}

pub fn block(source: usize, steps: usize, weights: Vec<u8>) -> Block {
    Block { source, steps, shift: 0, requantizers: Vec::new(), weights, table: None, walks: Vec::new() }
}

impl Sums {
    /// Dense sums of one view's elements, with a term for each of their digits. Each channel's weights add up to one.
    pub fn over(
        view: &View,
        rows: Rows,
        slides: [Slide; 2],
        pitch: usize,
        places: Vec<usize>,
        blocks: Vec<Block>,
    ) -> Self {
        let (terms, term_step) = match view.cell {
            Cell::Digits { count: count @ 3.., apart } => {
                ((0..count).map(|place| Term { lowers: place > 0, ..Term::default() }).collect(), apart)
            }
            _ => (Split::BYTE.terms(view.apart().is_some()), 0),
        };
        Self {
            mode: Mode::Dense,
            template: Instruction::default(),
            inputs: vec![Input { buffer: view.buffer, rows }],
            slides,
            pitch,
            row_pitch: None,
            apart: view.apart().unwrap_or(0),
            terms,
            term_step,
            second: 0,
            staged: None,
            gains: vec![1; places.len()],
            constants: vec![view.bias; places.len()],
            places,
            blocks,
            macs: 0,
        }
    }

    /// The bits that the total loses as it moves down from term to term.
    pub fn lowered(&self) -> u32 {
        8 * self.terms.iter().filter(|term| term.lowers).count() as u32
    }

    /// The requantizer in a form that allows for that, if it has one. Totals that move down must not wrap.
    pub fn suited(&self, requantizer: Requantizer, total_bits: u32) -> Option<Requantizer> {
        let own = requantizer.shifting(self.lowered())?;
        let fits = |(line, &constant): (&Line, &i64)| {
            (line.offset + i128::from(line.multiplier) * i128::from(constant)).abs() < 1 << (total_bits - 2)
        };
        (self.lowered() == 0 || own.lines.iter().zip(&self.constants).all(fits)).then_some(own)
    }
}

impl Lowerer<'_> {
    /// Each element of the view on its own, in so many steps.
    pub(super) fn elementwise(&self, view: &View, mode: Mode, steps: usize) -> Sums {
        let buffer = &self.network.buffers[view.buffer];
        let slides = [buffer.pixels / buffer.width, buffer.width].map(Slide::pointwise);
        let sources = (0..view.plane().unwrap_or(buffer.pitch)).step_by(self.engine.columns);
        let blocks = sources.map(|source| block(source, steps, Vec::new())).collect();
        Sums { mode, ..Sums::over(view, Rows::Sliding(slides[0]), slides, buffer.pitch, view.places.clone(), blocks) }
    }

    /// The sums through one line with small coefficients, in one byte each or two, in a buffer of their own.
    pub(super) fn through_line(&mut self, id: Id, sums: Sums, line: Line, (is_wide, bias): (bool, i64)) -> View {
        // A range holds zero, also where no element comes near it.
        let [low, high] = [BYTE.low, BYTE.high].map(|end| end * ones(1 + usize::from(is_wide)) + bias);
        let clamp = Range::new(line.clamp.low.max(low), line.clamp.high.min(high));
        let line = Line {
            multiplier: line.multiplier << sums.lowered(),
            offset: line.offset << sums.lowered(),
            clamp,
            ..line
        };
        let requantizer =
            Requantizer { shift: sums.lowered(), is_wide, ..Requantizer::of_line(line, sums.places.len()) };
        self.codes_of(id, sums, &requantizer, bias)
    }

    /// Whether a tensor that fits a byte is to take two all the same, which only the array's readers allow.
    fn is_widened(&self, id: Id) -> bool {
        let takes_two = |reader: Id| match &self.graph.nodes[reader].op {
            Op::Window(window) => window.depth == 1 || window.reduce != Reduce::Max,
            Op::Join(join) => join.combine == Combine::Add,
            Op::Map(_) | Op::Concat { .. } => true,
            _ => false,
        };
        self.storage == Storage::Wide && self.readers[id].iter().all(|reader| reader.is_some_and(takes_two))
    }

    /// The bias of a tensor in one byte or two: that of the Concat that reads it, if it may be written straight into that.
    pub(super) fn bias(&self, id: Id, is_wide: bool) -> Option<i64> {
        let bias = if is_wide { wide_bias_of } else { bias_of };
        let concat =
            self.only_reader(id).map(|id| &self.graph.nodes[id]).filter(|node| matches!(node.op, Op::Concat { .. }));
        concat.and_then(|concat| bias(concat.range)).or(bias(self.graph.nodes[id].range))
    }

    pub(super) fn requantize(&mut self, chain: &[Id], sums: Sums, mut requantizer: Requantizer) {
        let last = chain[chain.len() - 1];
        requantizer.is_wide |= requantizer.tables.is_none() && self.is_widened(last);
        let bias = self.bias(last, requantizer.is_wide).unwrap_or(0);
        let view = self.codes_of(chain[0], sums, &requantizer, bias);
        self.finish(chain, view);
    }

    pub(super) fn codes_of(&mut self, id: Id, mut sums: Sums, requantizer: &Requantizer, bias: i64) -> View {
        // The two bytes of a result leave one after the other. Where one step would give it, two give it twice over.
        let [down, across] = sums.slides;
        let is_single =
            sums.blocks.iter().any(|block| sums.terms.len() * down.kernel * across.kernel * block.steps == 1);
        let doubling = u32::from(requantizer.is_wide && is_single);
        sums.terms = sums.terms.repeat(1 << doubling);
        let shift = requantizer.shift + doubling - sums.lowered();
        let lanes = self.lanes(&sums);
        let blocks = std::mem::take(&mut sums.blocks).into_iter().zip(lanes.chunks(self.engine.columns));
        let blocks = blocks.map(|(block, lanes)| Block {
            shift,
            requantizers: self.requantizers(&sums, lanes, doubling, |channel| requantizer.stored(channel, bias)),
            table: requantizer.table(lanes, bias, self.engine.word_bytes()).or(block.table),
            ..block
        });
        sums.blocks = blocks.collect();
        sums.template.ties = requantizer.ties.is_some().into();
        sums.template.immediate = tie_mask(shift, requantizer.ties);
        sums.template.wide = requantizer.is_wide.into();
        View { bias, ..self.add_passes(id, sums, 1 + usize::from(requantizer.is_wide)) }
    }

    /// Gives the sums themselves, which lie in this range.
    pub(super) fn digits(&mut self, id: Id, sums: Sums, range: Range) -> View {
        self.in_digits(id, sums, (digit_count(range).min(MOST_DIGITS[usize::from(self.engine.wide)]), 0))
    }

    /// The same in so many digits and with a bias, by computing them once for each digit.
    pub(super) fn in_digits(&mut self, id: Id, mut sums: Sums, (count, bias): (usize, i64)) -> View {
        let line = Line {
            multiplier: 1 << sums.lowered(),
            offset: i128::from(128 * ones(count - 1) - bias) << sums.lowered(),
            ..Line::identity(BYTE)
        };
        let lanes = self.lanes(&sums);
        let blocks = std::mem::take(&mut sums.blocks).into_iter().zip(lanes.chunks(self.engine.columns));
        let blocks =
            blocks.map(|(block, lanes)| Block { requantizers: self.requantizers(&sums, lanes, 0, |_| line), ..block });
        sums.blocks = blocks.collect();
        sums.template.digit = 1;
        View { bias, ..self.add_passes(id, sums, count) }
    }

    /// The channel in each lane of each block.
    fn lanes(&self, sums: &Sums) -> Vec<Option<usize>> {
        let mut lanes = vec![None; sums.blocks.len() * self.engine.columns];
        sums.places.iter().enumerate().for_each(|(channel, &place)| lanes[place] = Some(channel));
        lanes
    }

    fn requantizers(
        &self,
        sums: &Sums,
        lanes: &[Option<usize>],
        doubling: u32,
        line: impl Fn(usize) -> Line,
    ) -> Vec<u8> {
        let mut tiles = vec![0; self.engine.lane_tiles() * self.engine.tile_bytes()];
        for (column, channel) in lanes.iter().enumerate().filter_map(|(column, channel)| Some((column, (*channel)?))) {
            let line = line(channel);
            let offset = (line.offset + i128::from(line.multiplier) * i128::from(sums.constants[channel])) << doubling;
            let bytes = Line { multiplier: line.multiplier * sums.gains[channel], offset, ..line }.bytes();
            (0..self.engine.lane_bytes()).for_each(|row| tiles[row * lanes.len() + column] = bytes[row]);
        }
        tiles
    }

    /// With so many bytes for each result.
    fn add_passes(&mut self, id: Id, sums: Sums, count: usize) -> View {
        let Sums {
            mode,
            template,
            inputs,
            slides,
            pitch,
            row_pitch,
            apart,
            terms,
            term_step,
            second,
            staged,
            places,
            blocks,
            macs,
            ..
        } = sums;
        let [down, across] = slides;
        let output_apart = blocks.len() * self.engine.columns;
        let output_pitch = count * output_apart;
        let rows = staged.as_ref().map_or(down.outputs, |staged| staged.starts.len());
        let output = self.buffer(rows * across.outputs, output_pitch, across.outputs);
        let digits = if template.digit == 1 { count } else { 1 };
        let passes = Passes {
            mode,
            template,
            slides,
            pitch,
            output_pitch,
            offset: 0,
            row_pitch,
            terms,
            term_step,
            second,
            apart,
            output_apart,
            digits,
            staged,
            blocks,
        };
        self.network.layers.push(Layer {
            name: self.graph.nodes[id].name.clone(),
            inputs,
            output,
            rows,
            macs,
            work: Work::Passes(passes.into()),
        });
        View { buffer: output, places, bias: 0, cell: Cell::of(count, output_apart) }
    }
}
