//! Gathers that move nothing, and those that the array does as a dense layer whose weights are ones.

use super::requantizer::Line;
use super::scalar_code::{Pick, Source};
use super::sums::{BYTE, Sums, block};
use super::view::{bias_of, digit, ones, wide_bias_of};
use super::walks::Part;
use super::{Cell, Lowerer, View};
use crate::ir::integer::Id;
use crate::ir::model::Slide;
use crate::systolic::network::Rows;
use itertools::{Itertools, iproduct};

/// The cycles in which the scalar unit copies so many bytes.
fn scalar_copy(bytes: usize) -> usize {
    3 * bytes + 200
}

impl Lowerer<'_> {
    /// A gather that only picks channels moves nothing.
    pub(super) fn select_channels(&mut self, id: Id, sources: &[u32]) {
        let input = self.graph.nodes[id].inputs[0];
        let Some(view) = self.views.get(&input) else { return };
        let channels = view.places.len();
        let pixels = self.network.buffers[view.buffer].pixels;
        let picks = &sources[..sources.len() / pixels];
        let each_pixel = (0..pixels).flat_map(|pixel| picks.iter().map(move |&pick| pixel * channels + pick as usize));
        if picks.iter().all(|&pick| (pick as usize) < channels)
            && picks.iter().all_unique()
            && each_pixel.eq(sources.iter().map(|&source| source as usize))
        {
            let places = picks.iter().map(|&pick| view.places[pick as usize]).collect();
            self.views.insert(id, View { places, ..view.clone() });
        }
    }

    /// Sums that give so many pixels, each from an equal share of the view's. Each lane takes the byte at its offset in
    /// that share, if it has one.
    pub(super) fn picking(&self, view: &View, pixels: usize, offsets: &[Option<usize>]) -> Sums {
        let (rows, columns) = (self.engine.rows, self.engine.columns);
        let buffer = &self.network.buffers[view.buffer];
        let width = if pixels == buffer.pixels { buffer.width } else { 1 };
        let slides = [pixels / width, width].map(Slide::pointwise);
        let lanes =
            offsets.iter().copied().pad_using(offsets.len().next_multiple_of(self.engine.word_bytes()), |_| None);
        let any = offsets.iter().flatten().next().copied().unwrap_or(0);
        let lanes = lanes.collect_vec();
        let blocks = lanes.chunks(columns).map(|own| {
            let (low, high) = own.iter().flatten().copied().minmax().into_option().unwrap_or((any, any));
            let (source, steps) = (low / rows * rows, high / rows - low / rows + 1);
            let mut tiles = vec![0; steps * rows * columns];
            let ones =
                own.iter().enumerate().filter_map(|(column, offset)| Some(((*offset)? - source) * columns + column));
            ones.for_each(|place| tiles[place] = 1);
            block(source, steps, tiles)
        });
        let (low, high) = offsets.iter().flatten().minmax().into_option().unwrap_or((&0, &0));
        let read = low / buffer.pitch..high / buffer.pitch + 1;
        let places = offsets.iter().positions(Option::is_some).collect_vec();
        let rows = if pixels > 1 { Rows::Sliding(slides[0]) } else { Rows::Listed(Vec::from([read])) };
        Sums::over(view, rows, slides, buffer.bytes() / pixels, places, blocks.collect())
    }

    fn elements(&self, source: &Source) -> usize {
        let whole = self.network.buffers[source.view.buffer].pixels * source.view.places.len();
        source.picks.as_ref().map_or(whole, Vec::len)
    }

    pub(super) fn part(&self, source: &Source, pick: Pick) -> Part {
        match source.through(pick) {
            Pick::Element(element) => Part::At(self.address(&source.view, element)),
            Pick::Constant(value) => Part::Fill(value),
        }
    }

    /// The sums that give a tensor in pixels of so many channels, if they beat the scalar unit.
    pub(super) fn moving(&self, source: &Source, channels: usize) -> Option<Sums> {
        self.moving_alike(source, channels).or_else(|| {
            let elements = self.elements(source);
            let parts = |pixel: usize, channel: usize, parts: &mut Vec<(Part, i64)>| {
                parts.push((self.part(source, Pick::Element(pixel * channels + channel)), 1));
            };
            let most_cycles = scalar_copy(elements * source.view.digits()?);
            self.walking(&source.view, (elements / channels, (0..channels).collect()), most_cycles, parts)
        })
    }

    /// The digits of a tensor, in pixels of so many channels and with a plane for each of those that are listed.
    pub(super) fn planes(&mut self, id: Id, source: &Source, channels: usize, digits: &[usize]) -> Option<View> {
        let view = &source.view;
        view.digits()?;
        let bytes = View { cell: Cell::Byte, bias: 0, ..view.clone() };
        let apart = channels.next_multiple_of(self.engine.word_bytes());
        let places = iproduct!(0..digits.len(), 0..channels).map(|(plane, channel)| plane * apart + channel);
        let parts = |pixel: usize, lane: usize, parts: &mut Vec<(Part, i64)>| {
            let place = digits[lane / channels];
            let part = match self.part(source, Pick::Element(pixel * channels + lane % channels)) {
                Part::At(address) => Part::At(address + place * view.plane().unwrap_or(0)),
                // The highest digit takes all that is left, so that a fill which does not fit is refused.
                Part::Fill(value) if Some(place + 1) == view.digits() => {
                    Part::Fill((value - view.bias + 128 * ones(place)) >> (8 * place))
                }
                Part::Fill(value) => Part::Fill(digit(value - view.bias, place)),
            };
            parts.push((part, 1));
        };
        let elements = self.elements(source);
        let sums =
            self.walking(&bytes, (elements / channels, places.collect()), scalar_copy(elements * digits.len()), parts)?;
        let buffer = self.through_line(id, sums, Line::identity(BYTE), (false, 0)).buffer;
        Some(View { buffer, places: (0..channels).collect(), bias: view.bias, cell: Cell::of(digits.len(), apart) })
    }

    /// The tensor with so many channels side by side in each pixel, and with the digits and the bias that it has.
    pub(super) fn in_pixels(&mut self, id: Id, source: &Source, channels: usize) -> Option<View> {
        let view = &source.view;
        if source.picks.is_none() && view.places.len() == channels && view.is_compact() {
            return Some(view.clone());
        }
        self.planes(id, source, channels, &(0..view.digits()?).collect_vec())
    }

    /// The same where each pixel picks alike, from its own share of the view.
    fn moving_alike(&self, source: &Source, channels: usize) -> Option<Sums> {
        let elements = self.elements(source);
        let view = &source.view;
        let buffer = &self.network.buffers[view.buffer];
        let pixels = elements / channels;
        (self.is_for_the_array(view) && buffer.pixels.is_multiple_of(pixels)).then_some(())?;
        let share = buffer.bytes() / pixels;
        let offset = |element: usize| match source.pick(element) {
            Pick::Element(from) => {
                self.address(view, from).checked_sub(element / channels * share).filter(|&own| own < share)
            }
            Pick::Constant(_) => None,
        };
        let offsets = (0..channels).map(offset).collect_vec();
        (0..elements)
            .all(|element| offsets[element % channels].is_some_and(|own| offset(element) == Some(own)))
            .then_some(())?;
        let steps = |own: &[Option<usize>]| {
            own.iter().flatten().minmax().into_option().map_or(0, |(low, high)| (high - low) / self.engine.rows + 1)
        };
        let steps = offsets.chunks(self.engine.columns).map(steps).collect_vec();
        let cycles = steps.iter().map(|steps| steps * pixels + (steps + 1) * self.engine.tile_words()).sum::<usize>();
        let fits = steps.iter().all(|&steps| 2 * steps < self.engine.weight_tiles);
        (fits && cycles < scalar_copy(elements)).then(|| self.picking(view, pixels, &offsets))
    }

    /// The tensor in a buffer of its own, with pixels of so many channels side by side, if the array can do that.
    pub(super) fn moved(&mut self, id: Id, source: &Source, channels: usize) -> Option<View> {
        let range = self.graph.nodes[id].range;
        let sums = self.moving(source, channels)?;
        let form = if source.view.apart().is_some() { (true, wide_bias_of(range)?) } else { (false, bias_of(range)?) };
        Some(self.through_line(id, sums, Line::identity(range), form))
    }
}
