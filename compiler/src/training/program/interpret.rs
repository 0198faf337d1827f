//! Runs a program in plain loops: exactly, as the reference, or on real numbers, to calibrate it.
//!
//! Values are held as the numbers that they stand for. A sum of products of words is exact in a float64.

use super::tape::Tape;
use super::*;
use crate::Result;
use crate::ir::formula::shifted;
use crate::optimizer::{Moments, Settings};
use libm::ldexp;
use std::collections::HashMap;

/// What only a run on real numbers has.
struct Real<'a> {
    tape: &'a Tape,
    optimizer: Settings,
    moments: Vec<Vec<Moments>>,
}

pub struct Machine<'a> {
    program: &'a Program,
    real: Option<Real<'a>>,
    registers: Registers,
    values: Vec<Vec<f64>>,
    /// By parameter, then by field.
    records: Vec<Vec<Vec<i64>>>,
    replay: Vec<i64>,
    saturations: Vec<i64>,
    /// By tensor and part of the batch.
    saved: HashMap<(TensorId, usize), Vec<f64>>,
    /// The largest magnitude that each tensor has held.
    pub(super) peaks: Vec<f64>,
}

struct Streams<'a> {
    input: std::slice::Iter<'a, i64>,
    output: Vec<i64>,
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program) -> Self {
        let values = program.tensors.iter().map(|tensor| {
            let start = tensor.start.iter().map(|&code| ldexp(code as f64, -tensor.fraction));
            start.chain(std::iter::repeat(0.0)).take(tensor.extent).collect()
        });
        let records = program.parameters.iter().map(|parameter| {
            let moments = program.rule.fields.iter().skip(1).map(|_| vec![0; parameter.start.len()]);
            [parameter.start.clone()].into_iter().chain(moments).collect()
        });
        Self {
            program,
            real: None,
            registers: Registers::at_reset(program),
            values: values.collect(),
            records: records.collect(),
            replay: vec![0; program.replay.words()],
            saturations: vec![0; program.sites.len()],
            saved: HashMap::new(),
            peaks: vec![0.0; program.tensors.len()],
        }
    }

    pub(super) fn real(tape: &'a Tape, optimizer: Settings) -> Self {
        let mut machine = Self::new(&tape.program);
        for (id, draft) in tape.drafts.iter().enumerate().filter(|(_, draft)| !draft.start.is_empty()) {
            machine.values[id].clone_from(&draft.start);
        }
        let moments =
            tape.program.parameters.iter().map(|each| vec![Moments::default(); machine.values[each.tensor].len()]);
        Self { real: Some(Real { tape, optimizer, moments: moments.collect() }), ..machine }
    }

    /// Runs until the program waits with no input left. Returns the codes that it sent.
    pub(super) fn feed(&mut self, input: &[i64]) -> Vec<i64> {
        let program = self.program;
        let mut streams = Streams { input: input.iter(), output: Vec::new() };
        let mut counter = 0;
        while counter > 0 || streams.input.len() > 0 || self.registers[Register::Publish] != 0 {
            crate::interrupt::check();
            let word = Some(&program.words[counter]).filter(|word| self.registers.lets_run(word));
            word.and_then(|word| word.transfer).into_iter().for_each(|transfer| self.transfer(transfer));
            if let Some(operation) = word.and_then(|word| word.operation.as_ref()) {
                match operation.kernel {
                    Kernel::Step { parameter, rate } => self.step(operation, parameter, rate),
                    Kernel::Publish { parameter } => self.publish(operation, parameter),
                    _ => self.compute(operation, &mut streams),
                }
                let peak = &mut self.peaks[operation.out.tensor];
                *peak = self.values[operation.out.tensor].iter().fold(*peak, |peak, value| value.abs().max(peak));
            }
            counter = self.registers.finish_word(program, counter);
        }
        streams.output
    }

    fn transfer(&mut self, Transfer { stores, cargo }: Transfer) {
        let (tensor, saved, ahead) = match cargo {
            Cargo::Tensor { tensor, saved, ahead } => (tensor, saved, ahead),
            Cargo::Entries { tensor, slots } => return self.move_entries(stores, tensor, slots),
            Cargo::Records { .. } => return,
        };
        let kept = self.saved.entry((saved, self.registers.part() + usize::from(ahead))).or_default();
        if stores {
            kept.clone_from(&self.values[tensor]);
        } else {
            self.values[tensor].iter_mut().zip(kept).for_each(|(value, kept)| *value = *kept);
        }
    }

    fn move_entries(&mut self, stores: bool, tensor: TensorId, slots: Slots) {
        let Replay { entries, entry_words, slot_words } = self.program.replay;
        let fraction = self.program.tensors[tensor].fraction;
        let mut first = self.registers[Register::Head] as usize;
        for slot in 0..slots.count() {
            if !stores && slot % slots.each == 0 {
                first = self.registers.draw_entry();
            }
            let entry = &mut self.replay[(first + slot % slots.each) % entries * entry_words..][..entry_words];
            for (code, value) in entry.iter_mut().zip(&mut self.values[tensor][slot * slot_words.unwrap_or(0)..]) {
                match stores {
                    true => *code = ldexp(*value, fraction) as i64,
                    false => *value = ldexp(*code as f64, -fraction),
                }
            }
        }
    }

    fn step(&mut self, operation: &Operation, index: usize, rate: Register) {
        let parameter = &self.program.parameters[index];
        let gradient = operation.places()[EXTRA].unwrap_or(operation.out).tensor;
        let gradients = self.values[gradient].clone();
        let shared = self.registers.step_inputs(rate);
        if let Some(real) = &mut self.real {
            let optimizer = Settings { lr: f32::from_bits(self.registers[rate]).into(), ..real.optimizer };
            optimizer.update(
                shared[0] as u64,
                &mut self.values[parameter.tensor],
                &mut real.moments[index],
                &gradients,
            );
            return self.publish(operation, index);
        }
        let fields = &mut self.records[index];
        let fraction = self.program.tensors[gradient].fraction;
        for (at, &gradient) in operation.covered().zip(&gradients[operation.covered()]) {
            let own = [fraction.into(), parameter.fraction.into(), ldexp(gradient, fraction) as i64];
            let inputs: Vec<i64> = shared.into_iter().chain(own).chain(fields.iter().map(|field| field[at])).collect();
            let results = self.program.rule.formula.evaluate(&inputs);
            fields.iter_mut().zip(&results).for_each(|(field, &result)| field[at] = result);
            self.saturations[operation.site] += results[fields.len()];
        }
        self.publish(operation, index);
    }

    fn publish(&mut self, operation: &Operation, index: usize) {
        let program = self.program;
        let parameter = &program.parameters[index];
        let word = |code: i64, dropped: i32| WORD.clamp((shifted(code, 1 - i64::from(dropped)) as i64 + 1) >> 1);
        let spare = (WIDE.bits() - WORD.bits()) as i32;
        let fraction = program.tensors[parameter.tensor].fraction;
        let tau: i64 =
            if matches!(operation.kernel, Kernel::Step { .. }) { self.registers[Register::Tau].into() } else { 0 };
        for at in operation.covered() {
            let targets = parameter.target.zip(parameter.target_words);
            // So short a run leaves a target where it starts.
            if self.real.is_some() {
                targets.into_iter().for_each(|(wide, words)| self.values[words][at] = self.values[wide][at]);
                continue;
            }
            let own = word(self.records[index][0][at], program.dropped_bits());
            self.values[operation.out.tensor][at] = ldexp(own as f64, -fraction);
            if let Some((wide, words)) = targets {
                let before = ldexp(self.values[wide][at], fraction + spare) as i64;
                let halves: i64 = (tau * (own - word(before, spare))) >> (program.target_shift() - 1);
                let after = WIDE.clamp(before + ((halves + 1) >> 1));
                self.values[wide][at] = ldexp(after as f64, -fraction - spare);
                self.values[words][at] = ldexp(word(after, spare) as f64, -fraction);
            }
        }
    }

    fn operand(&mut self, source: Source, at: i64, streams: &mut Streams) -> f64 {
        match source {
            Source::Tensor(place) => self.values[place.tensor][at as usize],
            Source::Constant(value) => value,
            Source::Register(register) => ldexp(
                self.registers[register].into(),
                -self.program.setting(register).and_then(|setting| setting.fraction).unwrap_or(0),
            ),
            Source::Random => Random::from_bits((self.registers.draw() >> (32 - RANDOM_BITS)) as i16).to_num(),
            Source::Stream => streams.input.next().map_or(0.0, |&code| code as f64),
        }
    }

    fn sum_of_products(
        &mut self,
        operation: &Operation,
        at: [i64; 4],
        terms: &[[i64; 4]],
        streams: &mut Streams,
    ) -> f64 {
        if let (Source::Tensor(a), Source::Tensor(b), None) = (operation.a, operation.b, operation.test) {
            let a = &self.values[a.tensor];
            let b = &self.values[b.tensor];
            return terms.iter().map(|term| a[(at[A] + term[A]) as usize] * b[(at[B] + term[B]) as usize]).sum();
        }
        let products = terms.iter().map(|term| {
            let a = self.operand(operation.a, at[A] + term[A], streams);
            let b = self.operand(operation.b, at[B] + term[B], streams);
            a * operation.test.map_or(b, |[low, high]| f64::from(low <= b && b <= high))
        });
        products.sum()
    }

    fn compute(&mut self, operation: &Operation, streams: &mut Streams) {
        let program = self.program;
        let places = operation.places();
        let (reduced, kept): (Vec<Loop>, Vec<Loop>) = operation.loops.iter().partition(|each| each.reduces());
        let terms = Loop::unroll(&reduced, [0; 4]);
        let out = &program.tensors[operation.out.tensor];
        let limit = program.limit(operation);
        let entry_words = program.replay.entry_words;
        let mut entry = 0;
        let [floor, ceiling] = match self.real {
            Some(_) => [operation.limits[0].unwrap_or(f64::MIN), operation.limits[1].unwrap_or(f64::MAX)],
            None => [limit.low, limit.high].map(|code| ldexp(code as f64, -out.fraction)),
        };
        let gain = ldexp(1.0, operation.gain);
        let steps = ldexp(1.0, out.fraction);
        for (index, at) in
            Loop::unroll(&kept, places.map(|place| place.map_or(0, |place| place.offset))).into_iter().enumerate()
        {
            let result = match operation.kernel {
                Kernel::Max { winners } => {
                    let taps =
                        (1..).zip(&terms).map(|(tap, term)| (self.operand(operation.b, at[B] + term[B], streams), tap));
                    let (largest, winner) = taps.fold((floor, 0), |best, tap| if tap.0 > best.0 { tap } else { best });
                    self.values[winners][at[OUT] as usize] = winner.into();
                    largest
                }
                Kernel::Curve(table) => {
                    let x = self.operand(operation.b, at[B], streams);
                    let code = || ldexp(x, places[B].map_or(0, |x| program.tensors[x.tensor].fraction)) as i64;
                    let exact = || program.curves.evaluate(&[table as i64, code()])[0] as f64 / steps;
                    self.real.as_ref().map_or_else(exact, |real| real.tape.functions[table](x))
                }
                Kernel::Recall { first } => {
                    let word = index % kept[kept.len() - 1].count;
                    entry = if word == 0 { self.registers.draw_entry() } else { entry };
                    self.replay[(entry * entry_words + first + word) % self.replay.len()] as f64 / steps
                }
                _ => self.sum_of_products(operation, at, &terms, streams) * gain,
            };
            let extra = |place: Place| self.values[place.tensor][at[EXTRA] as usize];
            let addends = match operation.extra {
                Some(Extra::Add(place)) => [result, extra(place)],
                Some(Extra::Gate(place)) if extra(place) <= 0.0 => [0.0; 2],
                _ => [result, 0.0],
            };
            let halves = addends.map(|addend| TERM.clamp((addend * steps * 2.0).floor() as i64));
            let sum = if self.real.is_some() {
                addends[0] + addends[1]
            } else {
                ((halves[0] + halves[1] + 1) >> 1) as f64 / steps
            };
            let saturates =
                sum < floor && operation.limits[0].is_none() || sum > ceiling && operation.limits[1].is_none();
            let value = sum.max(floor).min(ceiling);
            self.saturations[operation.site] += i64::from(saturates);
            self.values[operation.out.tensor][at[OUT] as usize] = value;
            match operation.side_effect {
                Some(SideEffect::Send { .. }) => streams.output.push((value * steps) as i64),
                Some(SideEffect::Remember { first }) => {
                    self.replay[self.registers[Register::Head] as usize * entry_words + first + index] =
                        (value * steps) as i64
                }
                None => {}
            }
        }
    }
}

impl Chip for Machine<'_> {
    fn set(&mut self, register: Register, value: u32) -> Result<()> {
        self.feed(&[]);
        self.registers[register] = value;
        self.feed(&[]);
        Ok(())
    }

    fn get(&mut self, register: Register) -> Result<u32> {
        Ok(self.registers[register])
    }

    fn load(&mut self, area: Area, codes: &[i64]) -> Result<()> {
        match area {
            Area::Field { parameter, field } => self.records[parameter][field] = codes.into(),
            Area::Wide(id) => {
                self.values[id] =
                    codes.iter().map(|&code| ldexp(code as f64, -self.program.tensors[id].fraction)).collect()
            }
            Area::Replay => self.replay.iter_mut().zip(codes).for_each(|(own, &code)| *own = code),
            Area::Saturations => self.saturations = codes.into(),
        }
        Ok(())
    }

    fn dump(&mut self, area: Area) -> Result<Vec<i64>> {
        Ok(match area {
            Area::Field { parameter, field } => self.records[parameter][field].clone(),
            Area::Wide(id) => {
                self.values[id].iter().map(|&value| ldexp(value, self.program.tensors[id].fraction) as i64).collect()
            }
            Area::Replay => {
                self.replay[..self.program.replay.known_words(self.registers[Register::Observations])].into()
            }
            Area::Saturations => self.saturations.iter().map(|&count| count.min(u32::MAX.into())).collect(),
        })
    }

    fn exchange(&mut self, frames: &[Vec<i64>]) -> Result<Exchange> {
        Ok(Exchange { codes: self.feed(&frames.concat()), timing: None })
    }
}
