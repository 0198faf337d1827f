//! Where the model's inputs and outputs lie in a frame of external memory.

use super::requantizer::{Line, Requantizer};
use super::sums::BYTE;
use super::view::{bias_of, ones, wide_bias_of};
use super::walks::Part;
use super::{Cell, Lowerer, View};
use crate::Result;
use crate::ir::index_map::IndexMap;
use crate::ir::integer::Id;
use crate::systolic::Port;
use crate::systolic::network::Location;
use itertools::Itertools;

impl Lowerer<'_> {
    fn port(&self, id: Id, view: &View, offset: usize) -> Port {
        let addresses = (0..self.graph.nodes[id].elements).map(|element| self.address(view, element) as u32);
        Port {
            offset,
            bytes: self.network.buffers[view.buffer].bytes(),
            addresses: IndexMap::factor(&addresses.collect_vec()),
            element_bytes: if view.cell == Cell::Wide { 8 } else { 1 },
            bias: view.bias,
            fill: 0,
            space_to_depth: None,
        }
    }

    /// Until [`Self::place_inputs`], an input's location is the number of its port.
    pub fn input(&mut self, id: Id) {
        let node = &self.graph.nodes[id];
        let channels = self.wanted_channels(id);
        if let Some(bias) = wide_bias_of(node.range).filter(|_| self.engine.wide && bias_of(node.range).is_none()) {
            return self.wide_input(id, channels, bias);
        }
        let view = self.dense_view(node.elements, channels, bias_of(node.range));
        self.network.buffers[view.buffer].location = Location::Input(self.inputs.len());
        self.inputs.push(self.port(id, &view, 0));
        self.views.insert(id, view);
    }

    /// The host gives 16-bit numbers. One pass parts their bytes, and gives the lower ones a sign.
    fn wide_input(&mut self, id: Id, channels: usize, bias: i64) {
        let elements = self.graph.nodes[id].elements;
        let bytes = self.dense_view(2 * elements, 2 * channels, Some(0));
        self.network.buffers[bytes.buffer].location = Location::Input(self.inputs.len());
        let lower = View { places: bytes.places.iter().copied().step_by(2).collect(), ..bytes.clone() };
        self.inputs.push(Port { element_bytes: 2, bias: bias - 128, ..self.port(id, &lower, 0) });
        let apart = channels.next_multiple_of(self.engine.word_bytes());
        let offsets = (0..2 * apart).map(|lane| lower.places.get(lane % apart).map(|place| place + lane / apart));
        let sums = self.picking(&bytes, elements / channels, &offsets.collect_vec());
        let table = |channel: usize| {
            (BYTE.low..=BYTE.high).map(|byte| if channel < channels { (byte & 255) - 128 } else { byte }).collect()
        };
        let tables = Some((0..2 * channels).map(table).collect());
        let requantizer =
            Requantizer { tables, first: BYTE.low, ..Requantizer::of_line(Line::identity(BYTE), 2 * channels) };
        let parted = self.codes_of(id, sums, &requantizer, 0);
        self.views.insert(
            id,
            View { places: (0..channels).collect(), bias, cell: Cell::Digits { count: 2, apart }, ..parted },
        );
    }

    pub fn place_inputs(&mut self) {
        for buffer in &mut self.network.buffers {
            if let Location::Input(port) = buffer.location {
                buffer.location = Location::Input(self.network.input_bytes);
                self.inputs[port].offset = self.network.input_bytes;
                self.network.input_bytes += buffer.bytes();
            }
        }
    }

    /// A tensor of several digits with eight bytes for each element, if the array beats the scalar unit at that.
    fn in_cells(&mut self, id: Id) -> Result<Option<View>> {
        const CELL: usize = size_of::<i64>();
        let source = self.source(id)?;
        let view = &source.view;
        let (Cell::Digits { count: count @ ..CELL, apart }, None) = (view.cell, &source.picks) else { return Ok(None) };
        let (elements, channels) = (self.graph.nodes[id].elements, view.places.len());
        let parts = |pixel: usize, lane: usize, parts: &mut Vec<(Part, i64)>| {
            let address = self.address(view, pixel * channels + lane / CELL) + lane % CELL * apart;
            parts.extend((lane % CELL < count).then_some((Part::At(address), 1)));
        };
        let bytes = View { cell: Cell::Byte, bias: 0, ..view.clone() };
        let shape = (elements / channels, (0..CELL * channels).collect());
        let Some(sums) = self.walking(&bytes, shape, 2 * count * elements, parts) else { return Ok(None) };
        // As unsigned bytes, the digits make a number that is never negative, and so needs no sign above them.
        let table =
            |place: usize| (BYTE.low..=BYTE.high).map(|digit| if place < count { digit + 128 } else { 0 }).collect();
        let tables = Some((0..CELL).map(table).collect());
        let requantizer =
            Requantizer { tables, first: BYTE.low, ..Requantizer::of_line(Line::identity(BYTE), CELL * channels) };
        let buffer = self.codes_of(id, sums, &requantizer, 0).buffer;
        let places = (0..channels).map(|channel| channel * CELL).collect();
        Ok(Some(View { buffer, places, bias: view.bias - 128 * ones(count), cell: Cell::Wide }))
    }

    pub fn output(&mut self, id: Id) -> Result<Port> {
        let usable = |view: &&View| {
            !matches!(view.cell, Cell::Digits { .. }) && self.network.buffers[view.buffer].location == Location::Free
        };
        let view = match self.views.get(&id).filter(usable) {
            Some(view) => view.clone(),
            None => match self.in_cells(id)? {
                Some(view) => view,
                None => self.copy(id, self.graph.nodes[id].row, false)?,
            },
        };
        let offset = self.network.output_bytes;
        let buffer = &mut self.network.buffers[view.buffer];
        buffer.location = Location::Output(offset);
        self.network.output_bytes += buffer.bytes();
        Ok(self.port(id, &view, offset))
    }
}
