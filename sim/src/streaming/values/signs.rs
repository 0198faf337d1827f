//! Matrix products of numbers that are all -1, 0 or 1, by counting bits.

use super::kernels::{BLOCK, Word};
use multiversion::multiversion;

const BITS: usize = u64::BITS as usize;

/// Of 64 weights of each filter of a block: which are not zero, and which are negative.
type Planes = [[u64; BLOCK]; 2];

/// By `[block, operands / 64]`.
pub struct Signs {
    planes: Vec<Planes>,
    words: usize,
}

impl Signs {
    /// `weights` has a row of `length` for each filter.
    pub fn new(weights: &[impl Word], length: usize) -> Self {
        let words = length.div_ceil(BITS);
        let mut planes = vec![Planes::default(); (weights.len() / length).div_ceil(BLOCK) * words];
        for (filter, weights) in weights.chunks(length).enumerate() {
            for (planes, weights) in planes[filter / BLOCK * words..].iter_mut().zip(weights.chunks(BITS)) {
                [planes[0][filter % BLOCK], planes[1][filter % BLOCK]] = pack(weights);
            }
        }
        Self { planes, words }
    }

    pub fn multiply<W: Word, S: Word>(&self, operands: &[W], sums: &mut [[S; BLOCK]]) {
        multiply(&self.planes, self.words, operands, sums);
    }
}

#[inline(always)]
fn pack<W: Word>(values: &[W]) -> [u64; 2] {
    // A whole word is a few vector instructions.
    let whole = values.first_chunk::<BITS>().copied().unwrap_or_else(|| {
        let mut padded = [W::default(); BITS];
        padded[..values.len()].copy_from_slice(values);
        padded
    });
    let [mut present, mut negative] = [0; 2];
    for (index, value) in whole.into_iter().enumerate() {
        present |= u64::from(value != W::default()) << index;
        negative |= u64::from(value < W::default()) << index;
    }
    [present, negative]
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512vpopcntdq", "x86_64+avx2+popcnt"))]
fn multiply<W: Word, S: Word>(planes: &[Planes], words: usize, operands: &[W], sums: &mut [[S; BLOCK]]) {
    let mut packed = Vec::with_capacity(words);
    for operands in operands.chunks(BITS) {
        packed.push(pack(operands));
    }
    for (planes, sums) in planes.chunks(words).zip(sums) {
        let mut totals = [0; BLOCK];
        for ([present, negative], [own_present, own_negative]) in planes.iter().zip(&packed) {
            for filter in 0..BLOCK {
                let products = present[filter] & own_present;
                let falling = products & (negative[filter] ^ own_negative);
                totals[filter] += i64::from(products.count_ones()) - 2 * i64::from(falling.count_ones());
            }
        }
        for filter in 0..BLOCK {
            sums[filter] = S::narrow(totals[filter]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{BLOCK, Signs};
    use itertools::{Itertools, iproduct};

    #[test]
    fn counted_bits_give_the_sums_of_products() {
        let mut random = fastrand::Rng::with_seed(1);
        for (filters, length) in iproduct!([1, 16, 35], [1, 63, 64, 200]) {
            let [weights, operands] =
                [filters * length, length].map(|count| (0..count).map(|_| random.i16(-1..=1)).collect_vec());
            let mut sums = vec![[0i32; BLOCK]; usize::div_ceil(filters, BLOCK)];
            Signs::new(&weights, length).multiply(&operands, &mut sums);
            let dot = |row: &[i16]| row.iter().zip(&operands).map(|(&a, &b)| i32::from(a * b)).sum::<i32>();
            assert_eq!(sums.as_flattened()[..filters], weights.chunks(length).map(dot).collect_vec());
        }
    }
}
