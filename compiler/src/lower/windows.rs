//! Convolutions and dense layers.

use super::affine::{PRODUCT_BITS, not_quantized};
use super::capacities::misfit;
use super::lowerer::{Lowerer, checked_range};
use super::order;
use super::value::{Affine, Value};
use crate::ir::chain::Chain;
use crate::ir::integer::{Capacity, Id, Reduce, Window};
use crate::ir::model::{Binary, Slide};
use crate::ir::tensor::{Tensor, transposed_indices};
use crate::ir::weights::{self, Weights};
use crate::{Error, Range, Result, limits, require};
use itertools::iproduct;
use std::sync::Arc;

/// What two DSP blocks take.
const LOOSE_PRODUCT_BITS: u32 = 42;

impl<'a> Lowerer<'a> {
    fn weights(&self) -> Result<&'a Tensor> {
        let weights =
            self.model.constant(self.node().inputs[1]).ok_or_else(|| Error::internal("weights are not constant"))?;
        require!(weights.values.iter().all(|weight| weight.is_finite()), "its weights hold NaN or infinity");
        Ok(weights)
    }

    /// The operand of a convolution or pool with its channels innermost, and the slides over all its images at once.
    pub fn image(&mut self, slides @ [mut rows, columns]: [Slide; 2]) -> Result<(Value, [Slide; 2])> {
        let shape = self.operand_shape(0);
        if order::images_abreast(shape, slides) < shape[0] {
            rows = Slide::pointwise(shape[0] * rows.size);
        }
        Ok((self.reorder(self.operand(0)?, &order::channels_last(shape, slides))?, [rows, columns]))
    }

    pub fn conv(&mut self, own_slides: [Slide; 2], groups: usize) -> Result<Value> {
        let (value, slides) = self.image(own_slides)?;
        let weights = self.weights()?;
        let images = order::images_abreast(self.operand_shape(0), own_slides);
        limits::elements(&[images, weights.values.len()])?;
        let places = transposed_indices(&weights.shape[1..], &[1, 2, 0]);
        let mut real = Vec::with_capacity(images * weights.values.len());
        for filter in (0..images).flat_map(|_| weights.values.chunks(places.len())) {
            real.extend(places.iter().map(|&place| filter[place as usize]));
        }
        let depth = weights.shape[1];
        let filters = weights.shape[0] / groups;
        let window =
            Window { slides, groups: images * groups, depth, filters, fill: 0, bipolar: false, reduce: Reduce::Sum };
        let (tensor, chain) = self.dot(&value, window, &real)?;
        Ok(Value::new(tensor, chain, order::channels_last(&self.node().shape, own_slides)))
    }

    /// The weights follow the order in which the input streams, so a Flatten before them costs nothing.
    pub fn dense(&mut self) -> Result<Value> {
        let mut value = self.operand(0)?;
        let weights = self.weights()?;
        let filters = weights.shape[0];
        let depth = weights.shape[1];
        let place = |index: &u32| (*index as usize / depth, *index as usize % depth);
        let like_the_first = |vector: &[u32]| {
            vector
                .iter()
                .zip(value.order.iter())
                .all(|(own, first)| place(own) == (place(&vector[0]).0, place(first).1))
        };
        if !value.order.chunks(depth).all(like_the_first) {
            value = self.reorder(value.clone(), &order::natural(value.order.len()))?;
        }
        let real: Vec<f64> = iproduct!(weights.values.chunks(depth), &value.order[..depth])
            .map(|(filter, index)| filter[place(index).1])
            .collect();
        let slides = [Slide::pointwise(1), Slide::pointwise(value.order.len() / depth)];
        let (tensor, chain) = self.dot(
            &value,
            Window { slides, groups: 1, depth, filters, fill: 0, bipolar: false, reduce: Reduce::Sum },
            &real,
        )?;
        let order = iproduct!(value.order.iter().step_by(depth), 0..filters)
            .map(|(first, filter)| (place(first).0 * filters + filter) as u32);
        Ok(Value::new(tensor, chain, Arc::new(order.collect())))
    }

    /// Multiplies raw codes by integer weights. Zero points and scales are left pending, for the next quantizer.
    fn dot(&mut self, value: &Value, window: Window, real: &[f64]) -> Result<(Id, Chain)> {
        let Window { depth, filters, groups, .. } = window;
        let length = window.taps() * depth;
        let channel = |index: usize| index / length / filters * depth + index % depth;
        let is_bipolar = |lowerer: &Self, affine: &Affine| {
            affine.code_of(0.0, 2.0) == Some(1) && lowerer.range(affine.tensor) == Range::new(0, 1)
        };
        let recover = |affine: &Affine, capacity: Option<Capacity>| {
            let suit = |codes: &[i32]| capacity.is_none_or(|capacity| capacity.holds_weights(codes));
            match affine.scale[..] {
                [scale] => weights::recover_if(real, length, suit)
                    .map(|found| Weights { steps: found.steps.iter().map(|step| step * scale).collect(), ..found }),
                _ => weights::recover_if(
                    &real
                        .iter()
                        .enumerate()
                        .map(|(index, weight)| weight * affine.scale_at(channel(index)))
                        .collect::<Vec<_>>(),
                    length,
                    suit,
                ),
            }
        };
        let direct = self.as_affine(value)?.filter(|affine| {
            let has_zero = !window.padded() || affine.code_of(0.0, 1.0).is_some() || is_bipolar(self, affine);
            has_zero && (groups * depth).is_multiple_of(affine.period()) && self.range(affine.tensor).bits() <= 32
        });
        let (found, affine) = match direct.and_then(|affine| Some((recover(&affine, None)?, affine))) {
            Some(found) => found,
            None => {
                // Each layer without a quantizer loosens the range further, so a second one keeps more bits.
                let loose = self.range(self.tensor(value)?).bits() > 32;
                let affine = self.widened(value, if loose { LOOSE_PRODUCT_BITS } else { PRODUCT_BITS })?;
                (
                    recover(&affine, None).ok_or_else(|| {
                        not_quantized(
                            "its weights are floats, have several scales in one filter, or are wider than 16 bits",
                        )
                    })?,
                    affine,
                )
            }
        };

        let capacity = self.weight_capacity(&found.codes)?;
        let Weights { codes, mut steps } = match capacity {
            Some(capacity) if !capacity.holds_weights(&found.codes) => {
                recover(&affine, Some(capacity)).ok_or_else(|| {
                    let own = Range::spanning(found.codes.iter().map(|&code| code.into()));
                    misfit(format!("it has room for {capacity}, and these lie in {own}"))
                })?
            }
            _ => found,
        };

        let bipolar = is_bipolar(self, &affine);
        let zero = affine.code_of(0.0, 1.0);
        let fill = zero.filter(|_| window.padded()).unwrap_or(0);
        let operands = if bipolar { Range::new(-1, 1) } else { self.range(affine.tensor).including(fill) };
        let extremes = match capacity {
            Some(Capacity::Weights { codes, .. }) => {
                Some([codes.low, codes.high].map(|end| vec![end as i32; length]).concat())
            }
            _ => None,
        };
        let range = checked_range(extremes.as_ref().unwrap_or(&codes).chunks(length).flat_map(|filter| {
            let total = |part: fn(i32, i32) -> i32| filter.iter().map(|&code| i64::from(part(code, 0))).sum::<i64>();
            let [falling, rising, low, high] =
                [total(i32::min), total(i32::max), operands.low, operands.high].map(i128::from);
            [rising * low + falling * high, rising * high + falling * low]
        }))?;
        let chain = if bipolar {
            steps.iter_mut().for_each(|step| *step /= 2.0);
            Chain::identity().with(Binary::Mul, steps)
        } else if let Some(zero) = zero {
            let at_zero = codes
                .chunks(length)
                .map(|filter| filter.iter().map(|&code| i64::from(code)).sum::<i64>() as f64 * zero as f64);
            Chain::identity().with(Binary::Sub, at_zero.collect()).with(Binary::Mul, steps)
        } else {
            let shifts: Vec<f64> =
                real.iter().enumerate().map(|(index, weight)| weight * affine.offset_at(channel(index))).collect();
            Chain::affine(steps, shifts.chunks(length).map(|filter| filter.iter().sum()).collect())
        };
        let sums =
            self.add_window(affine.tensor, Window { fill, bipolar, reduce: Reduce::Dot(codes), ..window }, range);
        self.keep_capacity(sums, capacity);
        Ok((sums, chain))
    }
}
