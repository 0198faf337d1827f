//! Meets rust-hdl's traits at run time, and builds its expressions and statements.

use super::{Expression, Statement};
use hwgen_compiler::{Error, Result};
use rust_hdl_core::ast::*;
use rust_hdl_core::atom::{Atom, AtomKind};
use rust_hdl_core::check_error::check_all;
use rust_hdl_core::constraint::PinConstraint;
use rust_hdl_core::module_defines::ModuleDefines;
use rust_hdl_core::prelude::{Bits, Block, Logic, Probe, TypeDescriptor, TypeKind, VCDValue};
use rust_hdl_core::signal::get_signal_id;
use rust_hdl_widgets::dff::DFF;
use seq_macro::seq;

/// Registers and literals have every width up to this. Wider registers are powers of two.
pub const REGISTER_BITS: usize = 128;
pub const WIDEST_REGISTER: usize = 1 << 14;

/// The low bits of the value's two's complement.
pub fn literal(value: i128, width: usize) -> Expression {
    fn sized<const N: usize>(value: i128) -> VerilogLiteral {
        (0..N)
            .filter(|bit| value >> bit & 1 == 1)
            .fold(Bits::<N>::default(), |bits, bit| bits.replace_bit(bit, true))
            .into()
    }
    Expression::Literal(seq!(N in 1..=128 { match width {
        #(N => sized::<N>(value),)*
        _ => unreachable!("no number is wider than an i128"),
    }}))
}

pub fn register(width: usize) -> Verilog {
    fn sized<const N: usize>() -> Verilog {
        DFF::<Bits<N>>::default().hdl()
    }
    if width <= REGISTER_BITS {
        seq!(N in 1..=128 { match width { #(N => sized::<N>(),)* _ => unreachable!("a register has a bit") } })
    } else {
        seq!(N in 8..=14 { match width.ilog2() { #(N => sized::<{ 1 << N }>(),)* _ => unreachable!("banks are limited") } })
    }
}

fn offset(low: usize) -> Expression {
    Expression::Signal(low.to_string())
}

/// Operands are names, slices and literals, or joined by the same operator, so none needs parentheses.
pub fn binary(a: Expression, op: VerilogOp, b: Expression) -> Expression {
    Expression::Binary(a.into(), op, b.into())
}

pub fn not(flag: Expression) -> Expression {
    Expression::Unary(VerilogOpUnary::Not, flag.into())
}

pub fn signed(value: Expression) -> Expression {
    Expression::Signed(value.into())
}

pub fn slice(signal: Expression, low: usize, width: usize) -> Expression {
    Expression::Slice(signal.into(), width, offset(low).into())
}

pub fn slice_assignment(base: Expression, low: usize, width: usize, replacement: Expression) -> Statement {
    Statement::SliceAssignment { base, width, offset: offset(low), replacement }
}

pub fn when(test: Expression, then: Statement, otherwise: Option<Statement>) -> Statement {
    let otherwise = otherwise
        .map_or(VerilogBlockOrConditional::None, |statement| VerilogBlockOrConditional::Block(vec![statement]));
    Statement::If(VerilogConditional { test, then: vec![then], otherwise })
}

/// One block for each list of labels, and a last one as the default.
pub fn cases(
    test: Expression,
    width: usize,
    labels: impl Iterator<Item = Vec<usize>>,
    blocks: Vec<Vec<Statement>>,
) -> Statement {
    let line = |labels: &[usize]| labels.iter().map(|label| format!("{width}'d{label}")).collect::<Vec<_>>().join(", ");
    let conditions =
        labels.map(|labels| labels.chunks(16).map(line).collect::<Vec<_>>().join(",\n")).chain(["default".into()]);
    let cases = conditions.zip(blocks).map(|(condition, block)| VerilogCase { condition, block });
    Statement::Match(VerilogMatch { test, cases: cases.collect() })
}

/// Connects a port straight to a child's. A clock that is assigned instead makes Verilator much slower.
pub fn link(port: &str, child_port: String) -> Statement {
    Statement::Link(vec![VerilogLink::Bidirectional(VerilogLinkDetails {
        my_name: String::new(),
        owner_name: port.into(),
        other_name: child_port,
    })])
}

pub struct Signal {
    name: String,
    width: usize,
    signed: bool,
    kind: AtomKind,
    id: usize,
}

impl Signal {
    pub fn new(name: &str, width: usize, signed: bool, kind: AtomKind) -> Self {
        Self { name: name.into(), width, signed, kind, id: get_signal_id() }
    }
}

impl Atom for Signal {
    fn bits(&self) -> usize {
        self.width
    }

    /// The builder checks for itself that every signal is driven.
    fn connected(&self) -> bool {
        true
    }

    fn changed(&self) -> bool {
        false
    }

    fn kind(&self) -> AtomKind {
        self.kind
    }

    fn descriptor(&self) -> TypeDescriptor {
        TypeDescriptor {
            name: String::new(),
            kind: if self.signed { TypeKind::Signed(self.width) } else { TypeKind::Bits(self.width) },
        }
    }

    fn vcd(&self) -> VCDValue {
        false.into()
    }

    fn id(&self) -> usize {
        self.id
    }

    fn verilog(&self) -> VerilogLiteral {
        false.into()
    }

    fn constraints(&self) -> Vec<PinConstraint> {
        Vec::new()
    }
}

/// A module that can be checked and printed, but not run by rust-hdl's simulator.
pub struct Scope {
    pub signals: Vec<Signal>,
    pub children: Vec<(String, Scope)>,
    pub code: Verilog,
}

impl Scope {
    /// An instance of a module that is printed elsewhere.
    pub fn instance(module: &str, signals: Vec<Signal>) -> Self {
        Self {
            signals,
            children: Vec::new(),
            code: Verilog::Blackbox(BlackBox { code: String::new(), name: module.into() }),
        }
    }

    pub fn print(&self, name: &str) -> Result<String> {
        check_all(self).map_err(|fault| Error::internal(format!("rust-hdl rejects {name}: {fault:?}")))?;
        let mut defines = ModuleDefines::default();
        self.accept(name, &mut defines);
        Ok(defines.defines())
    }
}

impl Logic for Scope {
    fn update(&mut self) {}

    fn hdl(&self) -> Verilog {
        self.code.clone()
    }
}

impl Block for Scope {
    fn connect_all(&mut self) {}

    fn update_all(&mut self) {}

    fn has_changed(&self) -> bool {
        false
    }

    fn accept(&self, name: &str, probe: &mut dyn Probe) {
        probe.visit_start_scope(name, self);
        self.signals.iter().for_each(|signal| probe.visit_atom(&signal.name, signal));
        self.children.iter().for_each(|(name, child)| child.accept(name, probe));
        probe.visit_end_scope(name, self);
    }
}
