//! Products of two tensors of which one has several bytes, on a wide engine.
//!
//! The vector unit multiplies a byte of one by a byte of the other, and adds such terms up. It reads the two at one
//! distance, so both are first laid out with a plane for each term.

use super::requantizer::Line;
use super::rows::{FEW_ELEMENTS, is_of_rows};
use super::scalar_code::{Pick, Source};
use super::sums::{BYTE, MOST_DIGITS, MOST_TERM_DIGITS, Sums, block};
use super::view::{digit_form, ones, wide_bias_of};
use super::{Cell, Lowerer, View};
use crate::ir::integer::{Combine, Id, Join, Op, Reduce};
use crate::systolic::isa::{Instruction, MOST_TERMS, Mode, Operation};
use crate::systolic::network::{Input, Term};
use crate::{Range, Result};
use itertools::{Itertools, iproduct};

/// Any byte plus one of these is a factor.
const OFFSETS: Range = Range::new(-128, 128);

/// A number as so many signed digits, each plus the same offset.
#[derive(Clone, Copy)]
pub struct Factor {
    pub digits: usize,
    pub offset: i64,
}

impl Factor {
    /// The shortest for a view's codes, which lie in this range, plus an offset. If it can, it keeps the view's digits.
    pub fn of(view: &View, range: Range, offset: i64) -> Option<Self> {
        (1..=MOST_TERM_DIGITS).find_map(|digits| {
            let unit = ones(digits);
            let least = num_integer::div_ceil(range.high + offset, unit) - BYTE.high;
            let most = num_integer::div_floor(range.low + offset, unit) - BYTE.low;
            let allowed = Range::new(least.max(OFFSETS.low), most.min(OFFSETS.high));
            (allowed.low <= allowed.high).then(|| Self { digits, offset: allowed.clamp((view.bias + offset) / unit) })
        })
    }
}

impl Lowerer<'_> {
    /// The source with its codes plus an offset in the factor's digits. It is stored anew, if it is not so already.
    pub(super) fn as_factor(&mut self, id: Id, source: Source, factor: Factor, offset: i64) -> Result<Source> {
        let bias = factor.offset * ones(factor.digits) - offset;
        let old = &source.view;
        if (old.digits(), old.bias) == (Some(factor.digits), bias) {
            return Ok(source);
        }
        if self.is_for_terms(old) {
            let view = self.in_digits(id, self.elementwise(old, Mode::Sum, 1), (factor.digits, bias));
            return Ok(Source { view, ..source });
        }
        let elements = self.network.buffers[old.buffer].pixels * old.places.len();
        let view = self.digit_view(elements, old.places.len(), factor.digits, bias);
        let whole = Source::from(old.clone());
        self.scalar(id, &view, |code, elements| {
            code.load(&whole, elements.map(Pick::Element));
            Ok(())
        })?;
        Ok(Source { view, ..source })
    }

    /// The products of the bytes at these offsets in the pixels of two buffers with one pitch.
    fn byte_products(&self, [first, second]: [&View; 2], plane: usize, sources: [usize; 2], offsets: [i64; 2]) -> Sums {
        let bytes = View { cell: Cell::Byte, bias: 0, ..first.clone() };
        let mut sums = self.elementwise(&bytes, Mode::Product, 2);
        sums.inputs.push(Input { buffer: second.buffer, ..sums.inputs[0].clone() });
        let blocks = (0..plane).step_by(self.engine.columns).map(|at| block(sources[0] + at, 2, Vec::new()));
        let template = Instruction { offsets, ..Instruction::default() };
        Sums { template, blocks: blocks.collect(), second: sources[1] - sources[0], ..sums }
    }

    /// Takes a join and the maps behind it, if it is a product with few enough terms.
    pub(super) fn wide_product(&mut self, id: Id, join: &Join) -> Result<bool> {
        let node = &self.graph.nodes[id];
        if !(self.engine.wide && join.combine == Combine::Mul && join.gains == [1, 1] && node.elements >= FEW_ELEMENTS)
        {
            return Ok(false);
        }
        let sources = [self.source(node.inputs[0])?, self.source(node.inputs[1])?];
        let factors = [0, 1]
            .map(|side| Factor::of(&sources[side].view, self.graph.nodes[node.inputs[side]].range, join.offsets[side]));
        let [Some(a), Some(b)] = factors else { return Ok(false) };
        let pairs = iproduct!(0..a.digits, 0..b.digits).map(<[_; 2]>::from).sorted_by_key(|[a, b]| a + b).collect_vec();
        if pairs.len() > MOST_TERMS {
            return Ok(false);
        }
        let placed = sources.iter().find(|source| source.picks.is_none());
        let channels = placed.map_or(node.row, |source| source.view.places.len());
        let plane = channels.next_multiple_of(self.engine.word_bytes());
        let before = self.network.layers.len();
        let mut views = Vec::new();
        for (side, (source, factor)) in sources.into_iter().zip([a, b]).enumerate() {
            let source = self.as_factor(id, source, factor, join.offsets[side])?;
            views.extend(self.planes(id, &source, channels, &pairs.iter().map(|pair| pair[side]).collect_vec()));
        }
        if let [first, second] = &views[..] {
            let levels = [0].into_iter().chain(pairs.iter().map(|[a, b]| a + b));
            let terms = levels.tuple_windows().map(|(before, own)| Term { lowers: own > before, ..Term::default() });
            let products = self.byte_products([first, second], plane, [0; 2], [a.offset, b.offset]);
            let sums = Sums { terms: terms.collect(), term_step: plane, ..products };
            let is_requantized = self.requantizer(id, &sums).is_some();
            // Any other reader of the digits would be the scalar unit, which multiplies as fast as it reads them.
            let takes_digits = |reader: &Option<Id>| {
                reader.is_none_or(|reader| matches!(&self.graph.nodes[reader].op, Op::Window(own) if is_of_rows(own)))
            };
            let has_digits = a.digits + b.digits <= MOST_TERM_DIGITS + 1 && digit_form(node.range).0 <= MOST_DIGITS[1];
            if is_requantized || has_digits && self.readers[id].iter().all(takes_digits) {
                self.settle(id, sums);
                return Ok(true);
            }
        }
        self.network.layers.truncate(before);
        Ok(false)
    }

    /// Takes the squares of a tensor of two bytes and the sums of their rows, as three sums of products of bytes.
    pub(super) fn summed_squares(&mut self, id: Id, join: &Join) -> Result<bool> {
        let nodes = &self.graph.nodes;
        let is_square = nodes[id].inputs[0] == nodes[id].inputs[1]
            && (join.combine, join.gains, join.offsets[0]) == (Combine::Mul, [1, 1], join.offsets[1]);
        let view = self.array_view(nodes[id].inputs[0]).filter(|_| is_square && nodes[id].elements >= FEW_ELEMENTS);
        let (Some(view), Some(sum)) = (view, self.only_reader(id)) else { return Ok(false) };
        let (Op::Window(window), Some(apart)) = (&nodes[sum].op, view.apart()) else { return Ok(false) };
        let whole = view.bias + join.offsets[0];
        let offsets = [((whole + 127) & 255) - 127, (whole + 127) >> 8];
        let suits = is_of_rows(window)
            && window.reduce == Reduce::Sum
            && window.depth == view.places.len()
            && 2 * apart.div_ceil(self.engine.rows) < self.engine.weight_tiles
            && (1 + OFFSETS.low..=OFFSETS.high).contains(&offsets[1]);
        if !suits {
            return Ok(false);
        }
        let parts = [([0, 0], 1), ([0, 1], 2 << 8), ([1, 1], 1 << 16)].map(|(bytes, worth): ([usize; 2], i64)| {
            let [first, second] = bytes.map(|byte| [BYTE.low, BYTE.high].map(|end| end + offsets[byte]));
            let range = Range::spanning(iproduct!(first, second).map(|(first, second)| first * second));
            let sums =
                self.byte_products([&view; 2], apart, bytes.map(|byte| byte * apart), bytes.map(|at| offsets[at]));
            let products = self.through_line(id, sums, Line::identity(range), (true, wide_bias_of(range).unwrap_or(0)));
            let sums = self.row_sums(sum, products, range);
            let [low, high] = [range.low, range.high].map(|end| end * window.depth as i64);
            (Source::from(self.in_digits(sum, sums, digit_form(Range::new(low, high)))), worth)
        });
        self.scalar_chain(sum, |code, elements| {
            code.combine(Operation::Add, parts.len(), |code, index| {
                code.load(&parts[index].0, elements.clone().map(Pick::Element));
                code.affine(parts[index].1, 0);
            });
        })?;
        Ok(true)
    }
}
