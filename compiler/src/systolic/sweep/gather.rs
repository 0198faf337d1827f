//! The sweeps of an engine that gathers the words of up to four pixels of a row in a step.
//!
//! A depthwise column has two products for each operand, so it takes two windows side by side at once. It also holds
//! what the same step read for the window before. Windows follow each other along a row, or, flipped, down the image.
//! A 3x3 layer so needs two reads for a pair of results, and three with a stride of 2. A 5x5 layer needs five.

use crate::systolic::Engine;
use crate::systolic::engine::WAYS;
use crate::systolic::isa::{Instruction, LONGEST_HISTORY, MAX_WORDS, Mode, PAIR_SUMS};
use crate::systolic::network::{Block, Passes};
use itertools::iproduct;
use std::ops::Range;

/// Rows that a flipped sweep reads lie at most so far apart.
const WIDEST_SPACING: usize = 3;

/// Along one axis, in pixels from the window's first.
#[derive(Clone, Copy)]
struct Reads {
    first: i64,
    count: usize,
    spacing: usize,
}

#[derive(Clone, Copy)]
pub struct Gather {
    pub mode: Mode,
    is_flipped: bool,
    /// Windows at once, words in a step and the pixels between them, and the earlier windows whose reads are used.
    pair: usize,
    words: usize,
    word_step: usize,
    histories: usize,
    /// Down, and across.
    reads: [Reads; 2],
}

impl Reads {
    /// The read that reaches a position, and how far past its own first pixel that is.
    fn find(self, position: i64) -> Option<(usize, usize)> {
        let along = usize::try_from(position - self.first).ok()?;
        (along / self.spacing < self.count).then_some((along / self.spacing, along % self.spacing))
    }
}

/// Whether each four rows of each column have at most two weights.
pub fn is_two_in_four(passes: &Passes, engine: &Engine) -> bool {
    let mut fours = passes.blocks.iter().flat_map(|block| block.weights.chunks(4 * engine.columns));
    let count = |four: &[u8], column: usize| {
        four[column..].iter().step_by(engine.columns).filter(|&&weight| weight != 0).count()
    };
    engine.sparse
        && passes.mode == Mode::Dense
        && passes.staged.is_none()
        && !passes.has_walks()
        && passes.pitch.is_multiple_of(engine.word_bytes())
        && fours.all(|four| (0..engine.columns).all(|column| count(four, column) <= 2))
}

/// Whether the vector unit can take two results for each window.
fn takes_pairs(passes: &Passes, engine: &Engine) -> bool {
    let largest = |block: &Block, column: usize| {
        let weights = block.weights.iter().skip(column).step_by(engine.columns);
        weights.map(|&weight| 128 * i64::from(weight as i8).abs()).sum::<i64>()
    };
    passes.slides[1].outputs > 1
        && passes.terms.len() == 1
        && passes.template.wide == 0
        && (!engine.twin || engine.ways_apart(passes.output_pitch) > 1)
        && iproduct!(&passes.blocks, 0..engine.columns)
            .all(|(block, column)| PAIR_SUMS.contains(largest(block, column)))
}

/// The first is the plain one, which takes any layer.
pub fn options(passes: &Passes, engine: &Engine) -> Vec<Gather> {
    let [_, across] = passes.slides;
    let plain = Gather {
        mode: if passes.mode == Mode::Chain { Mode::Taps } else { passes.mode },
        is_flipped: false,
        pair: 1,
        words: 1,
        word_step: across.dilation,
        histories: 0,
        reads: passes.slides.map(|slide| Reads { first: 0, count: slide.kernel, spacing: slide.dilation }),
    };
    let most = engine.ways_apart(passes.pitch * across.dilation).min(engine.rows / 2);
    let others = match passes.mode {
        Mode::Dense => {
            let suits = is_two_in_four(passes, engine) && engine.ways_apart(passes.pitch * across.stride) > 1;
            let sparse = Gather { mode: Mode::Sparse, pair: 2, words: 2, word_step: across.stride, ..plain };
            (suits && takes_pairs(passes, engine)).then_some(sparse).into_iter().collect()
        }
        Mode::Chain => {
            let pairs = 1..=1 + usize::from(across.dilation == 1 && takes_pairs(passes, engine));
            pairs.flat_map(|pair| Gather { pair, ..plain }.depthwise(passes, engine, most)).collect()
        }
        Mode::Add if engine.twin && most > 1 && takes_pairs(passes, engine) => {
            vec![Gather { pair: 2, words: 2, ..plain }]
        }
        // A word past a whole row is the fill, which then changes nothing.
        Mode::Sum | Mode::Max if passes.blocks[0].steps == 1 => {
            let most = if passes.mode == Mode::Max { most.min(MAX_WORDS) } else { most };
            let is_whole = across.extent() == across.size && !passes.slides.iter().any(|slide| slide.padded());
            let words = (2..=most.min(across.kernel)).filter(|&words| is_whole || across.kernel.is_multiple_of(words));
            words.map(|words| plain.in_words(words, across.kernel)).collect()
        }
        _ => Vec::new(),
    };
    // Two results, or the two bytes of one, leave one after the other.
    let least = |gather: &Gather| 1 + usize::from(gather.pair > 1 && !engine.twin || passes.template.wide == 1);
    let steps = passes.blocks.iter().map(|block| block.steps).min().unwrap_or(1) * passes.terms.len();
    [plain].into_iter().chain(others.into_iter().filter(|gather| gather.reads() * steps >= least(gather))).collect()
}

impl Gather {
    /// Reads so many taps of a row, so many in a step.
    fn in_words(self, words: usize, taps: usize) -> Self {
        let across = Reads { first: 0, count: taps.div_ceil(words), spacing: words * self.word_step };
        Self { words, reads: [self.reads[0], across], ..self }
    }

    /// Without history, and with the fewest reads for each use of it.
    fn depthwise(self, passes: &Passes, engine: &Engine, most: usize) -> Vec<Self> {
        let [down, across] = passes.slides;
        let taps = across.kernel + (self.pair - 1) * across.stride;
        let whole = self.in_words(most.min(taps), taps);
        let along = (1..whole.reads[1].count.min(LONGEST_HISTORY)).map(|count| {
            let first = (taps as i64 - (count * whole.words) as i64) * self.word_step as i64;
            Self { histories: 1, reads: [whole.reads[0], Reads { first, count, ..whole.reads[1] }], ..whole }
        });
        let flipped = |histories: usize| {
            iproduct!(1..down.kernel.min(LONGEST_HISTORY), 1..=WIDEST_SPACING).map(move |(count, spacing)| {
                let first = down.extent() as i64 - 1 - ((count - 1) * spacing) as i64;
                Self { is_flipped: true, histories, reads: [Reads { first, count, spacing }, whole.reads[1]], ..whole }
            })
        };
        let works = |own: &Self| {
            let steps = own.reads() * passes.terms.len();
            own.histories <= engine.histories()
                && steps <= if own.histories > 1 { 1 } else { LONGEST_HISTORY }
                && iproduct!(0..own.pair, 0..down.kernel, 0..across.kernel)
                    .all(|(side, y, x)| own.place(passes, [side, y, x]).is_some())
        };
        let found = [along.clone().find(works), flipped(1).find(works), flipped(2).find(works)];
        [whole].into_iter().chain(found.into_iter().flatten()).collect()
    }

    /// In each term of a window.
    pub fn reads(&self) -> usize {
        self.reads[0].count * self.reads[1].count
    }

    /// The axis of the outer loops, and that of the inner.
    fn axes(&self) -> [usize; 2] {
        if self.is_flipped { [1, 0] } else { [0, 1] }
    }

    /// Pixels from one window to the next.
    fn advances(&self, passes: &Passes) -> [usize; 2] {
        [passes.slides[0].stride, self.pair * passes.slides[1].stride]
    }

    /// The first ones of the inner loop only fill the history.
    fn windows(&self, passes: &Passes, rows: usize) -> [usize; 2] {
        let mut windows = [rows, passes.slides[1].outputs.div_ceil(self.pair)];
        windows[self.axes()[1]] += self.histories;
        windows
    }

    pub fn steps(&self, passes: &Passes, rows: usize) -> usize {
        self.reads() * passes.terms.len() * self.windows(passes, rows).iter().product::<usize>()
    }

    /// The step in which a tap of one result of a pair is at hand, and its place in the column.
    fn place(&self, passes: &Passes, [side, y, x]: [usize; 3]) -> Option<(usize, usize)> {
        let [down, across] = passes.slides;
        let [outer, inner] = self.axes();
        (0..=self.histories).find_map(|age| {
            let mut position = [y * down.dilation, side * across.stride + x * across.dilation];
            position[inner] += age * self.advances(passes)[inner];
            let found = [self.reads[0].find(position[0] as i64)?, self.reads[1].find(position[1] as i64)?];
            let is_read = found[0].1 == 0 && found[1].1.is_multiple_of(self.word_step);
            is_read.then(|| {
                (found[inner].0 * self.reads[outer].count + found[outer].0, age * WAYS + found[1].1 / self.word_step)
            })
        })
    }

    pub fn tiles(&self, passes: &Passes, block: &Block, engine: &Engine) -> Vec<u8> {
        let Engine { rows, columns, .. } = *engine;
        let [down, across] = passes.slides;
        match self.mode {
            Mode::Sparse => {
                block.weights.chunks(engine.tile_bytes()).flat_map(|tile| condensed(tile, columns)).collect()
            }
            Mode::Taps => {
                let mut tiles = vec![0; passes.parts() * self.reads() * engine.tile_bytes()];
                let taps =
                    iproduct!(0..passes.parts(), 0..across.kernel, 0..down.kernel).zip(block.weights.chunks(columns));
                for (((part, x, y), weights), side) in iproduct!(taps, 0..self.pair) {
                    let (step, place) = self.place(passes, [side, y, x]).unwrap_or_default();
                    for (column, &weight) in weights.iter().enumerate() {
                        let row = (part * self.reads() + step) * rows + column % 2 * rows / 2 + place;
                        tiles[row * columns + (column ^ side)] = weight;
                    }
                }
                tiles
            }
            _ => block.weights.clone(),
        }
    }

    pub fn instruction(
        &self,
        passes: &Passes,
        engine: &Engine,
        band: &Range<usize>,
        block: &Block,
        between: i64,
    ) -> Instruction {
        let [down, across] = passes.slides;
        let axes @ [outer, inner] = self.axes();
        let pitches = [passes.row_pitch.unwrap_or(passes.pitch * across.size), passes.pitch].map(|bytes| bytes as i64);
        let windows = self.windows(passes, band.len());
        // What a loop never adds need not fit its field.
        let moving = |count: usize, step: usize| if count > 1 { step as i64 } else { 0 };
        let strides = [0, 1].map(|axis| moving(windows[axis], self.advances(passes)[axis]));
        let dilations = self.reads.map(|reads| moving(reads.count, reads.spacing));
        let output_row = passes.output_pitch * across.outputs;
        let target_steps = [moving(windows[0], output_row), moving(windows[1], self.pair * passes.output_pitch)];
        let top = (band.start * down.stride) as i64 - down.pad as i64;
        let mut corner = [top + self.reads[0].first, self.reads[1].first - across.pad as i64];
        corner[inner] -= self.histories as i64 * strides[inner];
        let source = corner[0] * pitches[0] + corner[1] * pitches[1] + block.source as i64;
        // Rows beyond the band's own may be read, with no weights, and are not in the scratchpad.
        let [start, end] = [top, top + ((band.len() - 1) * down.stride + down.extent()) as i64]
            .map(|row| row.clamp(0, down.size as i64));
        corner[0] -= start;
        let sizes = [end - start, across.size as i64];
        let is_unaligned = self.mode == Mode::Dense && !passes.pitch.is_multiple_of(engine.rows);
        let gather_step = moving(self.words, self.word_step);
        let loops = [
            [block.steps as i64, between],
            [self.reads[outer].count as i64, dilations[outer] * pitches[outer]],
            [self.reads[inner].count as i64, dilations[inner] * pitches[inner]],
            [windows[inner] as i64, strides[inner] * pitches[inner]],
            [windows[outer] as i64, strides[outer] * pitches[outer]],
        ];
        let second =
            if self.pair > 1 { passes.output_pitch } else { passes.template.wide as usize * passes.output_apart };
        let part_tiles = if self.mode == Mode::Taps { self.reads() } else { self.reads() * block.steps };
        let instruction = Instruction {
            mode: self.mode as i64,
            source,
            target: (band.start * output_row + passes.offset) as i64 - self.histories as i64 * target_steps[inner],
            corner: axes.map(|axis| corner[axis]),
            dilations: axes.map(|axis| dilations[axis]),
            strides: axes.map(|axis| strides[axis]),
            sizes: axes.map(|axis| sizes[axis]),
            skip: self.histories as i64,
            target_steps: [second as i64, target_steps[inner], target_steps[outer]],
            last_gathered: self.words as i64 - 1 + i64::from(is_unaligned),
            gather: if is_unaligned { engine.word_bytes() as i64 } else { gather_step * pitches[1] },
            gather_axis: (!self.is_flipped).into(),
            gather_step,
            history: if self.histories > 0 { (self.reads() * passes.terms.len()) as i64 } else { 0 },
            pairs: self.pair as i64 - 1,
            ends_single: (across.outputs % self.pair) as i64,
            ..passes.template
        };
        passes.with_terms(instruction, loops, part_tiles)
    }
}

/// The upper half of a sparse tile has two weights for each four rows. Each fourth row of the lower half has the
/// places of four of those, in two bits each.
fn condensed(tile: &[u8], columns: usize) -> Vec<u8> {
    let half = tile.len() / columns / 2;
    let mut sparse = vec![0; tile.len()];
    for (four, column) in iproduct!(0..half / 2, 0..columns) {
        let weights = (0..4).map(|place| (place, tile[(4 * four + place) * columns + column]));
        for ((place, weight), row) in weights.filter(|(_, weight)| *weight != 0).zip(2 * four..) {
            sparse[row * columns + column] = weight;
            sparse[(half + row / 4 * 4) * columns + column] |= (place as u8) << (2 * (row % 4));
        }
    }
    sparse
}
