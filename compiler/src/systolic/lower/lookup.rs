//! An embedding whose table is too long for the vector unit's stays in external memory, and only its rows are read.

use super::Lowerer;
use super::scalar_code::Pick;
use super::view::{digit, digit_form};
use crate::ir::integer::{Id, Linear, Map, Op, Step};
use crate::ir::model::Slide;
use crate::systolic::engine::TABLE_ENTRIES;
use crate::systolic::isa::ADDRESS_PLACE;
use crate::systolic::network::{Input, Layer, Rows, Work};
use crate::{Range, Result};
use itertools::Itertools;

impl Lowerer<'_> {
    /// Takes a map and those behind it, if it has a long table for each channel, and all look up one index.
    pub(super) fn look_up(&mut self, id: Id) -> Result<bool> {
        let nodes = &self.graph.nodes;
        let Op::Map(Map { classes, step: Step::Table { first, tables } }) = &nodes[id].op else { return Ok(false) };
        let (width, input) = (classes.len(), nodes[id].inputs[0]);
        if width == 1 || tables[0].len() <= TABLE_ENTRIES {
            return Ok(false);
        }
        let source = self.source(input)?;
        if !(0..nodes[id].elements).all(|element| source.pick(element) == source.pick(element - element % width)) {
            return Ok(false);
        }
        let chain = self.maps_by_channel(id, width);
        let steps = self.steps(&chain);
        let (count, bias) = digit_form(steps[steps.len() - 1].1);
        let found = self.digit_view(nodes[id].elements, width, count, bias);
        let (pixels, pitch) = (nodes[id].elements / width, self.network.buffers[found.buffer].pitch);
        let indices = Range::new(*first, first + tables[0].len() as i64 - 1);
        let mut table = vec![0; tables[0].len() * pitch];
        for column in 0..width {
            for (row, index) in table.chunks_mut(pitch).zip(indices.low..) {
                let stored = steps.iter().fold(index, |code, (map, _)| map.apply(code, column)) - bias;
                (0..count).for_each(|place| row[place * pitch / count + column] = digit(stored, place) as u8);
            }
        }

        // A command is several cells, of which the first has its address.
        let cells = self.engine.command_bytes() / size_of::<i64>();
        let gain = ((pitch / self.engine.word_bytes()) << ADDRESS_PLACE) as i64;
        let clamp = Map { classes: vec![0], step: Step::Linear(Linear::exact([(1, 0)], indices)) };
        let lines = Linear::exact([(gain, -first * gain), (0, 0)], Range::new(0, (indices.high - first) * gain));
        let spread =
            Map { classes: (0..cells).map(|cell| u32::from(cell > 0)).collect_vec(), step: Step::Linear(lines) };
        let offsets = self.dense_view(pixels * cells, cells, None);
        self.scalar(id, &offsets, |code, elements| {
            code.load(&source, elements.clone().map(|cell| Pick::Element(cell / cells * width)));
            code.map(&clamp, nodes[input].range, elements.clone())?;
            code.map(&spread, indices, elements)
        })?;
        self.network.layers.push(Layer {
            name: nodes[id].name.clone(),
            inputs: vec![Input { buffer: offsets.buffer, rows: Rows::Sliding(Slide::pointwise(pixels)) }],
            output: found.buffer,
            rows: pixels,
            macs: 0,
            work: Work::Lookup(table),
        });
        self.finish(&chain, found);
        Ok(true)
    }
}
