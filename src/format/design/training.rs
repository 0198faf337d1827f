//! `design.json` of a training engine or a DDPG agent.

use super::host::{IndexMap, Range, Signature};
use super::optimizer::{Formula, Rounded, Rule, Settings};
use super::target::{Memory, Resources, Technology};
use crate::format::Stored;
use hwgen_compiler::target::bus;
use hwgen_compiler::training::{self as own, engine, program};
use serde::{Deserialize, Serialize};

/// In folder format 1, the left and the right port each have a memory of their own.
fn own_memories() -> [usize; 2] {
    [0, 1]
}

fn once() -> Loop {
    Loop { count: 1, strides: [0; 4] }
}

/// The first input and the first output stand where folder format 1 has its only ones.
#[derive(Clone, Serialize, Deserialize)]
pub struct Supervised {
    #[serde(flatten)]
    input: Feed,
    #[serde(flatten)]
    head: Head,
    loss_fraction: i32,
    #[serde(default)]
    more_inputs: Vec<Feed>,
    #[serde(default)]
    more_heads: Vec<Head>,
}

impl Stored<program::Supervised> for Supervised {
    fn store(own: &program::Supervised) -> Self {
        let mut more_inputs: Vec<Feed> = Stored::store(&own.inputs);
        let mut more_heads: Vec<Head> = Stored::store(&own.heads);
        let (input, head) = (more_inputs.remove(0), more_heads.remove(0));
        Self { input, head, loss_fraction: own.loss_fraction, more_inputs, more_heads }
    }

    fn load(self) -> program::Supervised {
        program::Supervised {
            inputs: [vec![self.input], self.more_inputs].concat().load(),
            heads: [vec![self.head], self.more_heads].concat().load(),
            loss_fraction: self.loss_fraction,
        }
    }
}

records! {
    Design for own::Trainer { engine: Engine, task: Task, optimizer: Settings, rounded: Vec<Rounded>, }
    Feed for program::Feed { input: Signature, input_fraction = fraction: i32, }
    Head for program::Head {
        output: Signature,
        loss: Loss,
        gives_probabilities: bool,
        wanted_fraction: i32,
        output_fraction: i32,
    }
    Agent for program::Agent {
        states: usize,
        actions: Vec<[f64; 2]>,
        state_fraction: i32,
        action_fraction: i32,
        reward_fraction: i32,
        settings: AgentSettings,
    }
    #[derive(Copy, Debug, PartialEq)]
    AgentSettings for program::AgentSettings {
        actor_lr: f64,
        gamma: f64,
        tau: f64,
        batch: usize,
        replay: usize,
        noise: f64,
        random_steps: u32,
        reward_scale: f64,
    }
    Engine for engine::Engine {
        name: String,
        top: Option<String>,
        technology: Technology,
        device: Option<String>,
        use_dsp: bool,
        array: Array,
        samples_at_once = part: usize,
        program: Program,
        instructions: Vec<Option<Instruction>>,
        #[serde(default)]
        moves: Vec<Option<Move>>,
        #[serde(default)]
        waits: Vec<bool>,
        #[serde(default)]
        external: Option<External>,
        placements: Vec<(usize, [bool; 4])>,
        sizes: [usize; 4],
        latencies: Latencies,
        memories: Vec<Memory>,
        resources: Resources,
        #[serde(default)]
        updater: Option<Resources>,
    }
    External for engine::External { bus: Bus, beat_bytes: usize, staged: Option<usize>, record_beats: usize, part_beats: usize, replay_beats: usize, }
    Bus for bus::Bus { bytes_per_cycle: u64, latency: u64, }
    Move for engine::Move { stores: bool, dock: Dock, first: usize, address: usize, beats: usize, slots: Option<Slots>, }
    Slots for program::Slots { samples: usize, each: usize, }
    #[derive(Copy, Debug, PartialEq)]
    Array for engine::Array { rows: usize, columns: usize, update_lanes: usize, }
    Latencies for engine::Latencies { array: u32, update: u32, #[serde(default)] load: u32, #[serde(default)] store: u32, #[serde(default)] pick: u32, }
    Instruction for engine::Instruction {
        site: usize,
        kernel: Kernel,
        outer: Vec<Loop>,
        rows: Loop,
        #[serde(default = "once")]
        inner_rows: Loop,
        columns: Loop,
        reduce: Vec<Loop>,
        tile_rows: usize,
        lanes: usize,
        bases: [i64; 4],
        #[serde(default = "own_memories")]
        sources: [usize; 2],
        left: Left,
        right: Right,
        test: Option<[i64; 2]>,
        shift: i64,
        addend: Option<Addend>,
        limit: Range,
        counted: [bool; 2],
        writes: [bool; 4],
        #[serde(default)]
        target_writes: [bool; 4],
        side_effect: Option<SideEffect>,
        fractions: [i64; 2],
    }
    Addend for engine::Addend { memory: usize, gates: bool, shift: i64, }
    Program for program::Program {
        sites: Vec<String>,
        tensors: Vec<Tensor>,
        parameters: Vec<Parameter>,
        #[serde(default)]
        statistics: Vec<Statistic>,
        words: Vec<Word>,
        parts: usize,
        replay: Replay,
        settings: Vec<Setting>,
        curves: Formula,
        rule: Rule,
        #[serde(default)]
        spared_macs: u64,
    }
    Statistic for program::Statistic { name: String, tensor: usize, }
    Tensor for program::Tensor { extent: usize, wide: bool, lasting: bool, fraction: i32, start: Vec<i64>, }
    Parameter for program::Parameter {
        name: String,
        shape: Vec<usize>,
        places: IndexMap,
        tensor: usize,
        fraction: i32,
        start: Vec<i64>,
        target: Option<usize>,
        #[serde(default)]
        target_words: Option<usize>,
    }
    Replay for program::Replay { entries: usize, entry_words: usize, #[serde(default)] slot_words: Option<usize>, }
    Setting for program::Setting { register: Register, reset: u32, fraction: Option<i32>, }
    Word for program::Word {
        operation: Option<Operation>,
        event: Option<Event>,
        jump: Option<Jump>,
        #[serde(default)]
        transfer: Option<Transfer>,
        #[serde(default)]
        if_last_part: Option<bool>,
    }
    Transfer for program::Transfer { stores: bool, cargo: Cargo, }
    Jump for program::Jump { flag: Flag, wanted: bool, to: usize, }
    Operation for program::Operation {
        site: usize,
        kernel: Kernel,
        loops: Vec<Loop>,
        a: Source,
        b: Source,
        test: Option<[f64; 2]>,
        extra: Option<Extra>,
        out: Place,
        gain: i32,
        limits: [Option<f64>; 2],
        side_effect: Option<SideEffect>,
    }
    Loop for program::Loop { count: usize, strides: [i64; 4], }
    Place for program::Place { tensor: usize, offset: i64, }
}

choices! {
    Task for own::Task { Supervised(task: Supervised), Agent(task: Agent), }
    #[derive(Copy, Debug, PartialEq)]
    Loss for program::Loss {
        #[serde(rename = "cross-entropy")]
        CrossEntropy,
        Mse,
    }
    Dock for engine::Dock { Memories(held: [bool; 4]), Field(field: usize), }
    Cargo for program::Cargo {
        Tensor { tensor: usize, saved: usize, ahead: bool },
        Records { parameter: usize, field: usize, first: usize, count: usize },
        Entries { tensor: usize, slots: Slots },
    }
    Left for engine::Left { Memory, Constant(code: i64), Register(register: Register), }
    Right for engine::Right { Memory, One, Random, Stream, }
    Flag for program::Flag { Always, Publishing, Learning, MoreParts, Exploring, Experienced, }
    Event for program::Event { Published, Updated, Observed, }
    Source for program::Source {
        Tensor(place: Place),
        Constant(value: f64),
        Register(register: Register),
        Random,
        Stream,
    }
    Kernel for program::Kernel {
        Product,
        Max { winners: usize },
        Curve(curve: usize),
        Recall { first: usize },
        Step { parameter: usize, rate: Register },
        Publish { parameter: usize },
    }
    Extra for program::Extra { Add(place: Place), Gate(place: Place), }
    SideEffect for program::SideEffect { Send { each_ends: bool }, Remember { first: usize }, }
    Register for program::Register {
        Busy,
        Learning,
        Rate,
        Random,
        Updates,
        Publish,
        Space,
        Address,
        Data,
        ActorRate,
        Gamma,
        Tau,
        Noise,
        RewardScale,
        RandomSteps,
        Observations,
        Head,
        MemoryBase,
        MemoryFailed,
        Samples,
        SampleWeight,
    }
}
