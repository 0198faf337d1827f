//! Reads rows of a table in external memory, at indices that the program computes.
//!
//! The mover takes its addresses from commands alone, and fetches each when the one before has ended. So the scalar
//! unit adds the rows' offsets to a copy of the commands that load them, and a store puts those in their place.

use super::{Stop, Writer};
use crate::Result;
use crate::systolic::engine::SCALAR_DEPTH;
use crate::systolic::isa::{Instruction, Mode, Operand, Operation, Region};
use crate::systolic::network::Layer;
use itertools::iproduct;
use std::ops::Range;

impl Writer<'_> {
    pub(super) fn look_up(&mut self, stop: Stop, layer: &Layer, table: &[u8], rows: &Range<usize>) -> Result<()> {
        let table = self.order.intern(table);
        let command = self.engine.command_bytes();
        let most = SCALAR_DEPTH * size_of::<i64>() / command;
        for (frame, first) in iproduct!(0..self.options.batch, rows.clone().step_by(most)) {
            let own = first..(first + most).min(rows.end);
            let [offsets, found] =
                [layer.inputs[0].buffer, layer.output].map(|buffer| self.held(stop, buffer, frame).bytes(&own));
            let commands = self.schedule.spill..self.schedule.spill + own.len() * command;
            let copy = self.order.reserve(commands.len());
            self.order.load((Region::Program, copy), commands.clone());
            for (operation, bytes) in
                [(Operation::Load, &offsets), (Operation::Add, &commands), (Operation::Store, &commands)]
            {
                let instruction = Instruction {
                    mode: Mode::Scalar as i64,
                    operation: operation as i64,
                    operand: Operand::Wide as i64,
                    source: bytes.start as i64,
                    sizes: [1; 2],
                    ..Instruction::default()
                };
                let cell = size_of::<i64>() as i64;
                let writes = if operation == Operation::Store { bytes.clone() } else { 0..0 };
                self.order.run(
                    &instruction.with_loops(&[[bytes.len() as i64 / cell, cell]]),
                    vec![bytes.clone()],
                    writes,
                )?;
            }
            self.order.load_rows(commands, copy, table, found);
        }
        Ok(())
    }
}
