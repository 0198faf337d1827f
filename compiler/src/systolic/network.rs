//! A model as the engine's layers, over buffers that have no address yet.

use super::engine::SCALAR_DEPTH;
use super::isa::{Instruction, LOOPS, Mode};
use crate::ir::model::Slide;
use itertools::Itertools;
use std::ops::Range;

pub type BufferId = usize;

/// Of [`Place::Spill`]: twice the accumulators.
pub const SPILL_BYTES: usize = 2 * 8 * SCALAR_DEPTH;

#[derive(Default)]
pub struct Network {
    pub buffers: Vec<Buffer>,
    /// The layers that write one buffer follow each other.
    pub layers: Vec<Layer>,
    /// Of one frame in external memory.
    pub input_bytes: usize,
    pub output_bytes: usize,
}

/// Pixels of `pitch` bytes each, which is whole words.
pub struct Buffer {
    pub pixels: usize,
    pub pitch: usize,
    /// Pixels in a row of the image. Only guides the choice of bands.
    pub width: usize,
    pub location: Location,
}

#[derive(PartialEq)]
pub enum Location {
    /// Wherever the schedule puts it.
    Free,
    /// At this offset in a frame's input, or in its output.
    Input(usize),
    Output(usize),
    Constant(Vec<u8>),
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        self.pixels * self.pitch
    }

    pub fn copies(&self, batch: usize) -> usize {
        if matches!(self.location, Location::Constant(_)) { 1 } else { batch }
    }
}

/// Gives its output row by row, and any band of rows on its own.
pub struct Layer {
    pub name: String,
    pub inputs: Vec<Input>,
    pub output: BufferId,
    pub rows: usize,
    pub macs: u64,
    pub work: Work,
}

#[derive(Clone)]
pub struct Input {
    pub buffer: BufferId,
    pub rows: Rows,
}

/// What each output row reads of a buffer.
#[derive(Clone)]
pub enum Rows {
    All,
    Sliding(Slide),
    /// Its pixels, which may be none.
    Listed(Vec<Range<usize>>),
}

pub enum Work {
    Passes(Box<Passes>),
    /// The code of each row. An instruction's `source` counts from the start of its place.
    Scalar(Vec<RowCode>),
    /// Loads a row of this table for each pixel. The input has what each row adds to the command that loads the first.
    Lookup(Vec<u8>),
}

pub type RowCode = Vec<(Instruction, Place)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Input(usize),
    Output,
    /// Room for the scalar unit to put its accumulators aside.
    Spill,
}

pub struct Passes {
    /// `Chain` stands for either depthwise mode.
    pub mode: Mode,
    /// With the fields that no band, block or address changes.
    pub template: Instruction,
    pub slides: [Slide; 2],
    /// Bytes from one input pixel to the next, and the same for the output, where the first block goes to `offset`.
    pub pitch: usize,
    pub output_pitch: usize,
    pub offset: usize,
    /// Bytes from one input row to the next, where that is not its pixels' worth.
    pub row_pitch: Option<usize>,
    pub terms: Vec<Term>,
    /// Bytes from one term's reads to the next one's, where each has a plane of its own.
    pub term_step: usize,
    /// How much further into its pixel a product's second operand lies than its first.
    pub second: usize,
    /// From the lower bytes of an input pixel to the upper, and from one byte of a result to the next.
    pub apart: usize,
    pub output_apart: usize,
    /// A sum that stays wide is computed once for each of its bytes.
    pub digits: usize,
    /// The weights are the second input's. All of the above is then for one row of the layer.
    pub staged: Option<Staged>,
    pub blocks: Vec<Block>,
}

/// A layer whose rows each multiply a matrix of the first input by one of the second.
pub struct Staged {
    /// The rows of the second matrix, and the bytes from one to the next.
    pub depth: usize,
    pub pitch: usize,
    /// For each row of the layer, where its two matrices start in their buffers.
    pub starts: Vec<[usize; 2]>,
    /// The tiles of each block that the second is copied to, each with the offset of the bytes that it takes.
    pub copies: Vec<[usize; 2]>,
}

/// One byte of the inputs times one part of the weights.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub is_upper: bool,
    pub part: usize,
    /// It is worth 256 times the term before.
    pub lowers: bool,
}

impl Passes {
    pub fn parts(&self) -> usize {
        self.terms.iter().map(|term| term.part + 1).max().unwrap_or(1)
    }

    pub fn has_walks(&self) -> bool {
        !self.blocks[0].walks.is_empty()
    }

    /// The instruction with these loops, and with the terms between its third and its fourth.
    pub fn with_terms(&self, instruction: Instruction, loops: [[i64; 2]; LOOPS], part_tiles: usize) -> Instruction {
        let mask = |bits: usize, of: fn(&Term) -> usize| {
            self.terms.iter().enumerate().map(|(index, term)| (of(term) as i64) << (bits * index)).sum()
        };
        let covered: i64 = loops[..3].iter().map(|[count, stride]| (count - 1) * stride).sum();
        let (last_term, term_step) = (self.terms.len() as i64 - 1, self.term_step as i64);
        let mut own = Instruction {
            last_term,
            rewind: if last_term > 0 { term_step - covered } else { 0 },
            parts: mask(2, |term| term.part),
            part_tiles: if self.parts() > 1 { part_tiles as i64 } else { 0 },
            upper_terms: mask(1, |term| term.is_upper.into()),
            lowering_terms: mask(1, |term| term.lowers.into()),
            apart: self.apart as i64,
            ..instruction.with_loops(&loops)
        };
        for level in (3..LOOPS).filter(|&level| loops[level][0] > 1) {
            own.jumps[level] -= last_term * term_step;
        }
        own
    }
}

/// The output channels of one pass.
pub struct Block {
    /// Where the block's operands start in a pixel, and the steps that each tap takes.
    pub source: usize,
    pub steps: usize,
    pub shift: u32,
    pub requantizers: Vec<u8>,
    /// For each part: tiles for a dense layer, and for a depthwise one, by `[kernel column, kernel row, lane]`.
    pub weights: Vec<u8>,
    /// By `[entry, byte of a word]`.
    pub table: Option<Vec<u8>>,
    /// If there are any, they take the place of the layer's slides, and of the block's source and weights.
    pub walks: Vec<Walk>,
}

/// The results of a block that read alike.
pub struct Walk {
    pub reads: Reads,
    pub weights: Vec<u8>,
    /// The pixel of each, from the first on, and the address of its first read.
    pub results: Vec<[usize; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Reads {
    /// `Dense`, or `Sum` for a copy of one word.
    pub mode: Mode,
    /// Each is `[count, stride]`, from the innermost.
    pub loops: [[i64; 2]; 3],
    /// The turns of the middle loop that read the input, if the others give the fill.
    pub inside: Option<i64>,
}

impl Reads {
    pub fn steps(&self) -> usize {
        self.loops.iter().map(|[count, _]| *count as usize).product()
    }
}

impl Network {
    /// The pixels of an input that a band of output rows reads.
    pub fn reach(&self, input: &Input, band: &Range<usize>) -> Range<usize> {
        let pixels = self.buffers[input.buffer].pixels;
        let slide = match &input.rows {
            Rows::All => return 0..pixels,
            Rows::Sliding(slide) => slide,
            Rows::Listed(rows) => {
                let ends = rows[band.clone()].iter().filter(|row| !row.is_empty()).flat_map(|row| [row.start, row.end]);
                return ends.minmax().into_option().map_or(0..1, |(start, end)| start..end);
            }
        };
        let first = (band.start * slide.stride).saturating_sub(slide.pad).min(slide.size - 1);
        let end =
            ((band.end - 1) * slide.stride + slide.extent()).saturating_sub(slide.pad).clamp(first + 1, slide.size);
        first * (pixels / slide.size)..end * (pixels / slide.size)
    }

    /// Pixels of a layer's output buffer in each of its rows. The last row may have fewer.
    pub fn row_pixels(&self, layer: &Layer) -> usize {
        self.buffers[layer.output].pixels.div_ceil(layer.rows)
    }

    /// The pixels of a band of a layer's rows.
    pub fn written(&self, layer: &Layer, band: &Range<usize>) -> Range<usize> {
        let width = self.row_pixels(layer);
        band.start * width..(band.end * width).min(self.buffers[layer.output].pixels)
    }
}
