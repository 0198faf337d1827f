//! The range of an activation's quantizer.

/// Magnitudes are binned by the leading bits of their float32 form: 64 bins to an octave.
const BIN_SHIFT: u32 = 17;
const OCTAVE: usize = 64;
const BINS: usize = 1 << (31 - BIN_SHIFT);
/// New frames reach past the calibration data. Ranges are fitted to the data and to a copy stretched this much.
const HEADROOM: f64 = 1.25;
/// How far the extremes of so many frames are apart shows how long the tail is.
const FURTHEST_FRAMES: usize = 4;

/// The nearest whole number between two others. Unlike `round`, this needs no call, and so makes vector loops.
#[inline(always)]
pub fn nearest(value: f64, low: f64, high: f64) -> f64 {
    const WHOLE: f64 = 1.5 * (1u64 << 52) as f64;
    let value = if value > low { value } else { low };
    (if value < high { value } else { high }) + WHOLE - WHOLE
}

/// Codes from 0 to `2^bits - 1`, standing for `(code - zero) * step`.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub bits: u32,
    pub step: f64,
    pub zero: f64,
}

impl Grid {
    /// The nearest value that has a code.
    #[inline(always)]
    pub fn round(self, value: f64) -> f64 {
        nearest(value / self.step, -self.zero, f64::from((1 << self.bits) - 1) - self.zero) * self.step
    }

    /// Of 16 bits, over at least the same range. A systolic engine takes the zero off a factor byte by byte, and takes
    /// the same off both.
    pub fn with_alike_bytes_of_zero(self) -> Self {
        const BOTH_BYTES: f64 = 257.0;
        let levels = f64::from(u16::MAX);
        let with = |zero: f64| {
            let stretch = (self.zero / zero).max((levels - self.zero) / (levels - zero));
            Self { zero, step: f64::from((self.step * stretch) as f32), ..self }
        };
        let [below, above] = [f64::floor, f64::ceil].map(|round| with(round(self.zero / BOTH_BYTES) * BOTH_BYTES));
        if below.step <= above.step { below } else { above }
    }

    pub fn clips(self, value: f64) -> bool {
        !(-0.5..f64::from(1 << self.bits) - 0.5).contains(&(value / self.step + self.zero))
    }
}

/// The values below zero, and those above. Zeros are exact on every grid.
#[derive(Clone, Default)]
pub struct Histogram([Side; 2]);

#[derive(Clone, Default)]
struct Side {
    /// For each octave that holds a value.
    counts: Vec<Option<Box<[u64; OCTAVE]>>>,
    /// The extremes of the frames that reach furthest, the largest first.
    extremes: [f64; FURTHEST_FRAMES],
}

impl Histogram {
    /// Adds one frame, whose least and greatest values are given.
    pub fn add(&mut self, values: &[f64], [least, greatest]: [f64; 2]) {
        for (side, extreme) in self.0.iter_mut().zip([-least, greatest]) {
            side.extremes[FURTHEST_FRAMES - 1] = side.extremes[FURTHEST_FRAMES - 1].max(extreme);
            side.extremes.sort_by(|a, b| b.total_cmp(a));
            side.counts.resize(BINS / OCTAVE, None);
        }
        let bins = values.iter().map(|&value| ((value as f32).to_bits() >> BIN_SHIFT) as usize);
        let mut count = |bin: usize, count: u32| {
            if count > 0 && !bin.is_multiple_of(BINS) {
                let octave = &mut self.0[usize::from(bin < BINS)].counts[bin % BINS / OCTAVE];
                octave.get_or_insert_with(|| Box::new([0; OCTAVE]))[bin % OCTAVE] += u64::from(count);
            }
        };
        if values.len() < BINS / 2 {
            return bins.for_each(|bin| count(bin, 1));
        }
        // Zeros come at random, so testing each value for one would be slow.
        let mut counts = vec![0; 2 * BINS];
        bins.for_each(|bin| counts[bin] += 1);
        counts.into_iter().enumerate().for_each(|(bin, own)| count(bin, own));
    }

    /// The grid with the least squared error.
    pub fn grid(&self, bits: u32) -> Grid {
        let levels = f64::from((1 << bits) - 1);
        let sums = self.0.each_ref().map(|side| Sums::of(side.points()));
        let error = |ends: [f64; 2]| {
            let noise = ((ends[0] + ends[1]) / levels).powi(2) / 12.0;
            sums[0].error(ends[0], noise) + sums[1].error(ends[1], noise)
        };
        let mut ends = self.0.each_ref().map(|side| side.extremes[0] * side.stretch());
        for side in [0, 1, 0, 1] {
            let widest = self.0[side].extremes[0] * self.0[side].stretch();
            let with = |end: f64| if side == 0 { [end, ends[1]] } else { [ends[0], end] };
            let candidates =
                std::iter::successors(Some(widest), |end| Some(end * 0.95)).take(80).map(|end| (error(with(end)), end));
            ends[side] = candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(widest, |(_, end)| end);
        }
        let ends = [0, 1].map(|side| ends[side] * self.0[side].spare(bits));
        let step = f64::from((((ends[0] + ends[1]) / levels) as f32).max(1e-20));
        Grid { bits, step, zero: (ends[0] / step).round().min(levels) }
    }

    /// The same for a tensor of integers, which stay whole: exact where the codes suffice.
    pub fn whole_grid(&self, bits: u32) -> Grid {
        let levels = f64::from((1 << bits) - 1);
        let [below, above] = self.0.each_ref().map(|side| (side.extremes[0] * side.stretch()).ceil());
        if below + above <= levels {
            let spare = if below > 0.0 { ((levels - below - above) / 2.0).floor() } else { 0.0 };
            return Grid { bits, step: 1.0, zero: below + spare };
        }
        let grid = self.grid(bits);
        let step = grid.step.ceil();
        Grid { bits, step, zero: (grid.zero * grid.step / step).ceil().min(levels) }
    }
}

impl Side {
    /// An extreme that frame after frame meets is a limit, as of Relu6 or of pixels, and needs no headroom.
    fn stretch(&self) -> f64 {
        let [first, .., last] = self.extremes;
        if first == last { 1.0 } else { HEADROOM }
    }

    /// Each bit past 10 also buys a quarter of a bit of headroom, and each past 8 does where the tail is long.
    fn spare(&self, bits: u32) -> f64 {
        let [first, .., last] = self.extremes;
        let past = |ample: u32| libm::exp2(f64::from(bits.saturating_sub(ample)) / 4.0);
        if first == last { 1.0 } else { (first / last.abs()).clamp(past(10), past(8)) }
    }

    /// Magnitudes with their counts, each as it is and stretched.
    fn points(&self) -> Vec<(f64, f64)> {
        let octaves = (0u32..)
            .step_by(OCTAVE)
            .zip(&self.counts)
            .filter_map(|(first, bins)| Some((first..).zip(bins.as_deref()?)));
        let filled = octaves.flatten().filter(|(_, count)| **count > 0);
        let centres = filled.map(|(bin, &count)| {
            (f64::from(f32::from_bits((2 * bin + 1) << (BIN_SHIFT - 1))).min(self.extremes[0]), count as f64 / 2.0)
        });
        centres.flat_map(|(x, count)| [(x, count), (x * self.stretch(), count)]).collect()
    }
}

/// Rising magnitudes, with running sums that give the error of any range at once.
struct Sums {
    magnitudes: Vec<f64>,
    /// The sum of squares of the values below each magnitude.
    below: Vec<f64>,
    /// The count, the sum and the sum of squares of those from it on.
    above: Vec<[f64; 3]>,
}

impl Sums {
    fn of(mut points: Vec<(f64, f64)>) -> Self {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut below = vec![0.0; points.len() + 1];
        let mut above = vec![[0.0; 3]; points.len() + 1];
        for (index, (x, count)) in points.iter().enumerate() {
            below[index + 1] = below[index] + count * x * x;
        }
        for (index, (x, count)) in points.iter().enumerate().rev() {
            let [counts, sum, squares] = above[index + 1];
            above[index] = [counts + count, sum + count * x, squares + count * x * x];
        }
        Self { magnitudes: points.into_iter().map(|(x, _)| x).collect(), below, above }
    }

    /// Values past `end` are clipped. Each has the `noise` of rounding too, or is rounded to zero if that is less.
    fn error(&self, end: f64, noise: f64) -> f64 {
        let small = self.magnitudes.partition_point(|x| x * x < noise);
        let [count, sum, squares] = self.above[self.magnitudes.partition_point(|&x| x <= end)];
        self.below[small] + noise * self.above[small][0] + (squares - 2.0 * end * sum + end * end * count).max(0.0)
    }
}

/// The least and the greatest. NaN is passed over.
pub fn extremes(values: &[f64]) -> [f64; 2] {
    let (blocks, rest) = values.as_chunks::<8>();
    let (mut least, mut greatest) = ([f64::INFINITY; 8], [f64::NEG_INFINITY; 8]);
    let mut take = |block: &[f64]| {
        for (lane, &value) in block.iter().enumerate() {
            least[lane] = if value < least[lane] { value } else { least[lane] };
            greatest[lane] = if value > greatest[lane] { value } else { greatest[lane] };
        }
    };
    blocks.iter().for_each(|block| take(block));
    take(rest);
    [least.into_iter().fold(f64::INFINITY, f64::min), greatest.into_iter().fold(f64::NEG_INFINITY, f64::max)]
}

#[cfg(test)]
mod tests {
    use super::{Histogram, extremes};

    fn top(values: &[f64], bits: u32) -> f64 {
        let mut histogram = Histogram::default();
        values.chunks(100).for_each(|frame| histogram.add(frame, extremes(frame)));
        let grid = histogram.grid(bits);
        (f64::from((1 << bits) - 1) - grid.zero) * grid.step
    }

    #[test]
    fn few_bits_clip_an_outlier_and_many_leave_headroom() {
        let values: Vec<f64> = (0..20_000).map(|index| f64::from(index) / 20_000.0).chain([10.0]).collect();
        assert!(top(&values, 3) < 2.0);
        assert!((11.0..13.0).contains(&top(&values, 8)) && top(&values, 16) > 40.0);
    }

    #[test]
    fn copies_of_an_extreme_in_one_frame_are_no_limit() {
        let values: Vec<f64> = (0..2000).map(|index| f64::from(index / 4) / 500.0).collect();
        assert!(top(&values, 10) > 1.2);
    }

    #[test]
    fn a_limit_gets_no_headroom() {
        let values: Vec<f64> = (0..2000).map(|index| (f64::from(index) / 200.0).min(6.0)).collect();
        assert!((top(&values, 12) - 6.0).abs() < 1e-5);
    }
}
