//! Concat: several layers write one buffer, each its own channels or its own pixels.

use super::requantizer::Line;
use super::scalar_code::{Pick, Source};
use super::sums::Sums;
use super::view::{bias_of, wide_bias_of};
use super::walks::Part;
use super::{Cell, Lowerer, View};
use crate::Result;
use crate::ir::integer::Id;
use crate::systolic::isa::Mode;
use crate::systolic::network::Work;
use itertools::Itertools;

impl Lowerer<'_> {
    /// Takes a Concat whose parts follow each other as whole pixels, so that it can be read in bands.
    fn concat_pixels(&mut self, id: Id, chunks: &[usize]) -> Result<bool> {
        let node = &self.graph.nodes[id];
        let sources: Vec<Source> = node.inputs.iter().map(|&input| self.source(input)).try_collect()?;
        let own_channels = sources.iter().map(|source| source.view.places.len()).all_equal_value().ok();
        let suits = |&channels: &usize| chunks.iter().all(|chunk| chunk.is_multiple_of(channels));
        let channels = own_channels.into_iter().chain([node.row]).find(suits);
        let is_of_pixels = |&channels: &usize| {
            chunks.iter().sum::<usize>() == node.elements && chunks.iter().any(|&chunk| chunk > channels)
        };
        let is_wide = bias_of(node.range).is_none();
        let bias = if is_wide { wide_bias_of(node.range).filter(|_| self.engine.wide) } else { bias_of(node.range) };
        let Some((channels, bias)) = channels.filter(is_of_pixels).zip(bias) else { return Ok(false) };
        let mut end = 0;
        let movers = sources.iter().zip(chunks).map(|(source, chunk)| {
            let own = end..end + chunk / channels;
            end = own.end;
            let parts = |pixel: usize, channel: usize, parts: &mut Vec<(Part, i64)>| {
                parts.push((self.part(source, Pick::Element((pixel - own.start) * channels + channel)), 1));
            };
            let shape = (node.elements / channels, (0..channels).collect());
            self.walking_some(&source.view, shape, own.clone(), node.elements * chunks.len(), parts)
        });
        let Some(movers) = movers.collect::<Option<Vec<Sums>>>() else { return Ok(false) };
        let mut joined: Option<View> = None;
        for sums in movers {
            let part = self.through_line(id, sums, Line::identity(node.range), (is_wide, bias));
            let buffer = joined.get_or_insert(part).buffer;
            self.network.layers.last_mut().into_iter().for_each(|layer| layer.output = buffer);
        }
        joined.into_iter().for_each(|view| self.finish(&[id], view));
        Ok(true)
    }

    /// The layers just before write their parts in place, and the other parts are copied.
    pub fn concat(&mut self, id: Id, chunks: &[usize]) -> Result<()> {
        if self.concat_pixels(id, chunks)? {
            return Ok(());
        }
        let node = &self.graph.nodes[id];
        let views = node.inputs.iter().zip(chunks);
        let views = views
            .map(|(&input, &chunk)| self.array_view(input).filter(|view| view.places.len() == chunk))
            .collect_vec();
        let is_wide = bias_of(node.range).is_none() || views.iter().flatten().any(|view| view.apart().is_some());
        let bias = if is_wide { wide_bias_of(node.range).filter(|_| self.engine.wide) } else { bias_of(node.range) };
        let mut movers = Vec::new();
        for ((&input, &chunk), view) in node.inputs.iter().zip(chunks).zip(&views) {
            // A part that is a few channels of a wider tensor is closed up.
            let compact = chunk.next_multiple_of(self.engine.word_bytes());
            let is_compact = |view: &&View| view.apart().unwrap_or(self.network.buffers[view.buffer].pitch) <= compact;
            let closed = if view.as_ref().filter(is_compact).is_some() {
                None
            } else {
                self.moving(&self.source(input)?, chunk)
            };
            movers.push(closed.or_else(|| view.as_ref().map(|view| self.elementwise(view, Mode::Sum, 1))));
        }
        let Some((movers, bias)) = movers.into_iter().collect::<Option<Vec<Sums>>>().zip(bias) else {
            return self.scalar_concat(id, chunks);
        };
        let layers = &self.network.layers;
        let mut kept = vec![None; views.len()];
        for layer in layers.iter().rev() {
            let alone = layers.iter().filter(|other| other.output == layer.output).count() == 1
                && layers.iter().flat_map(|other| &other.inputs).all(|input| input.buffer != layer.output)
                && self.views.values().filter(|view| view.buffer == layer.output).count() == 1;
            let suits = |(index, view): (usize, &Option<View>)| {
                let view = view.as_ref().filter(|view| view.buffer == layer.output && view.bias == bias)?;
                let Work::Passes(passes) = &layer.work else { return None };
                let is_alike = view.apart().is_some() == is_wide && (passes.template.wide == 1) == is_wide;
                (alone && is_alike && self.only_reader(node.inputs[index]).is_some()).then_some(index)
            };
            let Some(index) = views.iter().enumerate().find_map(suits) else { break };
            kept[index] = views[index].clone();
        }
        let copy = |(kept, sums): (Option<View>, Sums)| {
            kept.unwrap_or_else(|| self.through_line(id, sums, Line::identity(node.range), (is_wide, bias)))
        };
        let parts = kept.into_iter().zip(movers).map(copy).collect_vec();
        let sizes =
            parts.iter().map(|part| part.apart().unwrap_or(self.network.buffers[part.buffer].pitch)).collect_vec();
        let first = &self.network.buffers[parts[0].buffer];
        let apart: usize = sizes.iter().sum();
        let pitch = apart << usize::from(is_wide);
        let mut places = Vec::new();
        let buffer = self.buffer(first.pixels, pitch, first.width);
        for (index, part) in parts.iter().enumerate() {
            let offset: usize = sizes[..index].iter().sum();
            places.extend(part.places.iter().map(|place| offset + place));
            for layer in self.network.layers.iter_mut().filter(|layer| layer.output == part.buffer) {
                if let Work::Passes(passes) = &mut layer.work {
                    layer.output = buffer;
                    (passes.output_pitch, passes.output_apart, passes.offset) = (pitch, apart, offset);
                }
            }
        }
        let cell = if is_wide { Cell::Digits { count: 2, apart } } else { Cell::Byte };
        self.finish(&[id], View { buffer, places, bias, cell });
        Ok(())
    }
}
