//! An embedding: each index is repeated for every column, and each column is a table.

use super::affine::PRODUCT_BITS;
use super::lowerer::{Lowerer, Tables};
use super::settle::SUM_BITS;
use super::value::Value;
use crate::ir::chain::Chain;
use crate::ir::integer::{Map, Step};
use crate::ir::model::Binary;
use crate::ir::model::matrix::transpose;
use crate::ir::weights::{self, Weights};
use crate::{Error, Result, limits, require};
use std::sync::Arc;

impl Lowerer<'_> {
    pub fn look_up(&mut self) -> Result<Value> {
        let table =
            self.model.constant(self.node().inputs[1]).ok_or_else(|| Error::internal("a table is not constant"))?;
        require!(table.values.iter().all(|value| value.is_finite()), "its table holds NaN or infinity");
        if self.tables == Tables::OnChip && table.values.len() > limits::TABLE_ENTRIES {
            let cause = format!("its table has more than {} entries", limits::TABLE_ENTRIES);
            return Err(Error::unsupported(
                cause,
                "use --arch systolic, or cut the model after it and look the rows up on the host",
            ));
        }
        if self.capacities.is_some() {
            return Err(Error::unsupported(
                "a host cannot write an embedding table",
                "build without --writable-weights",
            ));
        }
        let rows = table.shape[0];
        let width = table.shape[1];
        let indices = self.operand(0)?;
        let columns = |&index: &u32| (0..width as u32).map(move |column| index * width as u32 + column);
        let order = Arc::new(indices.order.iter().flat_map(columns).collect());
        let repeated = self.broadcast(0, &order, SUM_BITS)?;

        let by_column = transpose(&table.values, width);
        let Weights { codes, steps } = weights::recover(&by_column, rows).unwrap_or_else(|| fixed_point(&by_column));
        let tables = codes.chunks(rows).map(|column| column.iter().map(|&code| code.into()).collect()).collect();
        let map = Map { classes: (0..width as u32).collect(), step: Step::Table { first: 0, tables } };
        let found = self.add_map(self.tensor(&repeated)?, map, None);
        Ok(Value::new(found, Chain::identity().with(Binary::Mul, steps), order))
    }
}

/// For a table that no quantizer rounds.
fn fixed_point(values: &[f64]) -> Weights {
    let largest = values.iter().fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let step = libm::exp2(libm::log2(largest).floor() + 2.0 - f64::from(PRODUCT_BITS));
    Weights { codes: values.iter().map(|value| (value / step).round() as i32).collect(), steps: vec![step] }
}
