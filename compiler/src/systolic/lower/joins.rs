//! Sums and products of two tensors, as passes where they have that form.

use super::requantizer::Line;
use super::sums::Sums;
use super::view::{bias_of, wide_bias_of};
use super::{Cell, Lowerer, View};
use crate::ir::integer::{Combine, Id, Join, Op};
use crate::systolic::isa::{FACTORS, Instruction, Mode};
use crate::systolic::network::{Input, Rows};
use crate::{Range, Result};

/// What [`Instruction::offsets`] hold.
const OFFSETS: Range = Range::of_type(10, true);

impl Lowerer<'_> {
    pub fn join(&mut self, id: Id, join: &Join) -> Result<()> {
        if self.matrix_product(id, join)? || self.summed_squares(id, join)? {
            return Ok(());
        }
        let inputs = [0, 1].map(|side| self.graph.nodes[id].inputs[side]);
        let form = |own: &Self, views: &[Option<View>; 2]| {
            [[0, 1], [1, 0]].into_iter().find_map(|sides| {
                let sums = own.pair(id, join, sides, views)?;
                if join.combine == Combine::Add {
                    return own.requantized_sum(id, sums);
                }
                let (requantizer, chain) = own.requantizer(id, &sums)?;
                Some((sums, requantizer, chain))
            })
        };
        let mut found = form(self, &inputs.map(|input| self.array_view(input)));
        if found.is_none() {
            // First with views that stand for the moved operands, so that nothing is moved in vain.
            let sources = [self.source(inputs[0])?, self.source(inputs[1])?];
            let placed = inputs.iter().find_map(|&input| self.array_view(input));
            let channels = placed.map_or(self.graph.nodes[id].row, |view| view.places.len());
            let is_wide = sources.iter().any(|source| source.view.apart().is_some());
            let plain = self.digit_view(self.graph.nodes[id].elements, channels, 1 + usize::from(is_wide), 0);
            let pitch = self.network.buffers[plain.buffer].pitch;
            let is_plain = |view: &View| {
                (&view.places, view.cell, self.network.buffers[view.buffer].pitch) == (&plain.places, plain.cell, pitch)
            };
            let kept = inputs.map(|input| self.array_view(input).filter(is_plain));
            let may_move = join.combine == Combine::Add || join.combine == Combine::Mul && !is_wide;
            let movers =
                [0, 1].map(|side| (may_move && kept[side].is_none()).then(|| self.moving(&sources[side], channels))?);
            let bias = |side: usize| if is_wide { wide_bias_of } else { bias_of }(self.graph.nodes[inputs[side]].range);
            let biases = [0, 1].map(bias);
            let planned = [0, 1].map(|side| {
                let moved = movers[side].as_ref().and(biases[side]).map(|bias| View { bias, ..plain.clone() });
                kept[side].clone().or(moved)
            });
            if form(self, &planned).is_some() {
                let mut views = kept;
                for (side, sums) in movers.into_iter().enumerate().filter_map(|(side, sums)| Some((side, sums?))) {
                    let line = Line::identity(self.graph.nodes[inputs[side]].range);
                    views[side] = biases[side].map(|bias| self.through_line(id, sums, line, (is_wide, bias)));
                }
                found = form(self, &views);
            }
        }
        let Some((sums, requantizer, chain)) = found else {
            return if self.wide_product(id, join)? { Ok(()) } else { self.scalar_join(id, join) };
        };
        self.requantize(&chain, sums, requantizer);
        Ok(())
    }

    /// With the operands in this order. The second may be a gate: one pixel that stands for all.
    fn pair(&self, id: Id, join: &Join, sides: [usize; 2], views: &[Option<View>; 2]) -> Option<Sums> {
        let inputs = sides.map(|side| self.graph.nodes[id].inputs[side]);
        let view = views[sides[0]].clone()?;
        let gate = self.gate(inputs[1], &view).filter(|_| join.combine == Combine::Mul);
        let other = gate.clone().or_else(|| views[sides[1]].clone())?;
        let [pitch, other_pitch] = [&view, &other].map(|view| self.network.buffers[view.buffer].pitch);
        let gains = sides.map(|side| join.gains[side]);
        let offsets = [0, 1].map(|index| gains[index] * [&view, &other][index].bias + join.offsets[sides[index]]);
        let is_a_factor = |index: usize| {
            let Range { low, high } = self.graph.nodes[inputs[index]].range;
            let fits = [low, high].iter().all(|code| FACTORS.contains(code + join.offsets[sides[index]]));
            OFFSETS.contains(offsets[index]) && (fits || !self.engine.gathers())
        };
        let mode =
            match join.combine {
                _ if (&view.places, view.cell, pitch) != (&other.places, other.cell, other_pitch) => return None,
                Combine::Add => Mode::Add,
                Combine::Mul if view.cell == Cell::Byte && gains == [1, 1] && (0..2).all(is_a_factor) => {
                    if gate.is_some() { Mode::Scale } else { Mode::Product }
                }
                _ => return None,
            };
        let mut sums = self.elementwise(&view, mode, if mode == Mode::Scale { 1 } else { 2 });
        let rows = if gate.is_some() { Rows::All } else { sums.inputs[0].rows.clone() };
        sums.inputs.push(Input { buffer: other.buffer, rows });
        let empty = Instruction::default();
        let (template, gain, constant) = match mode {
            Mode::Add => (Instruction { gain: gains[0], ..empty }, gains[1], offsets[0] + offsets[1]),
            Mode::Scale => (Instruction { offsets: [offsets[1], offsets[0]], ..empty }, 1, 0),
            _ => (Instruction { offsets, ..empty }, 1, 0),
        };
        let [gains, constants] = [gain, constant].map(|each| vec![each; view.places.len()]);
        Some(Sums { template, gains, constants, ..sums })
    }

    fn gate(&self, id: Id, like: &View) -> Option<View> {
        let node = &self.graph.nodes[id];
        let Op::Gather { sources, .. } = &node.op else { return None };
        let channels = like.places.len();
        let repeats =
            sources.sources().into_iter().enumerate().all(|(index, source)| source as usize == index % channels);
        self.array_view(node.inputs[0]).filter(|view| repeats && self.network.buffers[view.buffer].pixels == 1)
    }
}
