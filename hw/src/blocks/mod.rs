//! Parts that several kinds of stage use.

pub mod axi_lite;
pub mod counter;
pub mod dots;
pub mod formula;
pub mod maps;
mod packing;
pub mod random;
pub mod ring;
pub mod shifts;
mod subsums;
pub mod sum;
pub mod walker;
mod writable_lines;
