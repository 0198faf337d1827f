//! The largest of a pixel's channels, and their sum, as Softmax and normalisations need them.
//!
//! The vector unit combines a pixel's words lane by lane. The array then adds the lanes up, or deals them to several
//! words for another round.

use super::requantizer::Line;
use super::sums::{BYTE, MOST_TERM_DIGITS, Sums, block};
use super::view::digit_form;
use super::{Lowerer, View};
use crate::ir::integer::{Id, Reduce, Window};
use crate::ir::model::Slide;
use crate::systolic::isa::{Instruction, Mode};
use crate::systolic::network::{Rows, Term};
use crate::{Range, Result};
use itertools::Itertools;

/// A round leaves a quarter of the lanes, or one.
const FAN_IN: usize = 4;
/// The scalar unit takes fewer elements than this as fast, with no weights or tables to load.
pub const FEW_ELEMENTS: usize = 256;

/// Whether each result combines the channels of one pixel.
pub fn is_of_rows(window: &Window) -> bool {
    let is_pointwise = window.slides.iter().all(|slide| *slide == Slide::pointwise(slide.size));
    is_pointwise && window.groups == 1 && window.depth > 1 && !window.bipolar
}

impl Lowerer<'_> {
    /// Takes a sum or a maximum of rows, unless it is better left to a dense layer or to the scalar unit.
    pub(super) fn reduce_rows(&mut self, id: Id, window: &Window) -> Result<bool> {
        let input = self.graph.nodes[id].inputs[0];
        let node = &self.graph.nodes[input];
        if !(is_of_rows(window) && self.engine.gathers() && node.elements >= FEW_ELEMENTS) {
            return Ok(false);
        }
        let source = self.source(input)?;
        let suits = match window.reduce {
            Reduce::Max => {
                // Filling a last word up takes an instruction for each word, which few rows do not repay.
                let is_worth_it =
                    window.input_pixels() >= FAN_IN || window.depth.is_multiple_of(self.engine.word_bytes());
                self.is_for_the_array(&source.view) && window.depth > FAN_IN && is_worth_it
            }
            Reduce::Sum => self.engine.wide && self.is_for_terms(&source.view),
            Reduce::Dot(_) => false,
        };
        let fits = 2 * window.depth.div_ceil(self.engine.rows) < self.engine.weight_tiles;
        let Some(view) = (suits && fits).then(|| self.in_pixels(id, &source, window.depth)).flatten() else {
            return Ok(false);
        };
        let reduce = if window.reduce == Reduce::Max { Self::row_maxima } else { Self::row_sums };
        let sums = reduce(self, id, view, node.range);
        self.settle(id, sums);
        Ok(true)
    }

    /// The words of a pixel, if its channels fill them in order.
    fn whole_words(&self, view: &View) -> Option<usize> {
        let word = self.engine.word_bytes();
        (view.places.len().is_multiple_of(word) && view.is_compact()).then(|| view.places.len() / word)
    }

    /// Combines the first lanes of so many words of each pixel.
    fn across_words(&self, view: &View, mode: Mode, [words, lanes]: [usize; 2]) -> Sums {
        let buffer = &self.network.buffers[view.buffer];
        let word = self.engine.word_bytes();
        let slides = [Slide::pointwise(buffer.pixels), Slide::whole(words)];
        // The largest of two-byte elements is found in two steps, and as a plain 16-bit number.
        let is_wide_max = mode == Mode::Max && view.apart().is_some();
        let blocks =
            (0..word).step_by(self.engine.columns).map(|at| block(at, 1 + usize::from(is_wide_max), Vec::new()));
        let sums = Sums::over(view, Rows::Sliding(slides[0]), slides, word, (0..lanes).collect(), blocks.collect());
        let sums = Sums { mode, row_pitch: Some(buffer.pitch), ..sums };
        match mode {
            Mode::Max => Sums {
                template: Instruction { fill: BYTE.low, ..Instruction::default() },
                terms: vec![Term::default()],
                constants: vec![view.bias - 128 * i64::from(is_wide_max); lanes],
                ..sums
            },
            _ => Sums { constants: vec![view.bias * words as i64; lanes], ..sums },
        }
    }

    fn row_maxima(&mut self, id: Id, mut view: View, range: Range) -> Sums {
        let word = self.engine.word_bytes();
        let form = (view.apart().is_some(), view.bias);
        loop {
            let channels = view.places.len();
            let lanes = [word, FAN_IN].into_iter().find(|&lanes| lanes < channels).unwrap_or(1);
            let words = channels.div_ceil(lanes);
            if self.whole_words(&view) != Some(words) {
                let place = |lane: usize| view.places[(lane / word * lanes + lane % word).min(channels - 1)];
                let offsets = (0..words * word).map(|lane| (lane % word < lanes).then(|| place(lane))).collect_vec();
                let dealt = self.picking(&view, self.network.buffers[view.buffer].pixels, &offsets);
                view = self.through_line(id, dealt, Line::identity(range), form);
            }
            let sums = self.across_words(&view, Mode::Max, [words, lanes]);
            if lanes == 1 {
                return sums;
            }
            view = self.through_line(id, sums, Line::identity(range), form);
        }
    }

    /// `range` is that of the view's elements.
    pub(super) fn row_sums(&mut self, id: Id, mut view: View, range: Range) -> Sums {
        // A wide sum is computed once for each of its bytes, so it pays to be short. A step gathers four words.
        if let Some(words) = self.whole_words(&view).filter(|&words| words > FAN_IN) {
            let form = digit_form(Range::new(range.low * words as i64, range.high * words as i64));
            if form.0 <= MOST_TERM_DIGITS {
                let lanes = self.across_words(&view, Mode::Sum, [words, self.engine.word_bytes()]);
                view = self.in_digits(id, lanes, form);
            }
        }
        let (rows, columns) = (self.engine.rows, self.engine.columns);
        let mut sums = self.picking(&view, self.network.buffers[view.buffer].pixels, &[Some(0)]);
        let steps = view.places.iter().max().map_or(1, |last| last / rows + 1);
        let mut ones = vec![0; steps * rows * columns];
        view.places.iter().for_each(|place| ones[place * columns] = 1);
        sums.blocks[0] = block(0, steps, ones);
        Sums { constants: vec![view.bias * view.places.len() as i64], ..sums }
    }
}
