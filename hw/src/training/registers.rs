//! The AXI4-Lite registers, and the window through which they reach the memories.

use super::store::HostWindow;
use crate::blocks::axi_lite::Slave;
use crate::blocks::random;
use crate::builder::{Module, Span, State, Value};
use hwgen_compiler::training::engine::{Engine, WIDE_MEMORY, Window};
use hwgen_compiler::training::program::{Flag, Register, Setting, WORD};
use itertools::Itertools;

pub const ADDRESS_BITS: usize = 8;

/// For each event, the cycle in which a word with it is done.
pub struct Events {
    pub published: Value,
    pub updated: Value,
    pub observed: Value,
}

struct Entry {
    register: Register,
    state: State,
    /// What the program sees. It follows a setting only while the engine waits.
    live: Value,
}

pub struct Registers {
    slave: Slave,
    entries: Vec<Entry>,
    /// Set in the cycle in which the host writes, if the write is allowed.
    accepted: Value,
    refused: Value,
    busy: Value,
    columns: usize,
    pub window: HostWindow,
}

/// The program changes these, so the host can write them only while it waits.
fn is_counter(register: Register) -> bool {
    matches!(register, Register::Random | Register::Updates | Register::Observations | Register::Head)
}

fn span(engine: &Engine, setting: &Setting) -> Span {
    match setting.register {
        Register::Learning | Register::Publish | Register::MemoryFailed => Span::BIT,
        Register::Rate | Register::ActorRate => Span::of_width(31, false),
        Register::Head => Span::below(engine.program.replay.entries),
        _ if setting.fraction.is_some() => Span::new(0, WORD.high.into()),
        _ => Span::of_width(32, false),
    }
}

/// The words of each space.
fn spaces(engine: &Engine) -> Vec<i128> {
    let program = &engine.program;
    let records = if engine.has_records_outside() { 0 } else { engine.records_on_chip() };
    let mut sizes = vec![records; Window::FIELDS + program.rule.fields.len()];
    sizes[Window::SATURATIONS] = program.sites.len();
    let statistics = if program.statistics.is_empty() { 0 } else { engine.sizes[WIDE_MEMORY] };
    sizes[Window::WIDE] = if program.moves_targets() { records } else { statistics };
    sizes[Window::REPLAY] = program.replay.words_on_chip();
    sizes.into_iter().map(|words| words as i128).collect()
}

impl Registers {
    pub fn new(m: &mut Module, engine: &Engine, waiting: Value) -> Self {
        let slave = Slave::new(m, ADDRESS_BITS);
        m.comment("The registers.");
        let settings = engine
            .program
            .settings
            .iter()
            .copied()
            .chain([Register::Space, Register::Address].map(|register| Setting::whole(register, 0)));
        let entries = settings.map(|setting| {
            let register = setting.register;
            let name = format!("register_{}", setting.register.name());
            let state = m.state(&name, span(engine, &setting), Some(setting.reset.into()));
            let direct =
                is_counter(register) || matches!(register, Register::Publish | Register::Space | Register::Address);
            let live = if direct { state.value } else { m.pipelined(waiting, |m| m.at(state.value, 1).in_stage(0)) };
            Entry { register, state, live }
        });
        let entries = entries.collect_vec();
        let live = |register: Register| {
            entries.iter().find(|entry| entry.register == register).map_or(Value::ZERO, |entry| entry.live)
        };
        let running = m.not("program_runs", waiting);
        let busy = m.any("is_busy", &[running, live(Register::Publish)]);
        m.output("busy", busy, 1);

        let space = live(Register::Space);
        let address = live(Register::Address);
        let sizes = spaces(engine);
        let known = m.less("known_space", space, Value::constant(sizes.len() as i128));
        let space = m.narrow("space", space, Span::below(sizes.len()));
        let size = m.select_constant("space_words", space, &sizes);
        let inside = m.less("inside_space", address, size);
        let reachable = m.all("reachable", &[known, inside]);
        let reachable = m.pipelined(Value::ONE, |m| m.at(reachable, 1).in_stage(0));
        let idle = m.not("idle", busy);
        let opens = m.all("window_opens", &[idle, reachable]);
        let allowed = entries.iter().map(|entry| {
            let fits = m.less("fits_register", slave.data, Value::constant(entry.state.value.span.high + 1));
            let timely = if is_counter(entry.register) { idle } else { Value::ONE };
            let writable = m.all("writable", &[fits, timely]);
            (entry.register as usize, m.any("allowed", &[slave.reads, writable]))
        });
        let allowed =
            allowed.chain([(Register::Busy as usize, slave.reads), (Register::Data as usize, opens)]).collect_vec();
        let allowed = m.select("access_allowed", slave.index, &allowed, Value::ZERO);
        let accepted = m.all("write_accepted", &[slave.writes, allowed]);
        let is_data = m.equals("is_data", slave.index, Register::Data as i128);
        let writes = m.all("window_writes", &[slave.writes, opens, is_data]);
        let window = HostWindow { open: waiting, space, address, data: slave.data, writes, answers: Vec::new() };
        Self {
            refused: m.not("access_refused", allowed),
            slave,
            entries,
            accepted,
            busy,
            columns: engine.array.columns,
            window,
        }
    }

    /// Zero for one that the program does not use.
    pub fn live(&self, register: Register) -> Value {
        self.entries.iter().find(|entry| entry.register == register).map_or(Value::ZERO, |entry| entry.live)
    }

    pub fn publishing(&self) -> Value {
        self.live(Register::Publish)
    }

    pub fn serving(&self) -> Value {
        self.slave.serving()
    }

    pub fn flags(&self, m: &mut Module) -> [(Flag, Value); 4] {
        let seen = self.live(Register::Observations);
        let random_steps = self.live(Register::RandomSteps);
        let beyond = m.less("beyond_random_steps", random_steps, seen);
        let several = m.less("seen_several", Value::ONE, seen);
        let compared = [m.less("exploring", seen, random_steps), m.all("experienced", &[beyond, several])];
        let [exploring, experienced] = compared.map(|flag| m.pipelined(Value::ONE, |m| m.at(flag, 1).in_stage(0)));
        [
            (Flag::Publishing, self.publishing()),
            (Flag::Learning, self.live(Register::Learning)),
            (Flag::Exploring, exploring),
            (Flag::Experienced, experienced),
        ]
    }

    /// When the program changes a register, and to what.
    fn change(
        &self,
        m: &mut Module,
        entry: &Entry,
        events: &Events,
        [draws, leaps, fails]: [Value; 3],
    ) -> (Value, Value) {
        let now = entry.state.value;
        let name = format!("next_{}", entry.register.name());
        let mut counting = |event: Value, wraps: bool| {
            let at_top = m.equals("at_top", now, now.span.high);
            let next = m.add(&name, now, Value::ONE);
            (event, m.mux(&name, at_top, if wraps { Value::ZERO } else { now }, next))
        };
        match entry.register {
            Register::Publish => (events.published, Value::ZERO),
            Register::MemoryFailed => (fails, Value::ONE),
            Register::Updates => counting(events.updated, false),
            Register::Observations => counting(events.observed, false),
            Register::Head => counting(events.observed, true),
            Register::Random => {
                let [next, further] = [random::next(m, now), random::leap(m, now, self.columns, 0)];
                (m.any("stirs", &[events.updated, draws, leaps]), m.mux(&name, leaps, further, next))
            }
            Register::Address => {
                let is_data = m.equals("is_data", self.slave.index, Register::Data as i128);
                let allowed = m.not("not_refused", self.refused);
                let reads = m.all("window_reads", &[self.slave.reads, is_data, allowed]);
                (m.any("window_moves", &[reads, self.window.writes]), m.add(&name, now, Value::ONE))
            }
            _ => (Value::ZERO, now),
        }
    }

    /// `causes` are the cycles in which one random word is drawn, in which one is for each column, and in which external
    /// memory answers with an error.
    pub fn finish(self, m: &mut Module, events: Events, causes: [Value; 3]) {
        m.comment("The host's writes go before the program's.");
        for entry in &self.entries {
            let (changes, changed) = self.change(m, entry, &events, causes);
            let addressed = m.equals("addressed", self.slave.index, entry.register as i128);
            let written = m.all("is_written", &[self.accepted, addressed]);
            let [given, changed] =
                [self.slave.data, changed].map(|value| m.narrow("register_value", value, entry.state.value.span));
            let enable = m.any("register_changes", &[written, changes]);
            let next = m.mux("register_next", written, given, changed);
            m.update(entry.state, enable, next);
        }
        let (data, refused) = m.pipelined(Value::ONE, |m| {
            let word = m.select("window_word", self.window.space, &self.window.answers, Value::ZERO);
            let values = self.entries.iter().map(|entry| (entry.register as usize, entry.state.value));
            let values = values.chain([(Register::Busy as usize, self.busy)]).collect_vec();
            let value = m.select("register_word", self.slave.index, &values, Value::ZERO);
            let is_data = m.equals("is_data", self.slave.index, Register::Data as i128);
            let data = m.mux("answer_word", is_data, word, value);
            (data, m.at(self.refused, data.stage))
        });
        self.slave.answer(m, data.stage, data, refused);
    }
}
