//! What the user asks for: widths, pruning and the error to stay within.

use std::collections::BTreeMap;
use std::fmt;

pub const BITS: std::ops::RangeInclusive<u32> = 2..=16;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// For every layer that does not say otherwise. A width that is not given is chosen.
    pub all: LayerRequest,
    pub layers: BTreeMap<String, LayerRequest>,
    /// The widths of quantized tensors, by name.
    pub tensors: BTreeMap<String, u32>,
    pub max_error: f64,
    /// Inputs that are zero after a reset, whatever the calibration data holds.
    pub states: Vec<String>,
    /// The hardware is to take other weights later, so its form must depend on these as little as it can.
    pub is_writable: bool,
    /// The array pays by the byte, and is slow where a curve takes a wide sum, or where a table or a sum has a scale for
    /// each channel.
    pub is_systolic: bool,
}

/// What is asked of one layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct LayerRequest {
    pub weight_bits: Option<u32>,
    /// Of the layer's input.
    pub activation_bits: Option<u32>,
    pub prune: Option<Pruning>,
}

/// What decides where the quantizers go.
#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Other,
    Systolic,
    /// Tensors may be bytes, by which the vector unit looks curves up.
    SystolicWithTables,
}

impl Request {
    pub(super) fn engine(&self) -> Engine {
        match self.all.activation_bits {
            _ if !self.is_systolic => Engine::Other,
            Some(bits) if bits > u8::BITS => Engine::Systolic,
            _ => Engine::SystolicWithTables,
        }
    }

    /// The layer's own settings, and those for all layers where it has none.
    pub(super) fn for_layer(&self, layer: &str) -> LayerRequest {
        let own = self.layers.get(layer).copied().unwrap_or_default();
        LayerRequest {
            weight_bits: own.weight_bits.or(self.all.weight_bits),
            activation_bits: own.activation_bits.or(self.all.activation_bits),
            prune: own.prune.or(self.all.prune),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pruning {
    /// This share of each layer's weights, the smallest.
    Magnitude(f64),
    /// Keeps the largest `keep` of every `of` weights of a filter: along its channels, or if `flat`, as ONNX stores it.
    Pattern { keep: usize, of: usize, flat: bool },
    /// This share of each layer's filters, those of least norm.
    Channels(f64),
}

impl std::str::FromStr for Pruning {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let share = |text: &str| text.trim().parse().ok().filter(|share| (0.0..1.0).contains(share));
        let pattern = |text: &str, flat: bool| {
            let (keep, of) = text.split_once(':')?;
            let (keep, of) = (keep.parse().ok()?, of.parse().ok()?);
            (1..=of).contains(&keep).then_some(Self::Pattern { keep, of, flat })
        };
        let parsed = match text.split_once(':') {
            None => share(text).map(Self::Magnitude),
            Some(("channels", text)) => share(text).map(Self::Channels),
            Some(("flat", text)) => pattern(text, true),
            Some(_) => pattern(text, false),
        };
        parsed.ok_or_else(|| {
            "give a share below 1 such as 0.7, a pattern such as 2:4, or a share of channels such as channels:0.25"
                .into()
        })
    }
}

impl fmt::Display for Pruning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Magnitude(share) => write!(f, "{share}"),
            Self::Pattern { keep, of, flat } => write!(f, "{}{keep}:{of}", if *flat { "flat:" } else { "" }),
            Self::Channels(share) => write!(f, "channels:{share}"),
        }
    }
}
