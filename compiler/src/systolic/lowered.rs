//! From the integer graph to layers, and from those to a schedule and an image.

use super::design::{Design, LayerNote, MOST_BYTES, Port};
use super::engine::Engine;
use super::lower::Storage;
use super::network::{Network, Work};
use super::schedule::Options;
use super::{isa, lower, program, schedule, sweep};
use crate::ir::host::Host;
use crate::ir::integer::Graph;
use crate::target::bus::Bus;
use crate::{Error, Result, Violation};

/// A model as layers for one engine, which can be scheduled in several ways.
pub struct Lowered<'a> {
    engine: &'a Engine,
    host: &'a Host,
    macs: u64,
    network: Network,
    ports: [Vec<Port>; 2],
}

impl<'a> Lowered<'a> {
    pub fn new(graph: &Graph, host: &'a Host, macs: u64, engine: &'a Engine) -> Result<Self> {
        Self::with_storage(graph, host, macs, engine, Storage::Narrowest)
    }

    pub fn with_storage(
        graph: &Graph,
        host: &'a Host,
        macs: u64,
        engine: &'a Engine,
        storage: Storage,
    ) -> Result<Self> {
        let (mut network, ports) = lower::lower(graph, engine, storage)?;
        if engine.gathers() {
            sweep::spread_over_ways(&mut network, engine);
        }
        Ok(Self { engine, host, macs, network, ports })
    }

    pub fn schedule(&self, bus: Bus, options: Options) -> Result<Design> {
        let Self { engine, network, .. } = self;
        let schedule = schedule::schedule(network, engine, bus, options)?;
        let written = program::write(network, engine, &schedule, options)?;
        let notes = schedule.segments.iter().enumerate().flat_map(|(group, segment)| {
            network.layers[segment.layers.clone()].iter().map(move |layer| {
                let kind = match &layer.work {
                    Work::Passes(passes) if passes.staged.is_some() => "matmul".into(),
                    Work::Passes(passes) if passes.has_walks() && layer.macs == 0 => "move".into(),
                    Work::Passes(passes) if sweep::Sweeps::new(passes, engine).is_sparse() => "sparse".into(),
                    Work::Passes(passes) if passes.mode == isa::Mode::Chain => "depthwise".into(),
                    Work::Passes(passes) => format!("{:?}", passes.mode).to_lowercase(),
                    Work::Scalar(_) => "scalar".into(),
                    Work::Lookup(_) => "lookup".into(),
                };
                LayerNote { name: layer.name.clone(), kind, macs: layer.macs, group, bands: segment.bands.len() }
            })
        });
        let [inputs, outputs] = self.ports.clone();
        let design = Design {
            engine: (*engine).clone(),
            bus,
            host: self.host.clone(),
            macs: self.macs,
            batch: options.batch,
            inputs,
            outputs,
            input_bytes: network.input_bytes,
            output_bytes: network.output_bytes,
            work_bytes: schedule.work_bytes,
            layers: notes.collect(),
            command_layers: written.command_layers,
            instruction_layers: written.instruction_layers,
            image: written.image,
        };
        if design.region_bytes().iter().sum::<usize>() > MOST_BYTES {
            let cause = format!("the program and its tensors need more than {MOST_BYTES} bytes of external memory");
            return Err(Error::too_large(cause, "use a smaller batch, or a smaller model"));
        }
        design.verify().map_err(Violation::internal)?;
        Ok(design)
    }
}
