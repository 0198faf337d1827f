//! The AXI4-Stream ports, and how elements are packed into TDATA.

use super::{Design, Kernel, Layout, StageId};
use crate::Range;
use bitvec::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    pub stage: StageId,
    pub layout: Layout,
    pub range: Range,
}

impl Design {
    pub fn input_ports(&self) -> Vec<Port> {
        self.ports(&Kernel::Input, "s_axis")
    }

    pub fn output_ports(&self) -> Vec<Port> {
        self.ports(&Kernel::Output, "m_axis")
    }

    fn ports(&self, kernel: &Kernel, prefix: &str) -> Vec<Port> {
        let stages: Vec<_> = self.stages.iter().enumerate().filter(|(_, stage)| stage.kernel == *kernel).collect();
        let name = |index: usize| if stages.len() == 1 { prefix.into() } else { format!("{prefix}{index}") };
        let ports = stages.iter().enumerate();
        ports
            .map(|(index, &(id, stage))| Port {
                name: name(index),
                stage: id,
                layout: stage.kernel_layout(),
                range: stage.kernel_range,
            })
            .collect()
    }
}

impl Port {
    /// Bits from one lane to the next: a power of two, so that software finds elements on their natural boundaries.
    pub fn lane_bits(&self) -> usize {
        self.range.bits().next_power_of_two() as usize
    }

    /// Bits of TDATA.
    pub fn width(&self) -> usize {
        (self.layout.lanes * self.lane_bits()).next_multiple_of(8)
    }

    /// One frame of codes as lines of hexadecimal, one for each beat.
    pub fn to_hex(&self, codes: &[i64]) -> String {
        let mut text = String::new();
        for beat in self.layout.deal(codes).chunks(self.layout.lanes) {
            let mut bytes = vec![0u8; self.width() / 8];
            bytes
                .view_bits_mut::<Lsb0>()
                .chunks_mut(self.lane_bits())
                .zip(beat)
                .for_each(|(lane, &code)| lane.store_le(code));
            bytes.reverse();
            text += &hex::encode(bytes);
            text.push('\n');
        }
        text
    }

    /// The lanes of one beat, or `None` if the text is no number that fits the port.
    pub fn lanes_from_hex(&self, word: &str) -> Option<Vec<i64>> {
        unpack(word, self.layout.lanes, self.lane_bits(), self.range.signed())
    }
}

/// Splits a hexadecimal word into `lanes` numbers of `bits` each, the lowest first.
pub fn unpack(word: &str, lanes: usize, bits: usize, signed: bool) -> Option<Vec<i64>> {
    let digits = word.trim_start_matches('0');
    let padding = ((lanes * bits).div_ceil(8) * 2).checked_sub(digits.len())?;
    let mut bytes = hex::decode("0".repeat(padding) + digits).ok()?;
    bytes.reverse();
    let fields = bytes.view_bits::<Lsb0>().chunks(bits).take(lanes);
    Some(fields.map(|lane| if signed { lane.load_le::<i64>() } else { lane.load_le::<u64>() as i64 }).collect())
}
