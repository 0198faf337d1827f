//! Pipelines that are built and estimated once, and then instantiated many times. Unlike a part, such a module shares
//! nothing with its surroundings, and has a register behind each result.

use super::module::Module;
use super::parts::Role;
use super::print::{Files, merge};
use super::span::Span;
use super::value::{Bus, Value};
use hwgen_compiler::Result;
use hwgen_compiler::target::{Memory, Resources};
use itertools::Itertools;
use rayon::prelude::*;

/// Values under the name of the port that carries them side by side. Constants take no bits.
pub type Group = (String, Vec<Value>);

struct Entry {
    role: String,
    /// Each input's span, stage and arrival time. A constant one is built in.
    inputs: Vec<(Span, u32, f64)>,
    module: Module,
    outputs: Vec<Group>,
    instances: usize,
}

#[derive(Default)]
pub struct Library {
    entries: Vec<Entry>,
}

fn signals(values: &[Value]) -> impl Iterator<Item = Value> {
    values.iter().copied().filter(|value| value.net.is_some())
}

fn pack(m: &mut Module, name: &str, values: &[Value]) -> Option<Bus> {
    let fields = signals(values).map(|value| (value, value.span.bits())).collect_vec();
    match fields[..] {
        [] => None,
        [(Value { net: Some(net), .. }, _)] => Some(Bus { net, stage: 0, ready: 0.0 }),
        _ => Some(m.join(&format!("{name}_bus"), &fields)),
    }
}

/// Undoes [`pack`] on the other side of a port, which `bus` gives for a width.
fn unpack(m: &mut Module, name: &str, values: &[Value], bus: impl FnOnce(&mut Module, usize) -> Bus) -> Vec<Value> {
    let spans = signals(values).map(|value| value.span).collect_vec();
    if spans.is_empty() {
        return values.to_vec();
    }
    let bus = bus(m, spans.iter().map(|span| span.bits()).sum());
    let mut fields = m.split(name, bus, &spans).into_iter();
    values.iter().map(|&value| Value { net: value.net.and_then(|_| fields.next()?.net), ..value }).collect()
}

/// In a register that nothing else reads. Verilator would take any other way out for a loop through the parent.
fn leaving(module: &mut Module, name: &str, result: Value) -> Value {
    let register = module.state(&format!("{name}_held"), result.span, None);
    module.update(register, Value::ONE, result);
    register.value.in_stage(result.stage + 1)
}

impl Library {
    /// An instance of the module that `build` fills, in pipelined mode. For one role, `build` must always do the same.
    /// Returns the values of each group that it gives.
    pub fn instance<const N: usize>(
        &mut self,
        m: &mut Module,
        (role, about): Role,
        groups: [(&str, &[Value]); N],
        build: impl FnOnce(&mut Module, [Vec<Value>; N]) -> Vec<Group>,
    ) -> Vec<Vec<Value>> {
        let all = groups.iter().flat_map(|(_, values)| values.iter());
        let inputs = all.map(|value| (value.span, value.stage, value.ready)).collect_vec();
        let known = self.entries.iter().position(|entry| entry.role == role && entry.inputs == inputs);
        let index = known.unwrap_or_else(|| {
            let variant = self.entries.iter().filter(|entry| entry.role == role).count();
            let name = if variant > 0 { format!("{role}_v{variant}") } else { role.into() };
            let mut module = Module::new(&m.design_name, &name, about, m.technology);
            let inside = groups.map(|(group, values)| {
                unpack(&mut module, group, values, |module, width| module.input_bus(&format!("{group}_in"), width))
            });
            let mut outputs = module.pipelined(Value::ONE, |module| build(module, inside));
            module.comment("The results leave from registers.");
            for (group, values) in &mut outputs {
                values.iter_mut().for_each(|value| *value = leaving(&mut module, group, *value));
                if let Some(bus) = pack(&mut module, group, values) {
                    module.output_bus(&format!("{group}_out"), bus);
                }
            }
            self.entries.push(Entry { role: role.into(), inputs, module, outputs, instances: 0 });
            self.entries.len() - 1
        });
        let entry = &mut self.entries[index];
        if entry.outputs.iter().all(|(_, values)| signals(values).next().is_none()) {
            return entry.outputs.iter().map(|(_, values)| values.clone()).collect();
        }
        entry.instances += 1;
        let child = m.instance(role, &entry.module.name, entry.module.pins());
        for (group, values) in groups {
            if let Some(bus) = pack(m, group, values) {
                m.drive(child, &format!("{group}_in"), bus);
            }
        }
        let outside = |(group, values): &Group| unpack(m, group, values, |m, _| m.pin(child, &format!("{group}_out")));
        entry.outputs.iter().map(outside).collect()
    }

    fn modules<'a>(&'a self, top: &'a Module) -> impl Iterator<Item = (&'a Module, usize)> {
        let used = self.entries.iter().filter(|entry| entry.instances > 0);
        used.map(|entry| (&entry.module, entry.instances)).chain([(top, 1)])
    }

    /// Of `top` with all its instances.
    pub fn footprint(&self, top: &Module) -> (Resources, Vec<Memory>) {
        let each = self
            .modules(top)
            .flat_map(|(module, instances)| std::iter::repeat_n(module.shallow_footprint(), instances));
        let (resources, memories): (Vec<_>, Vec<_>) = each.unzip();
        (resources.into_iter().sum(), memories.concat())
    }

    /// Of the instances of one role.
    pub fn resources_of(&self, role: &str) -> Resources {
        let own = self.entries.iter().filter(|entry| entry.role == role);
        own.flat_map(|entry| std::iter::repeat_n(entry.module.shallow_footprint().0, entry.instances)).sum()
    }

    pub fn print(&self, top: &Module) -> Result<Files> {
        let modules = self.modules(top).collect_vec();
        merge(modules.into_par_iter().map(|(module, _)| module.print()).collect::<Result<Vec<_>>>()?)
    }
}
