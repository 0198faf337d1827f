//! Sums whose words each read from addresses of their own: upsampling, transposes, slices, padding and broadcasts.
//!
//! The words of a block that read alike make a walk, which has one set of weights and a list of addresses.

use super::scalar_code::loops;
use super::sums::{BYTE, Sums, block};
use super::view::digit;
use super::{Lowerer, View};
use crate::ir::model::Slide;
use crate::systolic::Engine;
use crate::systolic::isa::{Instruction, Mode};
use crate::systolic::network::{Block, Reads, Rows, Walk};
use crate::systolic::sweep::cover;
use itertools::Itertools;
use std::collections::HashMap;
use std::ops::Range;

/// Up to so many pixels, each is a row of the layer. More would slow the scheduler down.
const MOST_SINGLE_ROWS: usize = 256;
/// A row reads at most this part of the scratchpad.
const ROW_SHARE: usize = 4;

/// What a result adds up, each times a weight.
#[derive(Clone, Copy)]
pub enum Part {
    /// The element whose lowest byte has this address in the buffer.
    At(usize),
    Fill(i64),
}

/// A weight for a lane. Its address counts from the word's first read, and the fill has none.
type Weight = (Option<usize>, usize, i64);

/// At most so many loops that reach these addresses, which rise from zero, and the addresses in the loops' order.
pub fn reaching(addresses: &[usize], most_loops: usize, most_steps: usize) -> Option<(Vec<[i64; 2]>, Vec<usize>)> {
    let exact = loops(&addresses.iter().map(|&address| address as i64).collect_vec());
    if let Some(exact) = exact.filter(|own| own.len() <= most_loops) {
        return (addresses.len() <= most_steps).then(|| (exact, addresses.into()));
    }
    let stride = addresses.iter().copied().fold(0, num_integer::gcd);
    let count = addresses[addresses.len() - 1] / stride + 1;
    (count <= most_steps).then(|| (vec![[count as i64, stride as i64]], (0..count).map(|step| step * stride).collect()))
}

/// The reads and the tiles that give a word with these weights.
fn pattern(weights: &[Weight], engine: &Engine) -> Option<(Reads, Vec<u8>)> {
    let Engine { rows, columns, .. } = *engine;
    let words =
        weights.iter().filter_map(|(address, ..)| Some((*address)? / rows * rows)).sorted().dedup().collect_vec();
    let fills = weights.iter().any(|(address, ..)| address.is_none());
    let (mut loops, steps) = reaching(&words, 3 - usize::from(fills), engine.weight_tiles / 4)?;
    loops.resize(3, [1, 0]);
    let inner = loops[0][0] as usize;
    // The fill is what a read outside the image gives, so the middle loop takes one step out of it.
    let is_mixed = fills && !words.is_empty();
    if is_mixed {
        loops.insert(1, [2, 0]);
    }
    let inside = (fills || words.is_empty()).then_some(is_mixed.into());
    let reads = Reads { mode: Mode::Dense, loops: [loops[0], loops[1], loops[2]], inside };
    let mut tiles = vec![0; reads.steps() * engine.tile_bytes()];
    for &(address, lane, weight) in weights {
        let row = match address {
            Some(address) => {
                let step = steps.binary_search(&(address / rows * rows)).ok()?;
                (step + usize::from(is_mixed) * (step / inner * inner)) * rows + address % rows
            }
            None => usize::from(is_mixed) * inner * rows,
        };
        tiles[row * columns + lane] += weight;
    }
    Some((reads, tiles.into_iter().map(|weight| BYTE.contains(weight).then_some(weight as u8)).collect::<Option<_>>()?))
}

/// Moves the addresses so that they count from the first read. Returns that, and whether the word is a plain copy.
fn rebase(weights: &mut Vec<Weight>, lanes: usize, engine: &Engine) -> (usize, bool) {
    let origin = |&(address, lane, weight): &Weight| address?.checked_sub(lane).filter(|_| weight == 1);
    let copied = weights.iter().map(origin).all_equal_value().ok().flatten();
    if let Some(first) = copied.filter(|first| first.is_multiple_of(engine.columns) && weights.len() == lanes) {
        weights.clear();
        return (first, true);
    }
    let first = weights.iter().filter_map(|(address, ..)| *address).min().unwrap_or(0) / engine.rows * engine.rows;
    weights.iter_mut().filter_map(|(address, ..)| address.as_mut()).for_each(|address| *address -= first);
    (first, false)
}

fn spanning(ranges: &[Range<usize>]) -> Range<usize> {
    let ends = ranges.iter().filter(|own| !own.is_empty()).flat_map(|own| [own.start, own.end]);
    ends.minmax().into_option().map_or(0..0, |(start, end)| start..end)
}

impl Lowerer<'_> {
    /// The rows of a layer whose pixels read so many of the view's, if each fits the scratchpad well.
    pub(super) fn listed_rows(&self, view: &View, reach: &[Range<usize>]) -> Option<(Rows, [Slide; 2])> {
        let pixels = reach.len();
        let side = (pixels.isqrt()..pixels).find(|&width| pixels > MOST_SINGLE_ROWS && pixels.is_multiple_of(width));
        let most = self.engine.scratchpad_bytes() / ROW_SHARE / self.network.buffers[view.buffer].pitch;
        side.into_iter().chain([1]).find_map(|width| {
            let rows = reach.chunks(width).map(spanning).collect_vec();
            let fits = rows.iter().all(|row| row.len() <= most);
            fits.then(|| (Rows::Listed(rows), [pixels / width, width].map(Slide::pointwise)))
        })
    }

    /// Sums that give so many pixels with their channels in these lanes, if they take no more than so many cycles.
    ///
    /// `parts` lists what a pixel's channel adds up. A channel's weights must have the same total in every pixel.
    pub(super) fn walking(
        &self,
        view: &View,
        shape: (usize, Vec<usize>),
        most_cycles: usize,
        parts: impl Fn(usize, usize, &mut Vec<(Part, i64)>),
    ) -> Option<Sums> {
        let all = 0..shape.0;
        self.walking_some(view, shape, all, most_cycles, parts)
    }

    /// The same for some of the pixels. Other layers write the rest.
    pub(super) fn walking_some(
        &self,
        view: &View,
        (pixels, places): (usize, Vec<usize>),
        written: Range<usize>,
        most_cycles: usize,
        parts: impl Fn(usize, usize, &mut Vec<(Part, i64)>),
    ) -> Option<Sums> {
        let engine = self.engine;
        (engine.gathers() && self.is_for_the_array(view)).then_some(())?;
        let pitch = self.network.buffers[view.buffer].pitch;
        let digits = view.digits()?;
        let lanes = (places.iter().max()? + 1).next_multiple_of(engine.word_bytes());
        let mut by_block = vec![Vec::new(); lanes / engine.columns];
        for (channel, place) in places.iter().enumerate() {
            by_block[place / engine.columns].push((channel, place % engine.columns));
        }
        let mut totals = vec![None; places.len()];
        let mut fill = None;
        let mut reach = vec![0..0; pixels];
        let mut patterns = vec![(Reads { mode: Mode::Sum, loops: [[1, 0]; 3], inside: None }, Vec::new())];
        let mut known: HashMap<Vec<Weight>, usize> = HashMap::new();
        let (mut own, mut weights, mut blocks) = (Vec::new(), Vec::new(), Vec::new());
        let mut cycles = 0;
        for channels in by_block {
            crate::interrupt::check();
            let mut results = std::collections::BTreeMap::<usize, Vec<[usize; 2]>>::new();
            for (pixel, reach) in written.clone().zip(&mut reach[written.clone()]) {
                weights.clear();
                for &(channel, lane) in &channels {
                    own.clear();
                    parts(pixel, channel, &mut own);
                    let total: i64 = own.iter().map(|(_, weight)| weight).sum();
                    (*totals[channel].get_or_insert(total) == total).then_some(())?;
                    for &(part, weight) in &own {
                        let address = match part {
                            Part::At(address) => Some(address),
                            Part::Fill(value) => (*fill.get_or_insert(value) == value).then_some(None)?,
                        };
                        weights.push((address, lane, weight));
                    }
                }
                if let Some((low, high)) = weights.iter().filter_map(|own| own.0).minmax().into_option() {
                    *reach = spanning(&[reach.clone(), low / pitch..high / pitch + 1]);
                }
                let (first, is_a_copy) = rebase(&mut weights, channels.len(), engine);
                if !is_a_copy && !known.contains_key(&weights) {
                    let new = pattern(&weights, engine)?;
                    cycles += new.1.len() / engine.word_bytes();
                    known.insert(weights.clone(), patterns.len());
                    patterns.push(new);
                }
                let index = if is_a_copy { 0 } else { known[&weights] };
                results.entry(index).or_default().push([pixel, first]);
                cycles += patterns[index].0.steps() * digits;
                (cycles <= most_cycles).then_some(())?;
            }
            cycles += results.values().map(|own| cover(own).len()).sum::<usize>() * engine.instruction_cycles();
            let walks = results.into_iter().map(|(index, results)| {
                let (reads, weights) = patterns[index].clone();
                Walk { reads, weights, results }
            });
            let walks = walks.collect_vec();
            let steps = walks.iter().map(|walk| walk.reads.steps()).min()?;
            blocks.push(Block { walks, ..block(0, steps, Vec::new()) });
        }
        let stored = fill.map_or(0, |fill| fill - view.bias);
        let [fill, upper_fill] = [0, 1].map(|place| if place < digits { digit(stored, place) } else { 0 });
        let (rows, slides) = self.listed_rows(view, &reach)?;
        (cycles <= most_cycles && fill + 256 * upper_fill == stored).then(|| Sums {
            template: Instruction { fill, upper_fill, ..Instruction::default() },
            constants: totals.iter().map(|total| view.bias * total.unwrap_or(0)).collect(),
            ..Sums::over(view, rows, slides, pitch, places, blocks)
        })
    }
}
