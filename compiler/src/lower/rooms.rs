//! Lowering for writable weights: every value that training changes gets a [`Room`].
//!
//! The first model chooses the rooms. A later one meets them again in the same order, and must fit.

use super::Lowerer;
use super::settle::{Target, writable};
use crate::chain::Chain;
use crate::integer::{Combine, Id, Join, Map, Op, Reduce, Room, Window};
use crate::model::{self, Binary, Model};
use crate::{Error, Range, Result};

/// For each place that can have them, its rooms. None means that it is fixed.
pub type Rooms = Vec<Vec<Room>>;

/// The significant bits of a join's gain that cannot be exact: those of float32.
pub const GAIN_BITS: i32 = 24;
/// Wider tensors are fixed point, which has no zero point.
const QUANTIZED_BITS: u32 = 16;

pub struct Ledger<'a> {
    /// The model before any pass, to which the origins of constants refer.
    pub source: &'a Model,
    pub built: Option<&'a [Vec<Room>]>,
    pub made: Rooms,
}

pub fn misfit(how: impl std::fmt::Display) -> Error {
    Error::new(
        format!("it does not fit the design's hardware: {how}"),
        "give a model with the same layers, widths and kinds of quantizer, or build it afresh with --writable-weights",
    )
}

impl<'a> Ledger<'a> {
    /// The rooms that the hardware has in the next place, unless it is still to be built.
    fn next(&self) -> Result<Option<&'a [Room]>> {
        let next = |built: &'a [Vec<Room>]| built.get(self.made.len()).ok_or_else(|| misfit("it has more layers"));
        Ok(self.built.map(next).transpose()?.map(Vec::as_slice))
    }

    /// The codes that the type of a constant allows, less any zero point.
    fn typed(&self, node: &model::Node) -> Option<Range> {
        let Some((op, inputs)) = node.folded.as_deref() else { return node.dtype.codes() };
        let first = || self.typed(&self.source.nodes[inputs[0]]);
        match op {
            model::Op::Quantize(quantizer) => Some(quantizer.range),
            model::Op::Binary(Binary::Sub | Binary::Add) => {
                first().map(|codes| Range::new(codes.low - codes.high, codes.high - codes.low))
            }
            model::Op::Binary(Binary::Mul | Binary::Div) | model::Op::Reshape | model::Op::Gather { .. } => first(),
            _ => None,
        }
    }
}

impl Lowerer<'_> {
    /// The room for the current node's weights, given the codes that they were found to have.
    pub fn weight_room(&self, found: &[i32]) -> Result<Option<Room>> {
        let Some(ledger) = &self.ledger else { return Ok(None) };
        let room = match ledger.next()? {
            Some([room @ Room::Weights { .. }]) => *room,
            Some(_) => return Err(misfit("the design has no weights here")),
            None => {
                let typed = ledger.typed(&self.model.nodes[self.node().inputs[1]]).filter(|typed| typed.bits() <= 17);
                let own = Range::spanning(found.iter().map(|&code| code.into()));
                let (sign, symmetric) = (Range::new(-1, 1), own.including(-own.low).including(-own.high));
                let codes = typed.unwrap_or(Range::of_type(symmetric.bits().max(2), true));
                let bipolar = typed.is_none_or(|typed| typed == sign) && found.iter().all(|code| code.abs() == 1);
                Room::Weights { codes: if bipolar { sign } else { codes }, bipolar }
            }
        };
        Ok(Some(room))
    }

    pub fn keep_room(&mut self, id: Id, room: Option<Room>) {
        self.graph.nodes[id].room = room;
        self.ledger.iter_mut().for_each(|ledger| ledger.made.push(Vec::from_iter(room)));
    }

    /// Steps that give a quantizer's codes. `None` unless they are writable.
    pub fn writable_codes(&mut self, tensor: Id, target: &Target) -> Result<Option<Id>> {
        let Some(ledger) = &self.ledger else { return Ok(None) };
        let steps = writable::quantize(&self.place(tensor, &target.codes(), ledger.next()?), target)?;
        Ok(Some(self.add_writable(tensor, steps)))
    }

    /// Steps that give fixed point, and its unit. `None` unless they are writable.
    pub fn writable_fixed_point(&mut self, tensor: Id, chain: &Chain, bits: u32) -> Result<Option<(Id, f64)>> {
        let Some(ledger) = &self.ledger else { return Ok(None) };
        let (steps, unit) = writable::widen(&self.place(tensor, chain, ledger.next()?), chain, bits)?;
        Ok(Some((self.add_writable(tensor, steps), unit)))
    }

    /// A layer's channels may be alike in one model, as its biases are before training, and differ in the next.
    fn place<'r>(&self, tensor: Id, chain: &Chain, built: Option<&'r [Room]>) -> writable::Place<'r> {
        let (node, period) = (&self.graph.nodes[tensor], chain.period());
        let after_weights = matches!(self.graph.nodes[self.picked_from(tensor)].room, Some(Room::Weights { .. }));
        let classes = if period > 1 || after_weights { num_integer::lcm(period, node.row) } else { 1 };
        writable::Place { domain: node.range, classes, built }
    }

    fn add_writable(&mut self, tensor: Id, steps: Vec<(Map, Room)>) -> Id {
        self.ledger.iter_mut().for_each(|ledger| ledger.made.push(steps.iter().map(|(_, room)| *room).collect()));
        steps.into_iter().fold(tensor, |input, (map, room)| self.add_map(input, map, Some(room)))
    }

    /// The tensor whose codes this one only picks from.
    fn picked_from(&self, tensor: Id) -> Id {
        let node = &self.graph.nodes[tensor];
        match node.op {
            Op::Gather { .. } | Op::Window(Window { reduce: Reduce::Max, .. }) => self.picked_from(node.inputs[0]),
            _ => tensor,
        }
    }

    /// Codes from one tensor have one scale in every model, as in Softmax.
    pub fn has_writable_gains(&self, [a, b]: [Id; 2]) -> bool {
        self.ledger.is_some() && self.picked_from(a) != self.picked_from(b)
    }

    pub fn join_room(&self, join: &Join, tensors: [Id; 2]) -> Result<Option<Room>> {
        let Some(ledger) = &self.ledger else { return Ok(None) };
        let room = ledger.next()?.map(|built| built.first().copied()).unwrap_or_else(|| {
            let ([mut gains, mut offsets], product) = (Room::of_join(None, join), join.combine == Combine::Mul);
            let gain_bits = if product { 1 } else { GAIN_BITS as u32 };
            if !product {
                gains = [Range::of_type(gain_bits + 2, true); 2];
            }
            for (offsets, bits) in offsets.iter_mut().zip(tensors.map(|tensor| self.range(tensor).bits())) {
                if join.combine != Combine::Add && bits <= QUANTIZED_BITS {
                    *offsets = offsets.union(Range::of_type(gain_bits + bits + 1, true));
                }
            }
            (product || self.has_writable_gains(tensors)).then_some(Room::Join { gains, offsets })
        });
        match room {
            Some(room) if !matches!(room, Room::Join { .. }) => Err(misfit("the design joins no tensors here")),
            Some(room) if !room.holds_join(join) => Err(misfit(format!("it has room for {room}"))),
            _ => Ok(room),
        }
    }
}
