//! What scheduling starts from: the layers, the options, and how long each buffer lives.

use crate::systolic::engine::Engine;
use crate::systolic::network::{BufferId, Location, Network, Work};
use crate::systolic::sweep::Sweeps;
use crate::target::bus::Bus;
use std::ops::{Range, RangeInclusive};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    pub batch: usize,
    pub fuse: bool,
    /// Tensors may stay on the chip between segments.
    pub keep: bool,
    /// Weights may be stored packed.
    pub pack: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { batch: 1, fuse: true, keep: true, pack: true }
    }
}

pub struct Planner<'a> {
    pub network: &'a Network,
    pub engine: &'a Engine,
    pub bus: Bus,
    pub options: Options,
    /// From the first layer that uses each buffer to the last, if any does.
    pub lives: Vec<Option<RangeInclusive<usize>>>,
    /// For each layer of passes.
    pub sweeps: Vec<Option<Sweeps<'a>>>,
    /// For each layer, the buffers that live while it runs.
    alive: Vec<Vec<BufferId>>,
}

impl<'a> Planner<'a> {
    pub fn new(network: &'a Network, engine: &'a Engine, bus: Bus, options: Options) -> Self {
        let mut lives: Vec<Option<RangeInclusive<usize>>> = vec![None; network.buffers.len()];
        for (index, layer) in network.layers.iter().enumerate() {
            for buffer in layer.inputs.iter().map(|input| input.buffer).chain([layer.output]) {
                lives[buffer] = Some(lives[buffer].as_ref().map_or(index, |life| *life.start())..=index);
            }
        }
        let mut alive = vec![Vec::new(); network.layers.len()];
        for (buffer, life) in lives.iter().enumerate() {
            life.clone().into_iter().flatten().for_each(|layer| alive[layer].push(buffer));
        }
        let sweeps = network.layers.iter().map(|layer| match &layer.work {
            Work::Passes(passes) => Some(Sweeps::new(passes, engine)),
            Work::Scalar(_) | Work::Lookup(_) => None,
        });
        Self { network, engine, bus, options, lives, sweeps: sweeps.collect(), alive }
    }

    /// The buffers that live while any of these layers runs, each once.
    pub fn alive_during(&self, layers: Range<usize>) -> impl Iterator<Item = BufferId> {
        let first = layers.start;
        layers.flat_map(move |layer| {
            let is_new = move |buffer: &BufferId| {
                layer == first || self.lives[*buffer].as_ref().is_some_and(|life| *life.start() == layer)
            };
            self.alive[layer].iter().copied().filter(is_new)
        })
    }

    pub fn whole_bytes(&self, buffer: BufferId) -> usize {
        self.network.buffers[buffer].bytes() * self.options.batch
    }

    pub fn may_stay(&self, buffer: BufferId, limit: usize) -> bool {
        self.network.buffers[buffer].location == Location::Free && self.whole_bytes(buffer) <= limit
    }
}
