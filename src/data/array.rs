//! An array of numbers that stay in their file until they are read.

use hwgen_compiler::ir::tensor::{Tensor, transposed_indices};
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

pub trait Source: Read + Seek + Send {
    /// Another handle, through which threads can read side by side.
    fn shared(&self) -> Option<File> {
        None
    }
}

impl Source for Cursor<Vec<u8>> {}
impl Source for tempfile::SpooledTempFile {}
impl Source for File {
    fn shared(&self) -> Option<File> {
        self.try_clone().ok()
    }
}

/// How one number is stored.
#[derive(Clone, Copy)]
pub struct Element {
    pub bytes: usize,
    pub big_endian: bool,
    /// From little-endian bytes.
    pub convert: fn(&[u8]) -> Vec<f64>,
}

pub struct Array {
    pub shape: Vec<usize>,
    /// It comes from a table, which has no way to give a frame a shape.
    pub has_flat_rows: bool,
    /// How many names there were, if its numbers stand for the names of classes.
    pub named_classes: Option<usize>,
    source: Mutex<Box<dyn Source>>,
    shared: Option<File>,
    start: u64,
    element: Element,
}

impl Array {
    pub fn new(shape: Vec<usize>, element: Element, source: Box<dyn Source>, start: u64) -> Self {
        let shared = source.shared();
        Self { shape, has_flat_rows: false, named_classes: None, source: Mutex::new(source), shared, start, element }
    }

    /// From little-endian float64.
    pub fn of_rows(shape: [usize; 2], source: Box<dyn Source>) -> Self {
        let convert = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
        let element = Element { bytes: 8, big_endian: false, convert };
        Self { has_flat_rows: true, ..Self::new(shape.into(), element, source, 0) }
    }

    /// Frames in Fortran's order are spread over the whole file, so this loads it.
    pub fn into_row_major(self) -> io::Result<Self> {
        let (reversed, axes): (Vec<usize>, Vec<usize>) =
            self.shape.iter().copied().zip(0..self.shape.len()).rev().unzip();
        let stored = self.bytes(0..self.count())?;
        let size = self.element.bytes;
        let element = |index: u32| &stored[index as usize * size..][..size];
        let bytes: Vec<u8> = transposed_indices(&reversed, &axes).into_iter().flat_map(element).copied().collect();
        Ok(Self::new(self.shape, self.element, Box::new(Cursor::new(bytes)), 0))
    }

    pub fn whole(&self) -> io::Result<Tensor> {
        Ok(Tensor::new(&self.shape, self.values(0..self.count())?))
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    fn bytes(&self, elements: Range<usize>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; elements.len() * self.element.bytes];
        let start = self.start + (elements.start * self.element.bytes) as u64;
        #[cfg(unix)]
        if let Some(file) = &self.shared {
            return std::os::unix::fs::FileExt::read_exact_at(file, &mut bytes, start).map(|()| bytes);
        }
        let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
        source.seek(SeekFrom::Start(start))?;
        source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn values(&self, elements: Range<usize>) -> io::Result<Vec<f64>> {
        Ok((self.element.convert)(&self.little_endian(elements)?))
    }

    /// These of its parts of `size` values.
    pub fn parts(&self, parts: Range<usize>, size: usize) -> io::Result<Vec<Vec<f64>>> {
        let bytes = self.little_endian(parts.start * size..parts.end * size)?;
        Ok(bytes.chunks(size * self.element.bytes).map(self.element.convert).collect())
    }

    fn little_endian(&self, elements: Range<usize>) -> io::Result<Vec<u8>> {
        let mut bytes = self.bytes(elements)?;
        if self.element.big_endian {
            bytes.chunks_mut(self.element.bytes).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }
}
