//! The inner loops. Each is compiled for several instruction sets, and the processor's best is chosen at run time.

use multiversion::multiversion;

/// Lanes that are moved, or summed, side by side.
pub const BLOCK: usize = 16;

/// A machine word, whose arithmetic wraps.
pub trait Word: Copy + Default + Ord + Send + Sync {
    fn narrow(value: i64) -> Self;
    fn widen(self) -> i64;

    #[inline(always)]
    fn plus_product(self, a: impl Word, b: impl Word) -> Self {
        Self::narrow(self.widen().wrapping_add(a.widen().wrapping_mul(b.widen())))
    }
}

macro_rules! word {
    ($($type:ty),*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn narrow(value: i64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn widen(self) -> i64 {
                self.into()
            }
        }
    )*};
}
word!(i16, i32, i64);

macro_rules! vectorised {
    ($($function:item)*) => {$(
        #[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
        $function
    )*};
}

vectorised! {
    /// `weights` holds, for each block of filters, one row for each operand.
    pub fn matrix_vector(weights: &[[i64; BLOCK]], operands: &[i64], sums: &mut [[i64; BLOCK]]) {
        for (block, sums) in weights.chunks_exact(operands.len()).zip(sums) {
            let mut totals = [0; BLOCK];
            for (row, &operand) in block.iter().zip(operands) {
                for filter in 0..BLOCK {
                    totals[filter] = totals[filter].plus_product(row[filter], operand);
                }
            }
            *sums = totals;
        }
    }

    /// For each row of operands, as long as `weights`, sums each of so many blocks' products over the taps.
    pub fn lane_products<W: Word, S: Word>(weights: &[[W; BLOCK]], rows: &[[W; BLOCK]], blocks: usize, sums: &mut [[S; BLOCK]]) {
        for (row, sums) in rows.chunks_exact(weights.len()).zip(sums.chunks_exact_mut(blocks)) {
            sums.fill([S::default(); BLOCK]);
            for (weights, operands) in weights.chunks(blocks).zip(row.chunks(blocks)) {
                for ((sums, &weights), &operands) in sums.iter_mut().zip(weights).zip(operands) {
                    for lane in 0..BLOCK {
                        sums[lane] = sums[lane].plus_product(weights[lane], operands[lane]);
                    }
                }
            }
        }
    }

    pub fn lane_maxima<W: Word, S: Word>(rows: &[[W; BLOCK]], pitch: usize, blocks: usize, maxima: &mut [[S; BLOCK]]) {
        for (row, maxima) in rows.chunks_exact(pitch).zip(maxima.chunks_exact_mut(blocks)) {
            for (block, maxima) in maxima.iter_mut().enumerate() {
                let mut most = row[block];
                for operands in row[block..].iter().step_by(blocks) {
                    for lane in 0..BLOCK {
                        most[lane] = most[lane].max(operands[lane]);
                    }
                }
                for lane in 0..BLOCK {
                    maxima[lane] = S::narrow(most[lane].widen());
                }
            }
        }
    }

    /// Appends `gain * lane + offset`.
    pub fn convert<A: Word, B: Word>(from: &[A], to: &mut Vec<B>, gain: i64, offset: i64) {
        let [gain, offset] = [gain, offset].map(B::narrow);
        to.extend(from.iter().map(#[inline(always)] move |&from| offset.plus_product(from, gain)));
    }

    /// Keeps the bits of `mask`, of which `sign` is the sign.
    pub fn wrap<A: Word, B: Word>(from: &[A], to: &mut [B], mask: i64, sign: i64) {
        let [mask, sign] = [mask, sign].map(B::narrow);
        for (to, &from) in to.iter_mut().zip(from) {
            *to = B::narrow(((from.widen() & mask.widen()) ^ sign.widen()).wrapping_sub(sign.widen()));
        }
    }

    /// The three lists repeat along the lanes. A tie is a product with none of the bits of `tie_mask`.
    pub fn requantize(lanes: &mut [i64], [multipliers, offsets, odd]: [&[i64]; 3], shift: u32, tie_mask: i64, [low, high]: [i64; 2]) {
        for lanes in lanes.chunks_mut(multipliers.len()) {
            for (((lane, &multiplier), &offset), &odd) in lanes.iter_mut().zip(multipliers).zip(offsets).zip(odd) {
                let product = lane.wrapping_mul(multiplier).wrapping_add(offset);
                let rounded = product >> shift;
                let tie = i64::from((product & tie_mask == 0) & (tie_mask != 0));
                *lane = rounded.wrapping_sub(tie & (rounded ^ odd)).max(low).min(high);
            }
        }
    }

    /// Counts the lists of limits in which each lane reaches its own. The lists repeat along the lanes.
    pub fn count_reached(lanes: &mut [i64], limits: &[Vec<i64>], base: i64) {
        if let [limits] = limits {
            for lanes in lanes.chunks_mut(limits.len()) {
                for (lane, &limit) in lanes.iter_mut().zip(limits) {
                    *lane = base + i64::from(*lane >= limit);
                }
            }
            return;
        }
        let mut counts = vec![0; limits[0].len()];
        for lanes in lanes.chunks_mut(counts.len()) {
            counts.fill(base);
            for limits in limits {
                for ((count, &lane), &limit) in counts.iter_mut().zip(&*lanes).zip(limits) {
                    *count += i64::from(lane >= limit);
                }
            }
            lanes.copy_from_slice(&counts[..lanes.len()]);
        }
    }
}
