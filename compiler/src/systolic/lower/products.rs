//! Matrix products of two activations, as in attention. The array takes one of them as its weights.
//!
//! With stored bytes `x` and `w`, each product is `(x + a)(w + b)`. The rows of a kernel add up its parts: `x` times
//! `w`, `x` times tiles that hold `b`, and the fill `a` times `w` again. Factors of two bytes take a term for each pair.

use super::factors::Factor;
use super::scalar_code::{Pick, Source};
use super::sums::{BYTE, Sums, block};
use super::terms::Split;
use super::view::ones;
use super::walks::Part;
use super::{Lowerer, View};
use crate::ir::integer::{Id, Join, Op, Reduce, Window};
use crate::ir::model::Slide;
use crate::systolic::engine::WAYS;
use crate::systolic::isa::Instruction;
use crate::systolic::network::{BufferId, Input, Layer, Location, Rows, Staged, Work};
use crate::{Error, Result};
use itertools::{Itertools, iproduct};

/// A product for each head, of `rows` by `depth` and `depth` by `columns`.
#[derive(Clone, Copy)]
struct Shape {
    heads: usize,
    rows: usize,
    columns: usize,
    depth: usize,
}

/// The largest shape in which the results follow each other, given what each product's two factors are.
fn shape([left, right]: [&[u32]; 2], depth: usize) -> Shape {
    let run = |operands: &[u32], size: usize| {
        let lengths = operands.chunks(size).dedup_with_count().map(|(count, _)| count);
        lengths.fold(0, num_integer::gcd)
    };
    let columns = run(left, depth);
    let rows = run(right, columns * depth);
    Shape { heads: left.len() / depth / columns / rows, rows, columns, depth }
}

/// Equal bytes that add up to a factor's offset, and how many.
fn in_bytes(offset: i64) -> (i64, usize) {
    if BYTE.contains(offset) { (offset, usize::from(offset != 0)) } else { (offset / 2, 2) }
}

/// Where the matrices of one side lie.
struct Matrices {
    view: View,
    /// Of each head's, and from row to row.
    starts: Vec<usize>,
    pitch: usize,
    /// The pixels of the view that each has.
    pixels: Vec<std::ops::Range<usize>>,
}

impl Lowerer<'_> {
    /// The source's matrices of so many rows and columns, if each row starts a word and has its elements side by side.
    fn in_place(&self, source: &Source, [heads, rows, columns]: [usize; 3]) -> Option<Matrices> {
        let address = |element: usize| match self.part(source, Pick::Element(element)) {
            Part::At(address) => Some(address),
            Part::Fill(_) => None,
        };
        let word = self.engine.word_bytes();
        let starts: Vec<usize> = (0..heads).map(|head| address(head * rows * columns)).collect::<Option<_>>()?;
        let pitch = if rows > 1 { address(columns)?.checked_sub(starts[0])? } else { word };
        let wanted = iproduct!(&starts, 0..rows, 0..columns).map(|(start, row, column)| start + row * pitch + column);
        let is_regular = starts.iter().chain([&pitch]).all(|bytes| bytes.is_multiple_of(word))
            && wanted.enumerate().all(|(element, own)| address(element) == Some(own));
        let size = self.network.buffers[source.view.buffer].pitch;
        let pixels = starts.iter().map(|start| start / size..(start + (rows - 1) * pitch + columns - 1) / size + 1);
        is_regular.then(|| Matrices {
            view: source.view.clone(),
            pixels: pixels.collect(),
            starts: starts.clone(),
            pitch,
        })
    }

    /// Gives each pixel of a buffer one more word, so that four in a row lie in different ways.
    fn spread(&mut self, buffer: BufferId) {
        let word = self.engine.word_bytes();
        self.network.buffers[buffer].pitch += word;
        for layer in self.network.layers.iter_mut().filter(|layer| layer.output == buffer) {
            if let Work::Passes(passes) = &mut layer.work {
                passes.output_pitch += word;
            }
        }
    }

    /// Whether passes write the buffer, and nothing reads it but this tensor's one reader.
    fn is_private(&self, id: Id, buffer: BufferId) -> bool {
        let before = |&id: &Id| (!self.views.contains_key(&id)).then(|| self.graph.nodes[id].inputs[0]);
        let is_plain = |layer: &Layer| {
            layer.inputs.iter().all(|input| input.buffer != buffer)
                && (layer.output != buffer || matches!(layer.work, Work::Passes(_)))
        };
        std::iter::successors(Some(id), before).all(|id| self.only_reader(id).is_some())
            && self.views.values().filter(|view| view.buffer == buffer).count() <= 1
            && self.network.buffers[buffer].location == Location::Free
            && self.network.layers.iter().all(is_plain)
    }

    /// The matrices where they are, or else in a copy. Those that are staged need a pitch of an odd number of words.
    fn matrices(&mut self, id: Id, source: &Source, shape: [usize; 3], is_staged: bool) -> Result<Matrices> {
        let engine = self.engine;
        let suits = |own: &Matrices| !is_staged || engine.ways_apart(own.pitch) == WAYS;
        if let Some(own) = self.in_place(source, shape) {
            let buffer = &self.network.buffers[own.view.buffer];
            // One head's share of a copy is smaller, since it has none of the others' channels.
            let is_small = own.pixels.iter().all(|pixels| 4 * pixels.len() * buffer.pitch <= engine.scratchpad_bytes());
            if is_small && suits(&own) {
                return Ok(own);
            }
            if is_small && own.pitch == buffer.pitch && self.is_private(id, own.view.buffer) {
                self.spread(own.view.buffer);
                if let Some(spread) = self.in_place(source, shape) {
                    return Ok(spread);
                }
            }
        }
        let [heads, rows, columns] = shape;
        let digits = source.view.digits().unwrap_or(1);
        let is_even = (digits * columns.div_ceil(engine.word_bytes())).is_multiple_of(2);
        let moved = self.planes(id, source, columns, &(0..digits).collect_vec());
        let is_moved = moved.is_some();
        let view = moved.unwrap_or_else(|| self.digit_view(heads * rows * columns, columns, digits, source.view.bias));
        if is_staged && is_even {
            self.spread(view.buffer);
        }
        if !is_moved {
            self.scalar(id, &view, |code, elements| {
                code.load(source, elements.map(Pick::Element));
                Ok(())
            })?;
        }
        self.in_place(&view.into(), shape).ok_or_else(|| Error::internal("a matrix is not where it was copied to"))
    }

    /// Takes a join and the sum behind it, if they are a product that the array can do.
    pub(super) fn matrix_product(&mut self, id: Id, join: &Join) -> Result<bool> {
        let nodes = &self.graph.nodes;
        let Some(sum) = self.only_reader(id).filter(|_| self.engine.gathers() && self.products.contains(&id)) else {
            return Ok(false);
        };
        let Op::Window(window @ Window { reduce: Reduce::Sum, groups: 1, depth, .. }) = &nodes[sum].op else {
            return Ok(false);
        };
        let inputs = [0, 1].map(|side| nodes[id].inputs[side]);
        let is_plain = nodes[sum].elements * depth == nodes[id].elements
            && window.taps() == 1
            && !window.padded()
            && join.gains == [1, 1];
        let sources = [self.source(inputs[0])?, self.source(inputs[1])?];
        let factors = [0, 1].map(|side| {
            let factor = Factor::of(&sources[side].view, nodes[inputs[side]].range, join.offsets[side]);
            factor.filter(|factor| factor.digits <= 1 + usize::from(self.engine.wide))
        });
        let views = sources.each_ref().map(|source| source.view.clone());
        let picks = sources.map(|source| {
            let picks = (0..nodes[id].elements).map(|element| source.pick(element));
            picks
                .map(|pick| if let Pick::Element(element) = pick { Some(element as u32) } else { None })
                .collect::<Option<Vec<_>>>()
        });
        let ([Some(a), Some(b)], [Some(first), Some(second)], true) = (factors, picks, is_plain) else {
            return Ok(false);
        };
        let (factors, picks) = ([a, b], [first, second]);
        let [one, other] = [[0, 1], [1, 0]].map(|sides| (shape(sides.map(|side| &picks[side][..]), *depth), sides));
        let (Shape { heads, rows, columns, depth }, [left, right]) =
            if one.0.columns >= other.0.columns { one } else { other };
        let [(fill, fills), (constant, constants)] = [left, right].map(|side| in_bytes(factors[side].offset));
        let steps = depth.div_ceil(self.engine.rows);
        let (kernel, parts) = (1 + constants + fills, factors[right].digits);
        if self.engine.lane_tiles() + parts * kernel * steps > self.engine.weight_tiles || rows * columns == 1 {
            return Ok(false);
        }

        let factor = |side: usize, [head, row, column, step]: [usize; 4]| {
            Pick::Element(picks[side][((head * rows + row) * columns + column) * depth + step] as usize)
        };
        let of_left =
            iproduct!(0..heads, 0..rows, 0..depth).map(|(head, row, step)| factor(left, [head, row, 0, step]));
        let of_right = iproduct!(0..heads, 0..depth, 0..columns)
            .map(|(head, step, column)| factor(right, [head, 0, column, step]));
        let mut matrices = |side: usize, picks: Vec<Pick>, shape: [usize; 3]| {
            let source = Source { view: views[side].clone(), picks: Some(picks) };
            let source = self.as_factor(inputs[side], source, factors[side], join.offsets[side])?;
            self.matrices(inputs[side], &source, shape, side == right)
        };
        let second = matrices(right, of_right.collect(), [heads, depth, columns])?;
        let first = matrices(left, of_left.collect(), [heads, rows, depth])?;

        let lanes = self.engine.columns;
        let mut tiles = vec![0; kernel * steps * self.engine.tile_bytes()];
        for part in tiles.chunks_mut(steps * self.engine.tile_bytes()).skip(1).take(constants) {
            part[..depth * lanes].fill(constant as u8);
        }
        let blocks = (0..columns.next_multiple_of(self.engine.word_bytes()) / lanes)
            .map(|_| block(0, steps, tiles.repeat(parts)));
        let copies = iproduct!(0..parts, [0].into_iter().chain(1 + constants..kernel)).map(|(part, row)| {
            [self.engine.lane_tiles() + (part * kernel + row) * steps, part * second.view.plane().unwrap_or(0)]
        });
        let starts = first.starts.iter().zip(&second.starts).map(|(&first, &second)| [first, second]).collect();
        let slides = [Slide { size: 1 + constants, kernel, ..Slide::pointwise(1) }, Slide::pointwise(rows)];
        let places = (0..columns).collect();
        let mut sums = Sums {
            template: Instruction { fill, upper_fill: fill, ..Instruction::default() },
            row_pitch: Some(0),
            terms: if parts > 1 { Split::WORD } else { Split::BYTE }.terms(first.view.apart().is_some()),
            staged: Some(Staged { depth, pitch: second.pitch, starts, copies: copies.collect() }),
            constants: vec![depth as i64 * a.offset * ones(a.digits) * b.offset * ones(b.digits); columns],
            macs: nodes[id].elements as u64,
            ..Sums::over(&first.view, Rows::Listed(first.pixels), slides, first.pitch, places, blocks.collect())
        };
        sums.inputs.push(Input { buffer: second.view.buffer, rows: Rows::Listed(second.pixels) });
        self.settle(sum, sums);
        Ok(true)
    }
}
