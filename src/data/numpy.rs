//! NumPy's `.npy` and `.npz` files, read and written a part at a time.

use half::f16;
use hwgen_compiler::tensor::{DataType, Tensor, transposed_indices};
use hwgen_compiler::{Error, Result};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use tempfile::SpooledTempFile;

/// Larger arrays wait in a temporary file.
const SPOOL_BYTES: usize = 4 << 20;

trait Source: Read + Seek + Send {}
impl<T: Read + Seek + Send> Source for T {}

/// An array whose values are still in its file.
pub struct Array {
    pub shape: Vec<usize>,
    source: Mutex<Box<dyn Source>>,
    start: u64,
    size: usize,
    swapped: bool,
    convert: fn(&[u8]) -> Vec<f64>,
}

pub fn spool() -> SpooledTempFile {
    SpooledTempFile::new(SPOOL_BYTES)
}

fn spooled(mut source: impl Read) -> io::Result<Box<dyn Source>> {
    let mut copy = spool();
    io::copy(&mut source, &mut copy)?;
    Ok(Box::new(copy))
}

/// Each array with its key. That of a `.npy` file is empty.
pub fn open(path: &Path) -> Result<Vec<(String, Array)>> {
    let start = || {
        let (file, mut magic) = (File::open(path)?, Vec::new());
        // A pipe cannot be read out of order.
        let mut source = if file.metadata()?.is_file() { Box::new(file) } else { spooled(file)? };
        source.rewind()?;
        (&mut source).take(2).read_to_end(&mut magic)?;
        Ok((source, magic == b"PK"))
    };
    let (source, is_archive) = start().map_err(|error: io::Error| Error::io("read", path, error))?;
    let arrays =
        if is_archive { from_npz(source) } else { Array::new(source).map(|array| vec![(String::new(), array)]) };
    arrays.map_err(|error| {
        Error::new(
            format!("{} is not a NumPy file of numbers: {error}", path.display()),
            "save the data with numpy.save or numpy.savez",
        )
    })
}

/// The same arrays, whole.
pub fn read(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let whole = |(key, array): (String, Array)| {
        let values = array.values(0..array.count()).map_err(|error| Error::io("read", path, error))?;
        Ok((key, Tensor::new(&array.shape, values)))
    };
    open(path)?.into_iter().map(whole).collect()
}

fn from_npz(source: Box<dyn Source>) -> io::Result<Vec<(String, Array)>> {
    let mut archive = zip::ZipArchive::new(source)?;
    let names: Vec<String> =
        archive.file_names().map(|name| name.map(Into::into)).collect::<std::result::Result<_, _>>()?;
    let keyed = names.iter().filter_map(|name| Some((name, name.strip_suffix(".npy")?)));
    keyed.map(|(name, key)| Ok((key.into(), Array::new(spooled(archive.by_name(name)?)?)?))).collect()
}

impl Array {
    fn new(mut source: Box<dyn Source>) -> io::Result<Self> {
        let end = source.seek(SeekFrom::End(0))?;
        source.rewind()?;
        let header = NpyHeader::from_reader(&mut source)?;
        let DType::Plain(kind) = header.dtype() else { return Err(io::Error::other("it holds records")) };
        let (start, size) = (source.stream_position()?, kind.size_field());
        let bytes = header.shape().iter().try_fold(size, |bytes, &count| bytes.checked_mul(count));
        if bytes.is_none_or(|bytes| bytes > end - start) {
            return Err(io::Error::other("it is truncated"));
        }
        macro_rules! from {
            ($type:ty) => {
                |bytes| bytes.as_chunks().0.iter().map(|&bytes| <$type>::from_le_bytes(bytes) as f64).collect()
            };
        }
        let convert: fn(&[u8]) -> Vec<f64> = match (kind.type_char(), size) {
            (TypeChar::Float, 2) => {
                |bytes| bytes.as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).into()).collect()
            }
            (TypeChar::Float, 4) => from!(f32),
            (TypeChar::Float, 8) => from!(f64),
            (TypeChar::Int, 1) => from!(i8),
            (TypeChar::Int, 2) => from!(i16),
            (TypeChar::Int, 4) => from!(i32),
            (TypeChar::Int, 8) => from!(i64),
            (TypeChar::Uint | TypeChar::Bool, 1) => from!(u8),
            (TypeChar::Uint, 2) => from!(u16),
            (TypeChar::Uint, 4) => from!(u32),
            (TypeChar::Uint, 8) => from!(u64),
            _ => return Err(io::Error::other(format!("its type is {kind}"))),
        };
        let (shape, swapped) =
            (header.shape().iter().map(|&size| size as usize).collect(), kind.endianness() == Endianness::Big);
        let array = Self { shape, source: Mutex::new(source), start, size: size as usize, swapped, convert };
        if header.order() == Order::C || array.count() == 0 { Ok(array) } else { array.row_major() }
    }

    /// Frames in Fortran's order are spread over the whole file, so this loads it.
    fn row_major(self) -> io::Result<Self> {
        let (reversed, axes): (Vec<usize>, Vec<usize>) =
            self.shape.iter().copied().zip(0..self.shape.len()).rev().unzip();
        let stored = self.bytes(0..self.count())?;
        let element = |index: u32| &stored[index as usize * self.size..][..self.size];
        let bytes: Vec<u8> = transposed_indices(&reversed, &axes).into_iter().flat_map(element).copied().collect();
        Ok(Self { source: Mutex::new(Box::new(Cursor::new(bytes))), start: 0, ..self })
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    fn bytes(&self, elements: Range<usize>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; elements.len() * self.size];
        let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
        source.seek(SeekFrom::Start(self.start + (elements.start * self.size) as u64))?;
        source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn values(&self, elements: Range<usize>) -> io::Result<Vec<f64>> {
        let mut bytes = self.bytes(elements)?;
        if self.swapped {
            bytes.chunks_mut(self.size).for_each(<[u8]>::reverse);
        }
        Ok((self.convert)(&bytes))
    }
}

/// NumPy's letter for the type that holds the values, and its bytes.
fn stored_as(dtype: DataType) -> (char, usize) {
    match dtype {
        DataType::Float { bits: 16 } => ('f', 2),
        DataType::Float { bits: 32 } => ('f', 4),
        DataType::Float { .. } => ('f', 8),
        DataType::Bool => ('b', 1),
        DataType::Integer { bits, signed } => {
            (if signed { 'i' } else { 'u' }, (bits as usize).div_ceil(8).next_power_of_two())
        }
    }
}

/// The start of a `.npy` file, which [`to_bytes`] continues.
pub fn header(shape: &[usize], dtype: DataType) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let ((letter, size), shape) = (stored_as(dtype), shape.iter().map(|size| format!("{size}, ")).collect::<String>());
    let order = if size == 1 { '|' } else { '<' };
    let text = format!("{{'descr': '{order}{letter}{size}', 'fortran_order': False, 'shape': ({shape}), }}");
    let length = (MAGIC.len() + 2 + text.len() + 1).next_multiple_of(64) - MAGIC.len() - 2;
    [MAGIC, &(length as u16).to_le_bytes(), format!("{text:0$}\n", length - 1).as_bytes()].concat()
}

pub fn to_bytes<'a>(dtype: DataType, values: impl Iterator<Item = &'a f64>) -> Vec<u8> {
    macro_rules! whole {
        ($type:ty) => {
            values.flat_map(|value| (value.round() as $type).to_le_bytes()).collect()
        };
    }
    match stored_as(dtype) {
        ('f', 2) => values.flat_map(|&value| f16::from_f64(value).to_le_bytes()).collect(),
        ('f', 4) => values.flat_map(|&value| (value as f32).to_le_bytes()).collect(),
        ('f', _) => values.flat_map(|value| value.to_le_bytes()).collect(),
        ('b', _) => values.map(|&value| u8::from(value > 0.5)).collect(),
        ('i', 1) => whole!(i8),
        ('i', 2) => whole!(i16),
        ('i', 4) => whole!(i32),
        ('i', _) => whole!(i64),
        (_, 1) => whole!(u8),
        (_, 2) => whole!(u16),
        (_, 4) => whole!(u32),
        _ => whole!(u64),
    }
}

/// An archive of `.npy` files, by key.
pub fn to_npz<'a>(arrays: impl Iterator<Item = (&'a str, SpooledTempFile)>) -> io::Result<SpooledTempFile> {
    let mut archive = zip::ZipWriter::new(spool());
    for (name, mut array) in arrays {
        let options = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .large_file(array.stream_position()? >= u64::from(u32::MAX));
        archive.start_file(format!("{name}.npy"), options)?;
        array.rewind()?;
        io::copy(&mut array, &mut archive)?;
    }
    archive.flush()?;
    Ok(archive.finish()?)
}
