//! The quantizer that each site would have at each width. The sites are the layers' weights, and then the points.

use super::activations::{Grid, Histogram};
use super::deviation::Frame;
use super::measure::Instance;
use super::network::Network;
use super::render::Settings;
use super::request::{BITS, Engine};
use super::statistics::Statistics;
use super::weights::{Steps, quantize};
use crate::Result;
use rayon::prelude::*;
use std::sync::OnceLock;

/// For each site. `None` leaves it as floats.
pub type Widths = Vec<Option<u32>>;

/// A value for each of [`BITS`].
pub type ByWidth<T> = [T; (*BITS.end() - *BITS.start() + 1) as usize];

pub fn slot(bits: u32) -> usize {
    (bits - BITS.start()) as usize
}

/// Each is worked out when it is first asked for.
pub struct Choices<'a> {
    pub network: &'a Network<'a>,
    pub statistics: Statistics,
    steps: Vec<ByWidth<OnceLock<Steps>>>,
    grids: Vec<ByWidth<OnceLock<Grid>>>,
}

impl<'a> Choices<'a> {
    pub fn new(network: &'a Network, statistics: Statistics) -> Self {
        let steps = network.layers.iter().map(|_| Default::default()).collect();
        Self { network, statistics, steps, grids: vec![Default::default(); network.points.len()] }
    }

    pub fn steps(&self, layer: usize, bits: u32) -> &Steps {
        let make = || quantize(&self.network.layers[layer], &self.statistics.operands[layer], bits);
        self.steps[layer][slot(bits)].get_or_init(make)
    }

    pub fn grid(&self, point: usize, bits: u32) -> Grid {
        let grid = if self.network.points[point].dtype.is_float() { Histogram::grid } else { Histogram::whole_grid };
        *self.grids[point][slot(bits)].get_or_init(|| {
            let own = grid(&self.statistics.histograms[point], bits);
            let is_multiplied_by_bytes =
                self.network.engine != Engine::Other && self.network.points[point].dtype.is_float();
            if is_multiplied_by_bytes && bits == u16::BITS { own.with_alike_bytes_of_zero() } else { own }
        })
    }

    pub fn settings(&self, widths: &Widths) -> Settings<'_> {
        let (layers, points) = widths.split_at(self.network.layers.len());
        Settings {
            weights: layers.iter().enumerate().map(|(layer, bits)| bits.map(|bits| self.steps(layer, bits))).collect(),
            points: points
                .par_iter()
                .enumerate()
                .map(|(point, bits)| bits.map(|bits| self.grid(point, bits)))
                .collect(),
        }
    }

    pub fn outputs(&self, widths: &Widths, frames: &[&Frame]) -> Result<Vec<Frame>> {
        Ok(Instance::new(self.network, &self.settings(widths))?.outputs(frames))
    }
}
