//! What the file says of one layer.

use super::{Bits, Prune};
use crate::format::Stored;
use crate::format::design::target::MemoryKind;
use hwgen_compiler::compress::LayerRequest;
use hwgen_compiler::streaming::design::Pins;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    pub(super) weight_bits: Option<Bits>,
    pub(super) activation_bits: Option<Bits>,
    pub(super) prune: Option<Prune>,
    pub(super) pe: Option<usize>,
    pub(super) simd: Option<usize>,
    pub(super) groups: Option<usize>,
    pub(super) taps: Option<[usize; 2]>,
    pub(super) pixels: Option<usize>,
    pub(super) slots: Option<bool>,
    pub(super) copy_lanes: Option<usize>,
    pub(super) sparse_lanes: Option<usize>,
    pub(super) sparse_block: Option<usize>,
    pub(super) weight_memory: Option<MemoryKind>,
    pub(super) buffer_memory: Option<MemoryKind>,
}

impl Layer {
    pub(super) fn request_for(&self) -> LayerRequest {
        LayerRequest {
            weight_bits: self.weight_bits.map(|bits| bits.0),
            activation_bits: self.activation_bits.map(|bits| bits.0),
            prune: self.prune.map(|prune| prune.0),
        }
    }

    pub(super) fn compresses(&self) -> bool {
        self.weight_bits.or(self.activation_bits).is_some() || self.prune.is_some()
    }

    pub(super) fn pins(&self) -> Pins {
        let Self {
            pe,
            simd,
            groups,
            taps,
            pixels,
            slots,
            copy_lanes,
            sparse_lanes,
            sparse_block,
            weight_memory,
            buffer_memory,
            ..
        } = *self;
        let [weight_memory, buffer_memory] = [weight_memory, buffer_memory].map(Stored::load);
        Pins {
            pe,
            simd,
            groups,
            taps,
            pixels,
            slots,
            copy_lanes,
            sparse_lanes,
            sparse_block,
            weight_memory,
            buffer_memory,
        }
    }

    pub(super) fn with(
        self,
        Pins {
            pe,
            simd,
            groups,
            taps,
            pixels,
            slots,
            copy_lanes,
            sparse_lanes,
            sparse_block,
            weight_memory,
            buffer_memory,
        }: Pins,
    ) -> Self {
        let [weight_memory, buffer_memory] = [&weight_memory, &buffer_memory].map(Stored::store);
        Self {
            pe,
            simd,
            groups,
            taps,
            pixels,
            slots,
            copy_lanes,
            sparse_lanes,
            sparse_block,
            weight_memory,
            buffer_memory,
            ..self
        }
    }
}
