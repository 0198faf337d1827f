//! Convolutions, dense layers and pools, as passes.

use super::requantizer::Line;
use super::rows::is_of_rows;
use super::scalar_code::Pick;
use super::sums::{BYTE, Sums, block};
use super::terms::Split;
use super::walks::{Part, reaching};
use super::{Lowerer, Storage, View};
use crate::ir::integer::{Id, Reduce, Window};
use crate::ir::model::Slide;
use crate::systolic::isa::{Instruction, Mode};
use crate::systolic::network::{Block, Input, Reads, Rows, Walk};
use crate::systolic::sweep::cover;
use crate::{Error, Range, Result};
use itertools::{Itertools, iproduct};
use std::borrow::Cow;

/// The most vectors in a row of a sequence. A sparse layer takes them in pairs.
const SEQUENCE_WIDTH: usize = 8;

impl Lowerer<'_> {
    fn too_wide(&self, cause: impl Into<String>) -> Error {
        let bits = if self.engine.wide { 16 } else { 8 };
        let others = if self.engine.wide { "" } else { "build a new engine with --wide, " };
        let cure = format!(
            "quantize the model to at most {bits} bits, as --calibrate with --bits {bits} does, {others}or use --arch streaming"
        );
        Error::unsupported(cause.into(), cure)
    }

    pub fn window(&mut self, id: Id, window: &Window) -> Result<()> {
        if self.reduce_rows(id, window)? || self.dense_of_a_gather(id, window)? {
            return Ok(());
        }
        let window = &*self.in_rows(window);
        let input = self.graph.nodes[id].inputs[0];
        let range = self.graph.nodes[input].range;
        let is_dot = matches!(window.reduce, Reduce::Dot(_));
        if !is_dot && (window.bipolar || window.depth > 1 && window.reduce == Reduce::Max) {
            return self.scalar_window(id, window);
        }
        let Some(mut view) = self.operand(input, window)? else {
            let most = if self.engine.wide { 16 } else { 8 };
            let cause = format!("its input has {} bits, and the array takes {most}", range.bits());
            return if is_dot { Err(self.too_wide(cause)) } else { self.scalar_window(id, window) };
        };
        if window.bipolar {
            let signs = Line { multiplier: 2, offset: -1, ..Line::identity(Range::new(-1, 1)) };
            view = self.through_line(id, self.elementwise(&view, Mode::Sum, 1), signs, (false, 0));
        }
        if fills(window, &view, range).is_none() {
            let cause = "its padding and its input do not fit the array's width together";
            return if is_dot { Err(self.too_wide(cause)) } else { self.scalar_window(id, window) };
        }
        if let Some(parts) = self.parts_of_a_long_sum(window, &view) {
            let partial = self.sums(&parts, &view, range)?;
            let partial = self.digits(id, partial, self.graph.nodes[id].range);
            let slides = [Slide::pointwise(1), Slide::whole(parts.output_pixels())];
            return self.reduce(id, &Window { slides, ..parts }, partial.into());
        }
        let sums = match self.lay_out_image(id, window, &view) {
            Some(image) => image.of(self.sums(&image.window, &image.view, range)?),
            None => self.sums(window, &view, range)?,
        };
        let weights = if let Reduce::Dot(weights) = &window.reduce { weights.len() } else { 0 };
        self.settle(id, Sums { macs: (weights * window.output_pixels()) as u64, ..sums });
        Ok(())
    }

    /// A band is whole rows, so a long sequence takes several.
    fn in_rows<'w>(&self, window: &'w Window) -> Cow<'w, Window> {
        let [down, across] = window.slides;
        let bytes = window.groups * (across.size * window.depth + across.outputs * window.filters);
        let slides = match across == Slide::pointwise(across.size) {
            _ if down != Slide::pointwise(1) => return Cow::Borrowed(window),
            true if 16 * bytes > self.engine.scratchpad_bytes() => {
                let width = (1..=SEQUENCE_WIDTH).rfind(|&width| across.size.is_multiple_of(width)).unwrap_or(1);
                [across.size / width, width].map(Slide::pointwise)
            }
            false if 4 * bytes > self.engine.scratchpad_bytes() && across.outputs > 1 => [across, down],
            _ => return Cow::Borrowed(window),
        };
        Cow::Owned(Window { slides, ..window.clone() })
    }

    /// Takes a dense layer that reads a gather where its elements lie, if that takes no more steps than a copy would.
    fn dense_of_a_gather(&mut self, id: Id, window: &Window) -> Result<bool> {
        let input = self.graph.nodes[id].inputs[0];
        let Reduce::Dot(weights) = &window.reduce else { return Ok(false) };
        // Walks skip no zeros.
        if !(is_of_rows(window) && self.engine.gathers()) || self.engine.sparse || self.views.contains_key(&input) {
            return Ok(false);
        }
        let source = self.source(input)?;
        let (view, rows) = (&source.view, self.engine.rows);
        let address = |element: usize| match self.part(&source, Pick::Element(element)) {
            Part::At(address) => Some(address),
            Part::Fill(_) => None,
        };
        let addresses = (0..self.graph.nodes[input].elements).map(address).collect::<Option<Vec<_>>>();
        let Some(addresses) = addresses.filter(|_| self.is_for_the_array(view)) else { return Ok(false) };
        let pixels = || addresses.chunks(window.depth);
        let first = |pixel: &[usize]| pixel.iter().min().map_or(0, |address| address / rows * rows);
        let relative = |pixel: &[usize]| {
            let first = first(pixel);
            pixel.iter().map(|address| address - first).collect_vec()
        };
        // An element that is read twice would need the sum of two weights.
        let alike = pixels().map(relative).all_equal_value().ok();
        let Some(offsets) = alike.filter(|offsets| offsets.iter().all_unique()) else { return Ok(false) };
        let words = offsets.iter().map(|offset| offset / rows * rows).sorted().dedup().collect_vec();
        let results = pixels().enumerate().map(|(pixel, own)| [pixel, first(own)]).collect_vec();
        let pitch = self.network.buffers[view.buffer].pitch;
        let reach = results.iter().map(|[_, first]| first / pitch..(first + words[words.len() - 1]) / pitch + 1);
        let reached = reaching(&words, 3, window.depth.div_ceil(rows)).filter(|_| cover(&results).len() == 1);
        let (Some((mut loops, steps)), Some((listed, slides))) =
            (reached, self.listed_rows(view, &reach.collect_vec()))
        else {
            return Ok(false);
        };
        loops.resize(3, [1, 0]);
        let reads = Reads { mode: Mode::Dense, loops: [loops[0], loops[1], loops[2]], inside: None };
        let place = |offset: &usize| steps.partition_point(|&step| step + rows <= *offset) * rows + offset % rows;
        let in_steps = View { places: offsets.iter().map(place).collect(), ..view.clone() };
        let mut sums = self.sums(window, &in_steps, self.graph.nodes[input].range)?;
        let tiles = |block: &Block| self.engine.lane_tiles() + block.weights.len() / self.engine.tile_bytes();
        if sums.blocks.iter().any(|block| block.steps != steps.len() || tiles(block) > self.engine.weight_tiles) {
            return Ok(false);
        }
        for block in &mut sums.blocks {
            block.walks = vec![Walk { reads, weights: std::mem::take(&mut block.weights), results: results.clone() }];
        }
        let inputs = vec![Input { buffer: view.buffer, rows: listed }];
        self.settle(id, Sums { inputs, slides, macs: (weights.len() * results.len()) as u64, ..sums });
        Ok(true)
    }

    /// Gives a node's sums through the maps behind it, or as they are.
    pub(super) fn settle(&mut self, id: Id, sums: Sums) {
        if let Some((requantizer, chain)) = self.requantizer(id, &sums) {
            self.requantize(&chain, sums, requantizer);
        } else {
            let view = self.digits(id, sums, self.graph.nodes[id].range);
            self.finish(&[id], view);
        }
    }

    /// A global sum over more than the scratchpad holds becomes sums of rows, which bands can take.
    fn parts_of_a_long_sum(&self, window: &Window, view: &View) -> Option<Window> {
        let pixels = window.input_pixels();
        let global =
            window.reduce == Reduce::Sum && window.output_pixels() == 1 && window.taps() == pixels && !window.padded();
        // Each pixel may still get one more word.
        let buffer = &self.network.buffers[view.buffer];
        let spare = self.engine.gathers() && buffer.pitch.is_multiple_of(2 * self.engine.word_bytes());
        let bytes = buffer.bytes() + usize::from(spare) * buffer.pixels * self.engine.word_bytes();
        let large = 4 * bytes > 3 * self.engine.scratchpad_bytes();
        let width = (pixels.isqrt()..pixels).find(|&width| pixels.is_multiple_of(width));
        let width = width.filter(|_| global && large && window.depth == 1)?;
        Some(Window { slides: [Slide::pointwise(pixels / width), Slide::whole(width)], ..window.clone() })
    }

    /// The cheapest way to take the weights in bytes, and the sign that each filter takes for that.
    fn split(&self, window: &Window) -> Result<(Split, Vec<i64>)> {
        let Reduce::Dot(weights) = &window.reduce else {
            return Ok((Split::BYTE, vec![1; window.groups * window.filters]));
        };
        let filters = weights.chunks(window.taps() * window.depth);
        let spans = filters.map(|filter| Range::spanning(filter.iter().map(|&weight| weight.into()))).collect_vec();
        let splits = Split::all(self.engine);
        let mut allowed = splits.iter().filter(|split| split.is_wide() || self.storage != Storage::Wide);
        allowed
            .find_map(|&split| Some((split, spans.iter().map(|&span| split.sign(span)).collect::<Option<_>>()?)))
            .ok_or_else(|| {
                let span = spans.iter().fold(spans[0], |all, &span| all.union(span));
                let most = splits.iter().fold(BYTE, |all, split| all.union(split.range()));
                self.too_wide(format!("its weights span {span}, and the array takes {most}"))
            })
    }

    /// `range` is that of the input.
    fn sums(&self, window: &Window, view: &View, range: Range) -> Result<Sums> {
        let channels = window.groups * window.depth;
        let [down, across] = window.slides;
        let lanes = self.engine.columns;
        let places = (0..channels).map(|channel| self.address(view, channel)).collect_vec();
        let length = window.taps() * window.depth;
        let pitch = self.address(view, channels) - places[0];
        let weight = |filter: usize, index: usize| match &window.reduce {
            Reduce::Dot(weights) => i64::from(weights[filter * length + index]),
            _ => 1,
        };
        let filters = window.groups * window.filters;
        let (split, gains) = self.split(window)?;
        let is_max = window.reduce == Reduce::Max;
        // The largest of two-byte elements is found in two steps, and as a plain 16-bit number.
        let is_wide_max = is_max && view.apart().is_some();
        let constant = |filter| match is_max {
            true => view.bias - 128 * i64::from(is_wide_max),
            false => view.bias * (0..length).map(|index| weight(filter, index)).sum::<i64>(),
        };
        let taps = iproduct!(0..across.kernel, 0..down.kernel).map(|(x, y)| y * across.kernel + x).collect_vec();
        let [fill, upper_fill] = fills(window, view, range).unwrap_or_default();
        let mut sums = Sums {
            mode: Mode::Dense,
            template: Instruction { fill, upper_fill, ..Instruction::default() },
            inputs: vec![Input { buffer: view.buffer, rows: Rows::Sliding(down) }],
            slides: window.slides,
            pitch,
            row_pitch: None,
            staged: None,
            term_step: 0,
            second: 0,
            apart: view.apart().unwrap_or(0),
            terms: split.terms(view.apart().is_some() && !is_max),
            places: (0..filters).collect(),
            gains: Vec::new(),
            constants: (0..filters).map(constant).collect(),
            blocks: Vec::new(),
            macs: 0,
        };
        let byte = |filter: usize, index: usize, part: usize| split.part(gains[filter] * weight(filter, index), part);
        if window.depth == 1 && window.filters == 1 {
            let mode = match window.reduce {
                Reduce::Dot(_) => Mode::Chain,
                Reduce::Sum => Mode::Sum,
                Reduce::Max => Mode::Max,
            };
            let slots = if mode == Mode::Chain { iproduct!(0..split.parts(), &taps).collect() } else { Vec::new() };
            let mut weights = vec![vec![0; slots.len() * lanes]; view.apart().unwrap_or(pitch) / lanes];
            for ((channel, &place), (slot, &(part, &tap))) in
                iproduct!(places.iter().enumerate(), slots.iter().enumerate())
            {
                weights[place / lanes][slot * lanes + place % lanes] = byte(channel, tap, part);
            }
            let steps = 1 + usize::from(is_wide_max);
            let blocks = weights.into_iter().enumerate().map(|(index, weights)| block(index * lanes, steps, weights));
            return Ok(Sums { mode, places, blocks: blocks.collect(), gains, ..sums });
        }
        let rows = self.engine.rows;
        let slots = iproduct!(0..split.parts(), &taps).collect_vec();
        for first in (0..filters.next_multiple_of(self.engine.word_bytes())).step_by(lanes) {
            let own = first.min(filters)..(first + lanes).min(filters);
            let read = |filter: usize| &places[filter / window.filters * window.depth..][..window.depth];
            let (low, high) = own.clone().flat_map(read).minmax().into_option().unwrap_or((&0, &0));
            let source = low / rows * rows;
            let steps = high / rows - low / rows + 1;
            let mut tiles = vec![0; slots.len() * steps * rows * lanes];
            for (filter, (slot, &(part, &tap))) in iproduct!(own, slots.iter().enumerate()) {
                for (channel, place) in read(filter).iter().enumerate() {
                    let row = slot * steps * rows + place - source;
                    tiles[row * lanes + filter - first] = byte(filter, tap * window.depth + channel, part);
                }
            }
            sums.blocks.push(block(source, steps, tiles));
        }
        Ok(Sums { gains, ..sums })
    }
}

/// The lower and the upper byte that stand for the padding, if they can. Without any, they change no result.
fn fills(window: &Window, view: &View, range: Range) -> Option<[i64; 2]> {
    let fill = window.fill - view.bias;
    let lower = i64::from(fill as i8);
    match (&window.reduce, view.apart()) {
        (Reduce::Max, _) if !window.padded() => Some([BYTE.low, 0]),
        (Reduce::Max, Some(_)) => (window.fill == range.low).then_some([BYTE.low, 0]),
        _ if !window.padded() => Some([0, 0]),
        (_, Some(_)) => Some([lower, (fill - lower) >> 8]).filter(|[_, upper]| BYTE.contains(*upper)),
        (_, None) => BYTE.contains(fill).then_some([fill, 0]),
    }
}
