//! The configuration file: goals, widths and folding. Its keys are a promise to users.

use hwgen_compiler::compress::{BITS, Pruning, Request, Summary, Wishes};
use hwgen_compiler::design::{Design, MemoryKind};
use hwgen_compiler::plan::Pins;
use hwgen_compiler::{Context, Error, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT: u32 = 1;
const DEFAULT_MAX_ERROR: f64 = 0.02;
const HEADER: &str = "# Reproduces this design: give it to `hwgen build --config`, with the same model and calibration data.\n# Remove a key to have it chosen again.\n\n";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub format: Option<u32>,
    pub cycles: Option<u64>,
    pub fps: Option<f64>,
    pub multipliers: Option<u64>,
    pub device: Option<String>,
    pub clock: Option<f64>,
    pub no_dsp: Option<bool>,
    pub bits: Option<Bits>,
    pub weight_bits: Option<Bits>,
    pub activation_bits: Option<Bits>,
    pub max_error: Option<f64>,
    pub prune: Option<Prune>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tensor_bits: BTreeMap<String, Bits>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub layer: BTreeMap<String, Layer>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    weight_bits: Option<Bits>,
    activation_bits: Option<Bits>,
    prune: Option<Prune>,
    pe: Option<usize>,
    simd: Option<usize>,
    groups: Option<usize>,
    taps: Option<[usize; 2]>,
    pixels: Option<usize>,
    slots: Option<bool>,
    copy_lanes: Option<usize>,
    sparse_lanes: Option<usize>,
    weight_memory: Option<MemoryKind>,
    buffer_memory: Option<MemoryKind>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct Bits(u32);

impl TryFrom<u32> for Bits {
    type Error = String;

    fn try_from(bits: u32) -> std::result::Result<Self, String> {
        if BITS.contains(&bits) {
            Ok(Self(bits))
        } else {
            Err(format!("a width is {} to {} bits", BITS.start(), BITS.end()))
        }
    }
}

impl std::str::FromStr for Bits {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        text.parse().unwrap_or(0).try_into()
    }
}

/// A number or a string in the file.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub struct Prune(pub Pruning);

impl TryFrom<toml::Value> for Prune {
    type Error = String;

    fn try_from(value: toml::Value) -> std::result::Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map(Self)
    }
}

impl From<Prune> for String {
    fn from(prune: Prune) -> Self {
        prune.0.to_string()
    }
}

impl Layer {
    fn wishes(&self) -> Wishes {
        Wishes {
            weight_bits: self.weight_bits.map(|bits| bits.0),
            activation_bits: self.activation_bits.map(|bits| bits.0),
            prune: self.prune.map(|prune| prune.0),
        }
    }

    fn compresses(&self) -> bool {
        self.weight_bits.or(self.activation_bits).is_some() || self.prune.is_some()
    }

    fn pins(&self) -> Pins {
        let Self {
            pe, simd, groups, taps, pixels, slots, copy_lanes, sparse_lanes, weight_memory, buffer_memory, ..
        } = *self;
        Pins { pe, simd, groups, taps, pixels, slots, copy_lanes, sparse_lanes, weight_memory, buffer_memory }
    }

    fn with(
        self,
        Pins { pe, simd, groups, taps, pixels, slots, copy_lanes, sparse_lanes, weight_memory, buffer_memory }: Pins,
    ) -> Self {
        Self { pe, simd, groups, taps, pixels, slots, copy_lanes, sparse_lanes, weight_memory, buffer_memory, ..self }
    }
}

/// Windows editors save UTF-16 as "Unicode", and put a mark before UTF-8.
fn text(bytes: &[u8]) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect_vec()).ok()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes.into()).ok(),
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
        let parse = || {
            let text = text(&bytes).ok_or_else(|| Error::new("it is not UTF-8 text", "save it as UTF-8"))?;
            let invalid = |error: toml::de::Error| {
                Error::new(
                    error.to_string().trim_end(),
                    "correct that line; hwgen.toml in any design folder is an example",
                )
            };
            // The version comes first: a newer file has keys that this one does not know.
            match toml::from_str::<toml::Table>(&text).map_err(invalid)?.get("format").and_then(toml::Value::as_integer)
            {
                Some(format) if format != i64::from(FORMAT) => Err(Error::new(
                    format!("it has format {format}, and this hwgen reads format {FORMAT}"),
                    "use a newer hwgen",
                )),
                _ => toml::from_str(&text).map_err(invalid),
            }
        };
        parse().within(|| path.display())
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

    pub fn request(&self) -> Request {
        Request {
            all: self.for_all_layers().wishes(),
            layers: self
                .layer
                .iter()
                .filter(|(_, layer)| layer.compresses())
                .map(|(name, layer)| (name.clone(), layer.wishes()))
                .collect(),
            tensors: self.tensor_bits.iter().map(|(name, bits)| (name.clone(), bits.0)).collect(),
            max_error: self.max_error.unwrap_or(DEFAULT_MAX_ERROR),
        }
    }

    pub fn pins(&self) -> BTreeMap<String, Pins> {
        self.layer.iter().map(|(name, layer)| (name.clone(), layer.pins())).collect()
    }

    /// The file that gives this design again. Refuses names that turned out to belong to nothing.
    pub fn reproducing(&self, design: &Design, summary: Option<&Summary>) -> Result<String> {
        let (mut layer, mut tensor_bits) = (BTreeMap::<String, Layer>::new(), BTreeMap::new());
        for found in summary.iter().flat_map(|summary| &summary.layers) {
            let (weight_bits, activation_bits) = (Some(Bits(found.weight_bits)), found.activation_bits.map(Bits));
            let prune = self.layer.get(&found.name).and_then(|own| own.prune);
            layer.insert(found.name.clone(), Layer { weight_bits, activation_bits, prune, ..Layer::default() });
        }
        tensor_bits.extend(
            summary.iter().flat_map(|summary| &summary.tensors).map(|tensor| (tensor.name.clone(), Bits(tensor.bits))),
        );

        for (name, pins) in &design.recipe.layers {
            let entry = layer.entry(name.clone()).or_default();
            *entry = entry.with(*pins);
        }
        Error::check_names("layer", self.layer.keys(), &layer.keys().collect_vec())?;

        let config = Self {
            format: Some(FORMAT),
            cycles: Some(design.recipe.cycles.min(i64::MAX as u64)),
            device: design.device.clone(),
            clock: Some(design.technology.clock_mhz),
            no_dsp: self.no_dsp,
            prune: self.prune,
            tensor_bits,
            layer,
            ..Self::default()
        };
        Ok(HEADER.to_owned() + &toml::to_string(&config).map_err(Error::internal)?)
    }
}
