//! Maps that no layer has taken in.

use super::requantizer::{Line, Requantizer};
use super::rows::FEW_ELEMENTS;
use super::scalar_code::Pick;
use super::sums::{Sums, block};
use super::view::{bias_of, digit, digit_form};
use super::walks::Part;
use super::{Cell, Lowerer, View};
use crate::Result;
use crate::ir::integer::{Id, Op};
use crate::systolic::isa::Mode;
use itertools::{Itertools, iproduct};

/// What the scalar unit takes for each element of a line.
const SCALAR_CYCLES: usize = 8;

impl Lowerer<'_> {
    pub fn maps(&mut self, id: Id) -> Result<()> {
        if self.look_up(id)? || self.blend(id)? {
            return Ok(());
        }
        let input = self.graph.nodes[id].inputs[0];
        let view = self.views.get(&input).filter(|view| self.is_for_terms(view)).cloned();
        let sums = match &view {
            Some(view) => Some(self.elementwise(view, Mode::Sum, 1)),
            None => self.moving(&self.source(input)?, self.wanted_channels(id)),
        };
        let Some(((requantizer, chain), sums)) = sums.and_then(|sums| Some((self.requantizer(id, &sums)?, sums)))
        else {
            return if self.by_position(id)? || self.wide_tables(id)? { Ok(()) } else { self.scalar_maps(id) };
        };
        let range = self.graph.nodes[input].range;
        let by = requantizer.lines[0].offset as i64;
        let only_moves = |line: &Line| {
            (line.multiplier, line.offset) == (1, by.into()) && line.clamp == Line::identity(range).raised(by, 0).clamp
        };
        match view {
            Some(view)
                if requantizer.shift == 0
                    && requantizer.tables.is_none()
                    && requantizer.lines.iter().all(only_moves) =>
            {
                self.finish(&chain, View { bias: view.bias + by, ..view });
            }
            _ => self.requantize(&chain, sums, requantizer),
        }
        Ok(())
    }

    /// The map, and those behind it, for as long as each treats all pixels of so many channels alike.
    pub(super) fn maps_by_channel(&self, id: Id, channels: usize) -> Vec<Id> {
        let mut chain = self.chain(id);
        let steps = self.steps(&chain);
        chain.truncate(steps.iter().take_while(|(map, _)| channels.is_multiple_of(map.classes.len())).count());
        chain
    }

    /// Takes lines that differ from pixel to pixel. Those pixels are one, whose words each have their own requantizers.
    fn by_position(&mut self, id: Id) -> Result<bool> {
        let node = &self.graph.nodes[id];
        let Op::Map(map) = &node.op else { return Ok(false) };
        let source = self.source(node.inputs[0])?;
        let (period, channels) = (map.classes.len(), source.view.places.len());
        let apart = channels.next_multiple_of(self.engine.word_bytes());
        let fits = 8 * period / channels * apart <= self.engine.scratchpad_bytes();
        if !(period > channels && period.is_multiple_of(channels) && fits && node.elements >= FEW_ELEMENTS) {
            return Ok(false);
        }
        let places = (0..period).map(|element| element / channels * apart + element % channels).collect();
        let parts = |pixel: usize, channel: usize, parts: &mut Vec<(Part, i64)>| {
            parts.push((self.part(&source, Pick::Element(pixel * period + channel)), 1));
        };
        let sums = self.walking(&source.view, (node.elements / period, places), SCALAR_CYCLES * node.elements, parts);
        let found = sums.and_then(|sums| Some((self.requantizer(id, &sums)?, sums)));
        let Some(((requantizer, chain), sums)) = found.filter(|((own, _), _)| own.tables.is_none()) else {
            return Ok(false);
        };
        self.requantize(&chain, sums, requantizer);
        let last = chain[chain.len() - 1];
        let parted = self.in_pixels(id, &self.source(last)?, channels);
        self.views.extend(parted.map(|view| (last, view)));
        Ok(true)
    }

    /// Takes maps from a byte to a wider number, which is looked up one digit at a time.
    fn wide_tables(&mut self, id: Id) -> Result<bool> {
        let node = &self.graph.nodes[id];
        let range = self.graph.nodes[node.inputs[0]].range;
        let source = self.source(node.inputs[0])?;
        let channels = if source.picks.is_none() { source.view.places.len() } else { self.wanted_channels(id) };
        let chain = self.maps_by_channel(id, channels);
        let steps = self.steps(&chain);
        let is_by_channel = steps.iter().any(|(map, _)| map.classes.len() > 1);
        // Each table is loaded whole, and there may be one for each block.
        let uses = if is_by_channel { node.elements / channels } else { node.elements };
        let suits = source.view.cell == Cell::Byte && bias_of(range).is_some() && uses >= FEW_ELEMENTS;
        let Some(&(_, results)) = steps.last().filter(|_| suits) else { return Ok(false) };
        // The scalar unit looks a number up as fast as it reads its digits.
        let is_for_the_scalar_unit =
            !self.engine.wide && self.readers[chain[chain.len() - 1]].iter().any(Option::is_some);
        let view = (!is_for_the_scalar_unit).then(|| self.in_pixels(id, &source, channels));
        let Some(view) = view.flatten() else { return Ok(false) };
        let (count, bias) = digit_form(results);
        let apart = channels.next_multiple_of(self.engine.word_bytes());
        let places = iproduct!(0..count, 0..channels).map(|(place, channel)| place * apart + channel).collect_vec();
        let blocks =
            iproduct!(0..count, (0..apart).step_by(self.engine.columns)).map(|(_, at)| block(at, 1, Vec::new()));
        let sums = Sums {
            gains: vec![1; places.len()],
            constants: vec![view.bias; places.len()],
            places,
            blocks: blocks.collect(),
            ..self.elementwise(&view, Mode::Sum, 1)
        };
        let table = |(place, channel): (usize, usize)| {
            let at = |code: i64| steps.iter().fold(code, |code, (map, _)| map.apply(code, channel));
            (range.low..=range.high).map(|code| digit(at(code) - bias, place)).collect()
        };
        let requantizer = Requantizer {
            tables: Some(iproduct!(0..count, 0..channels).map(table).collect()),
            first: range.low,
            ..Requantizer::of_line(Line::identity(range), count * channels)
        };
        let buffer = self.codes_of(id, sums, &requantizer, 0).buffer;
        self.finish(&chain, View { buffer, places: (0..channels).collect(), bias, cell: Cell::of(count, apart) });
        Ok(true)
    }
}
