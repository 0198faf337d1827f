//! The frames, registers and parameters of a training engine.

use crate::format::Stored;
use crate::format::design::host;
use crate::format::driver::{Coding, Description, Field, Frame, Parameter, Register};
use crate::format::report::training::{Details, Field as Part, Port};
use hwgen_compiler::Range;
use hwgen_compiler::ir::chain::Chain;
use hwgen_compiler::ir::model::Signature;
use hwgen_compiler::ir::tensor::DataType;
use hwgen_compiler::training::engine::Area;
use hwgen_compiler::training::program::{self, WORD};
use hwgen_compiler::training::{Trainer, port_encoder, real};

fn learning_frame(port: &Port, mode: &str, parts: &[Part]) -> Frame {
    let is_input = port.direction == "in";
    let bits = port.lane_bits as usize;
    let mut start = 0;
    let each = parts.iter().enumerate().map(|(index, part)| {
        let encoder = port_encoder(part.elements, part.scale);
        let is_alone = parts.iter().filter(|other| other.name == part.name).count() == 1;
        let name = part.tensor.clone().filter(|_| !is_alone).unwrap_or(part.name.into());
        let tensor = Signature { name, dtype: DataType::F32, shape: part.shape.clone() };
        let codes = part.choices.map(|count| Range::new(0, count as i64 - 1));
        let coding = match (codes, encoder.meaning.clone()) {
            (Some(range), _) => {
                Coding::Input { quantize: Stored::store(&Chain::identity()), range: Stored::store(&range) }
            }
            (None, Some(meaning)) if !is_input => Coding::output(&meaning),
            _ => Coding::input(&encoder),
        };
        let field = Field { start, ..Field::new(index, [&encoder.order; 2], bits, coding) };
        start += part.elements * bits;
        (host::Signature::store(&tensor), field)
    });
    let (tensors, fields) = each.unzip();
    let bytes = start / 8;
    let stride = start.next_multiple_of(port.width) / 8;
    Frame {
        name: format!("{}_{mode}", port.name),
        is_input,
        bytes,
        stride,
        beat_bits: Some(port.width),
        tensors,
        fields,
    }
}

pub fn describe(trainer: &Trainer, report: &Details) -> Description {
    let frames = report.ports.iter().flat_map(|port| {
        [("learning", &port.learning), ("inference", &port.inference)]
            .map(|(mode, parts)| learning_frame(port, mode, parts))
    });
    let registers = report.registers.iter().map(|own| Register {
        name: own.name,
        offset: own.offset,
        is_float: [program::Register::Rate, program::Register::ActorRate].iter().any(|rate| rate.name() == own.name),
        scale: own.scale.map(|scale| (scale, WORD.high)),
    });
    let engine = &trainer.engine;
    let parameters = engine.program.parameters.iter().enumerate().map(|(parameter, own)| {
        let window = engine.window(Area::Field { parameter, field: 0 });
        Parameter {
            name: own.name.clone(),
            shape: own.shape.clone(),
            space: window.outside.is_none().then_some(window.space),
            address: window.outside.unwrap_or(window.first),
            words: window.words,
            places: Stored::store(&own.places),
            scale: real(1, own.fraction),
        }
    });
    let memory = engine.external.iter().flat_map(|external| {
        [
            ("memory_bytes", external.bytes(engine.program.parts)),
            ("memory_alignment", external.beat_bytes),
            ("image_bytes", external.record_beats * external.beat_bytes),
            ("replay_bytes", external.replay_beats * external.beat_bytes),
        ]
    });
    Description {
        frames: frames.collect(),
        registers: registers.collect(),
        numbers: memory.chain([("batch", trainer.batch())]).map(|(name, number)| (name, number as u64)).collect(),
        parameters: parameters.collect(),
    }
}
