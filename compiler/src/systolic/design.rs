//! An engine with its program, and where a frame's tensors lie in external memory.

use super::engine::Engine;
use super::image::entries;
use crate::ir::host::Host;
use crate::ir::index_map::{FILL, IndexMap};
use crate::target::bus::Bus;

pub const MOST_BATCH: usize = 64;
/// Of all the regions together, so that they fit the port's 32-bit addresses.
pub(super) const MOST_BYTES: usize = 1 << 30;

/// An engine, and what there is to know about the program that it runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Design {
    pub engine: Engine,
    pub bus: Bus,
    pub host: Host,
    pub macs: u64,
    /// Frames in each run. They follow each other in the input region, and in the output region.
    pub batch: usize,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Of one frame, of one frame, and of one run.
    pub input_bytes: usize,
    pub output_bytes: usize,
    pub work_bytes: usize,
    pub layers: Vec<LayerNote>,
    /// The layer that each command serves, and each instruction.
    pub command_layers: Vec<usize>,
    pub instruction_layers: Vec<usize>,
    /// The program region: commands, and then instructions, weights and tables.
    pub image: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LayerNote {
    pub name: String,
    pub kind: String,
    pub macs: u64,
    /// Layers with one number are fused: they run in turn on each of so many bands of rows.
    pub group: usize,
    pub bands: usize,
}

/// A tensor in a frame of external memory. An element is stored as its code less `bias`, in two's complement.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub offset: usize,
    pub bytes: usize,
    /// Of each element in stream order, from `offset`. An input element that nothing reads has none.
    pub addresses: IndexMap,
    pub element_bytes: usize,
    pub bias: i64,
    /// What an input holds between its elements.
    pub fill: i8,
    /// The rows and columns of pixels that the host lays side by side, for a strided first convolution.
    pub space_to_depth: Option<[usize; 2]>,
}

impl Design {
    /// By [`super::isa::Region`].
    pub fn region_bytes(&self) -> [usize; 4] {
        [self.image.len(), self.batch * self.input_bytes, self.batch * self.output_bytes, self.work_bytes]
    }

    /// The words at the start of the program region that a run may write: none, unless it looks rows up.
    pub fn rewritten_words(&self) -> usize {
        let stores = entries(&self.image, &self.engine).filter(|entry| entry.command.rewrites_commands());
        stores.map(|entry| entry.command.external_words().end).max().unwrap_or(0)
    }

    /// Returns a function from each port's codes to one frame of the input region.
    pub fn packer(&self) -> impl Fn(&[Vec<i64>]) -> Vec<u8> + Sync {
        let addresses: Vec<Vec<u32>> = self.inputs.iter().map(|port| port.addresses.sources()).collect();
        move |ports| {
            let mut frame = vec![0; self.input_bytes];
            for ((port, addresses), codes) in self.inputs.iter().zip(&addresses).zip(ports) {
                let own = &mut frame[port.offset..][..port.bytes];
                let size = port.element_bytes;
                own.fill(port.fill as u8);
                for (&address, code) in addresses.iter().zip(codes).filter(|(address, _)| **address != FILL) {
                    own[address as usize..][..size]
                        .copy_from_slice(&code.wrapping_sub(port.bias).to_le_bytes()[..size]);
                }
            }
            frame
        }
    }

    /// Returns a function from one frame of the output region to each port's codes.
    pub fn unpacker(&self) -> impl Fn(&[u8]) -> Vec<Vec<i64>> + Sync {
        let addresses: Vec<Vec<u32>> = self.outputs.iter().map(|port| port.addresses.sources()).collect();
        move |frame| {
            let code = |port: &Port, address: u32| {
                let bytes = frame.get(port.offset + address as usize..).unwrap_or(&[0]);
                let wide = bytes.first_chunk().filter(|_| port.element_bytes == 8);
                wide.map_or(i64::from(bytes[0] as i8), |&wide| i64::from_le_bytes(wide)).wrapping_add(port.bias)
            };
            let ports = self.outputs.iter().zip(&addresses);
            ports.map(|(port, addresses)| addresses.iter().map(|&address| code(port, address)).collect()).collect()
        }
    }
}
