//! Covers a list of results with few instructions, each of which has two loops.

/// Repeats are found so many results apart: upsampling by four reads a new pixel for every fourth.
const PERIODS: [usize; 5] = [1, 2, 3, 4, 8];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    pub count: i64,
    pub step: [i64; 2],
}

/// The points that two loops reach from the first. The inner loop comes first.
#[derive(Clone, Copy, Debug)]
pub struct Lattice {
    pub first: [i64; 2],
    pub runs: [Run; 2],
}

impl Lattice {
    /// Grows by one turn of a loop, if `next` is that turn.
    fn takes(&mut self, level: usize, next: &Self) -> bool {
        let Run { count, step } = self.runs[level];
        let apart = [0, 1].map(|axis| next.first[axis] - self.first[axis]);
        let step = if count == 1 { apart } else { step };
        let follows = self.runs[..level] == next.runs[..level] && apart == step.map(|own| own * count);
        if follows {
            self.runs[level] = Run { count: count + 1, step };
        }
        follows
    }
}

fn extended(lattices: &[Lattice], level: usize, period: usize) -> Vec<Lattice> {
    let mut longer: Vec<Lattice> = Vec::new();
    for phase in 0..period {
        for (index, next) in lattices.iter().skip(phase).step_by(period).enumerate() {
            if index == 0 || !longer.last_mut().is_some_and(|own| own.takes(level, next)) {
                longer.push(*next);
            }
        }
    }
    longer
}

/// Each point is in exactly one of them.
pub fn cover(points: &[[usize; 2]]) -> Vec<Lattice> {
    let single =
        |point: &[usize; 2]| Lattice { first: point.map(|own| own as i64), runs: [Run { count: 1, step: [0; 2] }; 2] };
    let singles: Vec<Lattice> = points.iter().map(single).collect();
    let mut best = singles.clone();
    for inner in PERIODS {
        if best.len() <= inner {
            break;
        }
        let rows = extended(&singles, 0, inner);
        for own in PERIODS.map(|outer| extended(&rows, 1, outer)) {
            best = std::cmp::min_by_key(best, own, Vec::len);
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::cover;
    use itertools::{Itertools, iproduct};

    #[test]
    fn upsampling_takes_few_lattices_at_any_size_and_any_list_is_covered_once() {
        let upsampled = |rows: usize, columns: usize| {
            iproduct!(0..rows, 0..columns).map(|(y, x)| [y * columns + x, y / 2 * columns / 2 + x / 2]).collect_vec()
        };
        let scattered = (0..50).map(|index| [index, index * index % 17]).collect_vec();
        // For each phase of the columns: the first row, the pairs of rows that read on from each other, and the last.
        assert!([upsampled(12, 10), upsampled(120, 64)].iter().all(|points| cover(points).len() <= 2 * 3));
        for points in [upsampled(12, 10), scattered] {
            let reached = cover(&points).into_iter().flat_map(|own| {
                let [inner, outer] = own.runs;
                iproduct!(0..inner.count, 0..outer.count).map(move |(a, b)| {
                    [0, 1].map(|axis| (own.first[axis] + a * inner.step[axis] + b * outer.step[axis]) as usize)
                })
            });
            assert_eq!(reached.sorted().collect_vec(), points);
        }
    }
}
