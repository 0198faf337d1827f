//! The inner loops. Each is compiled for several instruction sets, and the processor's best is chosen at run time.

use multiversion::multiversion;
use std::num::Wrapping;
use std::ops::{Add, Mul};

/// Filters that are summed side by side.
pub const BLOCK: usize = 16;

/// The narrowest machine word that holds a stage's sums.
pub trait Word: Copy + Default + Ord + Send + Sync + Add<Output = Self> + Mul<Output = Self> {
    fn narrow(value: i64) -> Self;
    fn widen(self) -> i64;
}

macro_rules! word {
    ($($type:ty),*) => {$(
        impl Word for Wrapping<$type> {
            #[inline(always)]
            fn narrow(value: i64) -> Self {
                Wrapping(value as $type)
            }

            #[inline(always)]
            fn widen(self) -> i64 {
                self.0.into()
            }
        }
    )*};
}
word!(i32, i64);

macro_rules! vectorised {
    ($($function:item)*) => {$(
        #[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
        $function
    )*};
}

vectorised! {
    /// `weights` holds, for each block of filters, one row for each operand.
    pub fn matrix_vector<W: Word>(weights: &[[W; BLOCK]], operands: &[W], sums: &mut [[W; BLOCK]]) {
        for (block, sums) in weights.chunks_exact(operands.len()).zip(sums) {
            let mut totals = [W::default(); BLOCK];
            for (row, &operand) in block.iter().zip(operands) {
                totals = std::array::from_fn(|filter| totals[filter] + row[filter] * operand);
            }
            *sums = totals;
        }
    }

    /// Sums each lane's products over the taps.
    pub fn lane_products<W: Word>(weights: &[W], operands: &[W], sums: &mut [W]) {
        sums.fill(W::default());
        for (weights, operands) in weights.chunks_exact(sums.len()).zip(operands.chunks_exact(sums.len())) {
            sums.iter_mut().zip(weights).zip(operands).for_each(|((sum, &weight), &operand)| *sum = *sum + weight * operand);
        }
    }

    pub fn lane_maxima<W: Word>(operands: &[W], maxima: &mut [W]) {
        maxima.copy_from_slice(&operands[..maxima.len()]);
        for operands in operands.chunks_exact(maxima.len()).skip(1) {
            maxima.iter_mut().zip(operands).for_each(|(most, &operand)| *most = operand.max(*most));
        }
    }

    pub fn wrap(lanes: &mut [i64], mask: i64, sign: i64) {
        lanes.iter_mut().for_each(|lane| *lane = ((*lane & mask) ^ sign).wrapping_sub(sign));
    }

    /// The three lists repeat along the lanes. A tie is a product with none of the bits of `tie_mask`.
    pub fn requantize(lanes: &mut [i64], [multipliers, offsets, odd]: [&[i64]; 3], shift: u32, tie_mask: i64, [low, high]: [i64; 2]) {
        for lanes in lanes.chunks_mut(multipliers.len()) {
            for (((lane, &multiplier), &offset), &odd) in lanes.iter_mut().zip(multipliers).zip(offsets).zip(odd) {
                let product = lane.wrapping_mul(multiplier).wrapping_add(offset);
                let (rounded, tie) = (product >> shift, i64::from((product & tie_mask == 0) & (tie_mask != 0)));
                *lane = rounded.wrapping_sub(tie & (rounded ^ odd)).max(low).min(high);
            }
        }
    }
}
