//! The configuration file: goals, widths and folding. Its keys are a promise to users.

mod compression;
mod goal;
mod layer;
mod values;

pub use layer::Layer;
pub use values::{Bits, Prune, Shape};

use super::design::target::Split;
use super::{Stored, board, toml_file};
use hwgen_compiler::compress::{Pruning, Summary};
use hwgen_compiler::cut::Cut;
use hwgen_compiler::ir::model::Model;
use hwgen_compiler::streaming::design::{Design, Pins};
use hwgen_compiler::{Error, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT: u32 = 2;
const HEADER: &str = "# Reproduces this design: give it to `hwgen build --config`, with the same model and calibration data.\n# Remove a key to have it chosen again.\n\n";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub format: Option<u32>,
    pub name: Option<String>,
    pub cycles: Option<u64>,
    pub stage_cycles: Option<u64>,
    pub fps: Option<f64>,
    pub latency: Option<u64>,
    pub multipliers: Option<u64>,
    pub device: Option<String>,
    pub board: Option<String>,
    pub parts: Option<usize>,
    pub split: Option<Split>,
    pub link_width: Option<usize>,
    pub link_delay: Option<u32>,
    pub clock: Option<f64>,
    pub no_dsp: Option<bool>,
    pub bus_width: Option<usize>,
    pub writable_weights: Option<bool>,
    pub bits: Option<Bits>,
    pub weight_bits: Option<Bits>,
    pub activation_bits: Option<Bits>,
    pub max_error: Option<f64>,
    pub prune: Option<Prune>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub until: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shape: BTreeMap<String, Shape>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub state: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tensor_bits: BTreeMap<String, Bits>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub layer: BTreeMap<String, Layer>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let mut config: Self =
            toml_file::read(path, FORMAT, "correct that line; hwgen.toml in any design folder is an example")?;
        config.device.iter_mut().chain(&mut config.board).for_each(|given| board::beside(path, given));
        Ok(config.migrated())
    }

    /// In format 1, a pattern of zeros ran along the filter as ONNX stores it.
    fn migrated(mut self) -> Self {
        let prunings = self.layer.values_mut().map(|layer| &mut layer.prune).chain([&mut self.prune]);
        for Prune(pruning) in prunings.flatten().filter(|_| self.format == Some(1)) {
            if let Pruning::Pattern { flat, .. } = pruning {
                *flat = true;
            }
        }
        self
    }

    /// These settings, and the file's where they say nothing. Any goal of pace here replaces all of the file's.
    pub fn over(self, file: Self) -> Self {
        let pace = if self.has_pace() { &self } else { &file };
        Self {
            cycles: pace.cycles,
            stage_cycles: pace.stage_cycles,
            fps: pace.fps,
            latency: pace.latency,
            multipliers: pace.multipliers,
            name: self.name.or(file.name),
            device: self.device.or(file.device),
            board: self.board.or(file.board),
            parts: self.parts.or(file.parts),
            split: self.split.or(file.split),
            link_width: self.link_width.or(file.link_width),
            link_delay: self.link_delay.or(file.link_delay),
            clock: self.clock.or(file.clock),
            no_dsp: self.no_dsp.or(file.no_dsp),
            bus_width: self.bus_width.or(file.bus_width),
            writable_weights: self.writable_weights.or(file.writable_weights),
            weight_bits: self.weight_bits.or(self.bits).or(file.weight_bits),
            activation_bits: self.activation_bits.or(self.bits).or(file.activation_bits),
            max_error: self.max_error.or(file.max_error),
            prune: self.prune.or(file.prune),
            state: if self.state.is_empty() { file.state } else { self.state },
            from: if self.from.is_empty() { file.from } else { self.from },
            until: if self.until.is_empty() { file.until } else { self.until },
            shape: file.shape.into_iter().chain(self.shape).collect(),
            ..file
        }
    }

    pub fn cut(&self) -> Cut {
        let shapes = self.shape.iter().map(|(name, shape)| (name.clone(), shape.0.clone())).collect();
        Cut { shapes, from: self.from.clone(), until: self.until.clone() }
    }

    pub fn with_cut(self, cut: &Cut) -> Self {
        let shape = cut.shapes.iter().map(|(name, sizes)| (name.clone(), Shape(sizes.clone()))).collect();
        Self { shape, from: cut.from.clone(), until: cut.until.clone(), ..self }
    }

    pub fn has_pace(&self) -> bool {
        self.cycles.or(self.stage_cycles).or(self.latency).or(self.multipliers).is_some() || self.fps.is_some()
    }

    /// By layer.
    pub fn pins(&self) -> BTreeMap<String, Pins> {
        self.layer.iter().map(|(name, layer)| (name.clone(), layer.pins())).collect()
    }

    /// For an architecture that folds no layer, and so would not notice a wrong name.
    pub fn check_layer_names(&self, model: &Model) -> Result<()> {
        let given = self
            .layer
            .keys()
            .map(|name| name.rsplit_once('#').map_or(name.as_str(), |(name, _)| name).into())
            .collect_vec();
        Error::check_names("layer", &given, &model.nodes.iter().map(|node| &node.name).collect_vec())
    }

    /// The file that gives this design again. Refuses names that turned out to belong to nothing.
    pub fn reproducing(&self, design: &Design, summary: Option<&Summary>) -> Result<String> {
        let mut layer = BTreeMap::<String, Layer>::new();
        let mut tensor_bits = BTreeMap::new();
        for found in summary.iter().flat_map(|summary| &summary.layers) {
            let weight_bits = Some(Bits(found.weight_bits));
            let activation_bits = found.activation_bits.map(Bits);
            let prune = self.layer.get(&found.name).and_then(|own| own.prune);
            layer.insert(found.name.clone(), Layer { weight_bits, activation_bits, prune, ..Layer::default() });
        }
        tensor_bits.extend(
            summary.iter().flat_map(|summary| &summary.tensors).map(|tensor| (tensor.name.clone(), Bits(tensor.bits))),
        );

        for (name, pins) in &design.folding.layers {
            let entry = layer.entry(name.clone()).or_default();
            *entry = entry.with(*pins);
        }
        Error::check_names("layer", self.layer.keys(), &layer.keys().collect_vec())?;

        let pace = Some(design.folding.cycles.min(i64::MAX as u64));
        let [device, board] = self.platform()?.names();
        let parts = design.partition.as_ref().map(|partition| partition.parts);
        // A loop, a link or copies make the interval differ from the stages' pace.
        let of_stages = design.has_feedback() || parts.is_some();
        let config = Self {
            format: Some(FORMAT),
            name: design.top.clone(),
            cycles: pace.filter(|_| !of_stages),
            stage_cycles: pace.filter(|_| of_stages),
            latency: design.deadline.map(|deadline| deadline.cycles),
            state: design.host.states.clone(),
            device,
            board,
            parts: parts.map(|parts| parts.count),
            split: parts.map(|parts| Stored::store(&parts.split)),
            link_width: parts.map(|parts| parts.link_width),
            link_delay: parts.map(|parts| parts.link_delay),
            clock: Some(design.technology.clock_mhz),
            no_dsp: self.no_dsp,
            bus_width: design.bus_width,
            writable_weights: design.loader.as_ref().map(|_| true),
            prune: self.prune,
            tensor_bits,
            layer,
            ..Self::default().with_cut(&self.cut())
        };
        Ok(HEADER.to_owned() + &toml::to_string(&config).map_err(Error::internal)?)
    }
}
