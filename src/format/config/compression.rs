//! The widths and the pruning that a configuration asks for.

use super::{Bits, Config, Layer};
use hwgen_compiler::Result;
use hwgen_compiler::compress::{Request, names};
use hwgen_compiler::onnx::proto::ModelProto;
use std::collections::BTreeMap;

const DEFAULT_MAX_ERROR: f64 = 0.02;

impl Config {
    /// For all layers.
    pub fn has_widths(&self) -> bool {
        self.bits.or(self.weight_bits).or(self.activation_bits).is_some() || self.max_error.is_some()
    }

    /// Whether anything here needs calibration data.
    pub fn compresses(&self) -> bool {
        let all = self.for_all_layers();
        all.compresses() || self.max_error.is_some() || self.compresses_by_name()
    }

    pub fn compresses_by_name(&self) -> bool {
        !self.tensor_bits.is_empty() || self.layer.values().any(Layer::compresses)
    }

    fn for_all_layers(&self) -> Layer {
        Layer {
            weight_bits: self.weight_bits.or(self.bits),
            activation_bits: self.activation_bits.or(self.bits),
            prune: self.prune,
            ..Layer::default()
        }
    }

    /// Without what needs calibration data.
    pub fn without_compression(self) -> Self {
        let layer =
            self.layer.iter().map(|(name, layer)| (name.clone(), Layer::default().with(layer.pins()))).collect();
        let cut = self.cut();
        let Self { name, cycles, fps, multipliers, device, clock, no_dsp, bus_width, writable_weights, .. } = self;
        Self {
            name,
            cycles,
            fps,
            latency: self.latency,
            multipliers,
            device,
            board: self.board,
            clock,
            no_dsp,
            bus_width,
            writable_weights,
            layer,
            ..Self::default().with_cut(&cut)
        }
    }

    /// With the widths for one float model given to the same places in another, whose exporter chose other names.
    /// Pruning is left behind, since writable hardware gains nothing by it.
    pub fn moved(self, from: &ModelProto, to: &ModelProto) -> Result<Self> {
        let [old_layers, old_tensors] = names(from)?;
        let [layers, tensors] = names(to)?;
        let mut moved = Self {
            layer: self.clone().without_compression().layer,
            tensor_bits: BTreeMap::new(),
            prune: None,
            ..self.clone()
        };
        for (old, name) in old_layers.iter().zip(layers).filter_map(|(old, name)| Some((self.layer.get(old)?, name))) {
            let own = moved.layer.entry(name).or_default();
            *own = Layer { prune: None, ..old.with(own.pins()) };
        }
        moved.tensor_bits.extend(
            old_tensors.iter().zip(tensors).filter_map(|(old, name)| Some((name, *self.tensor_bits.get(old)?))),
        );
        Ok(moved)
    }

    /// A systolic engine has 8 bits wherever no width is given, unless a limit on the error asks for a search.
    pub fn systolic_request(&self) -> Request {
        let eight = self.bits.or(self.max_error.is_none().then_some(Bits(8)));
        let [weight_bits, activation_bits] = [self.weight_bits, self.activation_bits].map(|own| own.or(eight));
        Request { is_systolic: true, ..Self { weight_bits, activation_bits, ..self.clone() }.request() }
    }

    pub fn request(&self) -> Request {
        Request {
            all: self.for_all_layers().request_for(),
            layers: self
                .layer
                .iter()
                .filter(|(_, layer)| layer.compresses())
                .map(|(name, layer)| (name.clone(), layer.request_for()))
                .collect(),
            tensors: self.tensor_bits.iter().map(|(name, bits)| (name.clone(), bits.0)).collect(),
            max_error: self.max_error.unwrap_or(DEFAULT_MAX_ERROR),
            states: self.state.keys().cloned().collect(),
            is_systolic: false,
            is_writable: self.writable_weights == Some(true),
        }
    }
}
