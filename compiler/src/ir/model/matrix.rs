//! Float matrix products. Every processor that fuses multiply and add gives the same bits, on any number of threads.

use std::ops::{Add, Mul};

/// With fewer rows than this, packing the other factor takes longer than the product.
const LEAST_PACKED_ROWS: usize = 3;

/// The rows, the depth and the columns, and then a gain and each of the three matrices with its strides, as in BLAS.
type Gemm<T> =
    unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

pub trait Real: Copy + Default + From<f32> + Add<Output = Self> + Mul<Output = Self> {
    const GEMM: Gemm<Self>;
}

impl Real for f32 {
    const GEMM: Gemm<Self> = matrixmultiply::sgemm;
}

impl Real for f64 {
    const GEMM: Gemm<Self> = matrixmultiply::dgemm;
}

#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    values: &'a [T],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T: Real> Matrix<'a, T> {
    /// Row after row.
    pub fn new(values: &'a [T], columns: usize) -> Self {
        Self { values, shape: [values.len() / columns, columns], strides: [columns, 1] }
    }

    pub fn transposed(self) -> Self {
        let Self { values, shape: [rows, columns], strides: [down, along] } = self;
        Self { values, shape: [columns, rows], strides: [along, down] }
    }

    pub fn times(self, right: Self) -> Vec<T> {
        let mut product = vec![T::default(); self.shape[0] * right.shape[1]];
        self.write_product(right, &mut product, right.shape[1]);
        product
    }

    /// The product's rows start `pitch` values apart.
    pub fn write_product(self, right: Self, product: &mut [T], pitch: usize) {
        let ([rows, depth], [_, columns]) = (self.shape, right.shape);
        if rows * columns == 0 {
            return;
        }
        assert!(depth == right.shape[0] && columns <= pitch && (rows - 1) * pitch + columns <= product.len());
        if rows < LEAST_PACKED_ROWS && self.strides[1] == 1 && (rows == 1 || self.strides[0] == depth) {
            for (factors, sums) in self.values.chunks(depth).zip(product.chunks_mut(pitch)) {
                right.weigh_rows(factors, &mut sums[..columns]);
            }
            return;
        }
        let [[left_down, left_along], [right_down, right_along]] =
            [self.strides, right.strides].map(|strides| strides.map(|stride| stride as isize));
        // SAFETY: `new` keeps each factor within its slice, and the assertion does so for the product, whose rows do not
        // overlap.
        unsafe {
            T::GEMM(
                rows,
                depth,
                columns,
                T::from(1.0),
                self.values.as_ptr(),
                left_down,
                left_along,
                right.values.as_ptr(),
                right_down,
                right_along,
                T::default(),
                product.as_mut_ptr(),
                pitch as isize,
                1,
            );
        }
    }

    /// The sum of the rows, each times its factor.
    fn weigh_rows(self, factors: &[T], sums: &mut [T]) {
        if self.strides[0] == 1 {
            sums.iter_mut()
                .zip(self.values.chunks(self.shape[0]))
                .for_each(|(sum, column)| *sum = dot(factors, column));
            return;
        }
        sums.fill(T::default());
        for (&factor, row) in factors.iter().zip(self.values.chunks(self.shape[1])) {
            sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum = *sum + factor * value);
        }
    }
}

/// `left` has rows of `depth` values, and `right` has `depth` rows.
pub fn multiply(left: &[f64], right: &[f64], depth: usize) -> Vec<f64> {
    Matrix::new(left, depth).times(Matrix::new(right, right.len() / depth))
}

pub fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    sum_of_pairs(a, b, |a, b| a * b)
}

/// Adds in a fixed order that suits vector instructions.
#[inline(always)]
pub fn sum_of_pairs<T: Real>(a: &[T], b: &[T], term: impl Fn(T, T) -> T) -> T {
    let (a, a_rest) = a.as_chunks::<8>();
    let (b, b_rest) = b.as_chunks::<8>();
    let mut lanes = [T::default(); 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            lanes[lane] = lanes[lane] + term(a[lane], b[lane]);
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b));
    lanes.into_iter().chain(rest).fold(T::default(), T::add)
}

pub fn sum(values: &[f64]) -> f64 {
    sum_of_pairs(values, values, |value, _| value)
}

pub fn narrow(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

pub fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

pub fn transpose(matrix: &[f64], columns: usize) -> Vec<f64> {
    let mut transposed = Vec::with_capacity(matrix.len());
    (0..columns).for_each(|column| transposed.extend(matrix[column..].iter().step_by(columns)));
    transposed
}
