//! Packed weight memories.

use crate::Range;
use crate::ir::integer::Capacity;
use bitvec::prelude::*;

/// `words` words of `fields` weights each, packed from the lowest bit with no gaps.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub words: usize,
    pub fields: usize,
    pub range: Range,
    /// Every weight is -1 or +1, stored as 0 or 1.
    pub bipolar: bool,
    /// A host can put any weights of the range in their place.
    pub writable: bool,
    pub bytes: Vec<u8>,
}

impl Image {
    pub fn pack(weights: &[i32], fields: usize) -> Self {
        Self::pack_in(None, weights, fields)
    }

    pub fn pack_in(capacity: Option<Capacity>, weights: &[i32], fields: usize) -> Self {
        let (range, bipolar) = Self::codes(capacity, weights);
        let writable = capacity.is_some();
        let mut image = Self { words: weights.len() / fields, fields, range, bipolar, writable, bytes: Vec::new() };
        if image.field_bits() == u8::BITS {
            return Self { bytes: weights.iter().map(|&weight| weight as u8).collect(), ..image };
        }
        let mut bytes = vec![0u8; image.byte_count()];
        for (field, &weight) in bytes.view_bits_mut::<Lsb0>().chunks_mut(image.field_bits() as usize).zip(weights) {
            field.store_le(if bipolar { i32::from(weight > 0) } else { weight });
        }
        image.bytes = bytes;
        image
    }

    /// The range that is stored, and whether it is bipolar.
    pub fn codes(capacity: Option<Capacity>, weights: &[i32]) -> (Range, bool) {
        let (range, bipolar) = match capacity {
            Some(Capacity::Weights { codes, bipolar }) => (codes, bipolar),
            _ => (
                Range::spanning(weights.iter().map(|&weight| weight.into())),
                weights.iter().all(|weight| weight.abs() == 1),
            ),
        };
        (range.including(0), bipolar)
    }

    /// Of one weight.
    pub fn bits(capacity: Option<Capacity>, weights: &[i32]) -> u32 {
        let (range, bipolar) = Self::codes(capacity, weights);
        if bipolar { 1 } else { range.bits() }
    }

    pub fn field_bits(&self) -> u32 {
        if self.bipolar { 1 } else { self.range.bits() }
    }

    fn byte_count(&self) -> usize {
        self.words.saturating_mul(self.fields).saturating_mul(self.field_bits() as usize).div_ceil(8)
    }

    pub fn is_well_formed(&self) -> bool {
        self.field_bits() < 32 && self.bytes.len() == self.byte_count()
    }

    /// One whose weight is always zero is not built.
    pub fn multipliers(&self) -> u64 {
        let values = self.values();
        let is_built =
            |&field: &usize| self.writable || values[field..].iter().step_by(self.fields).any(|&weight| weight != 0);
        (0..self.fields).filter(is_built).count() as u64
    }

    pub fn values(&self) -> Vec<i32> {
        let fields = self.bytes.view_bits::<Lsb0>().chunks(self.field_bits() as usize).take(self.words * self.fields);
        match (self.bipolar, self.range.signed()) {
            (true, _) => fields.map(|field| if field[0] { 1 } else { -1 }).collect(),
            (_, true) if self.field_bits() == u8::BITS => self.bytes.iter().map(|&byte| (byte as i8).into()).collect(),
            (_, true) => fields.map(|field| field.load_le::<i32>()).collect(),
            (_, false) => fields.map(|field| field.load_le::<u32>() as i32).collect(),
        }
    }
}
