//! `driver/driver.json`: what a host needs to run a design.

use super::Stored;
use super::design::host::{Chain, IndexMap, Meaning, Range, Signature};
use super::report::Kind;
use hwgen_compiler::ir::{host, index_map};
use serde::Serialize;
use std::collections::BTreeMap;

/// It changes only when a driver of an earlier release would misread the file.
pub const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct File<'a> {
    pub format: u32,
    /// An identifier.
    pub name: &'a str,
    pub kind: Kind,
    #[serde(flatten)]
    pub description: &'a Description,
}

#[derive(Default, Serialize)]
pub struct Description {
    pub frames: Vec<Frame>,
    pub registers: Vec<Register>,
    /// Such as a batch's frames, or a region's bytes.
    pub numbers: BTreeMap<&'static str, u64>,
    pub parameters: Vec<Parameter>,
}

/// The bytes that one port moves for one frame.
#[derive(Serialize)]
pub struct Frame {
    pub name: String,
    pub is_input: bool,
    /// Up to the last element, and up to the next frame.
    pub bytes: usize,
    pub stride: usize,
    /// Of a stream.
    pub beat_bits: Option<usize>,
    pub tensors: Vec<Signature>,
    pub fields: Vec<Field>,
}

/// Codes of one tensor. Element `order[i]` lies at bit `start + pitch * places[i]`, less `bias`.
#[derive(Serialize)]
pub struct Field {
    /// An index into the frame's tensors.
    pub tensor: usize,
    pub order: IndexMap,
    pub places: IndexMap,
    pub start: usize,
    pub pitch: usize,
    pub bits: usize,
    pub signed: bool,
    pub bias: i64,
    /// So many bytes from `start` hold this where they hold no element.
    pub fill: (usize, u8),
    #[serde(flatten)]
    pub coding: Coding,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Coding {
    Input { quantize: Chain, range: Range },
    Output(Meaning),
}

#[derive(Serialize)]
pub struct Register {
    pub name: &'static str,
    pub offset: usize,
    pub is_float: bool,
    /// Of a fixed-point value, with its largest code.
    pub scale: Option<(f64, i64)>,
}

/// A tensor that learns. Element `i` is word `address + places[i]` of the space, or with none, of external memory.
#[derive(Serialize)]
pub struct Parameter {
    pub name: String,
    pub shape: Vec<usize>,
    pub space: Option<usize>,
    pub address: usize,
    pub words: usize,
    pub places: IndexMap,
    pub scale: f64,
}

impl Field {
    /// Codes of so many bits, side by side from the frame's start.
    pub fn new(tensor: usize, maps: [&index_map::IndexMap; 2], bits: usize, coding: Coding) -> Self {
        let [order, places] = maps.map(Stored::store);
        Self { tensor, order, places, start: 0, pitch: bits, bits, signed: true, bias: 0, fill: (0, 0), coding }
    }
}

impl Coding {
    pub fn input(encoder: &host::Encoder) -> Self {
        Self::Input { quantize: Stored::store(&encoder.quantize), range: Stored::store(&encoder.range) }
    }

    pub fn output(meaning: &host::Meaning) -> Self {
        Self::Output(Stored::store(meaning))
    }
}

impl Register {
    /// Of whole numbers, one in each word.
    pub fn in_order(names: &[&'static str]) -> Vec<Self> {
        let register = |(index, &name)| Self { name, offset: 4 * index, is_float: false, scale: None };
        names.iter().enumerate().map(register).collect()
    }
}
