//! Orders the commands, and gives each the least wait that keeps the result as if nothing overlapped.
//!
//! A command waits for the instructions whose data it touches, and for those that use the same port of one of its
//! banks. A store is held back until something depends on it or waits as long, so that it never blocks a prefetch.

use crate::systolic::Engine;
use crate::systolic::engine::QUEUE_WORDS;
use crate::systolic::isa::{Command, Instruction, Mode, Packing, Region, Transfer, encode};
use crate::{Error, Result};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

/// Data in the image, and the words that it unpacks to.
#[derive(Clone, Copy, PartialEq)]
pub struct Stored {
    pub address: usize,
    pub bytes: usize,
    pub packing: Packing,
    pub words: usize,
}

pub struct Written {
    pub image: Vec<u8>,
    pub command_layers: Vec<usize>,
    pub instruction_layers: Vec<usize>,
}

struct Issued {
    reads: Vec<Range<usize>>,
    writes: Range<usize>,
    layer: usize,
}

struct Store {
    from: Range<usize>,
    to: (Region, usize),
    layer: usize,
}

pub struct Order<'a> {
    engine: &'a Engine,
    /// What is added from now on serves this layer.
    pub layer: usize,
    commands: Vec<(Command, usize)>,
    instructions: Vec<Issued>,
    /// The latest instructions, which no command has issued yet.
    unsent: Vec<u8>,
    stores: VecDeque<Store>,
    /// The longest wait so far. The mover keeps its order, so no later command need look further back.
    waited: usize,
    /// The instructions up to the last that writes the weight memory, whose port the mover then leaves alone.
    staged: usize,
    data: Vec<u8>,
    known: HashMap<Vec<u8>, usize>,
    /// The places in the data that hold copies of commands, and which those are.
    copies: Vec<(usize, Range<usize>)>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn too_large(field: String) -> Error {
    Error::too_large(
        format!("it is too large for the engine's field {field:?}"),
        "use smaller tensors, kernels or strides",
    )
}

impl<'a> Order<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            layer: 0,
            commands: Vec::new(),
            instructions: Vec::new(),
            unsent: Vec::new(),
            stores: VecDeque::new(),
            waited: 0,
            staged: 0,
            data: Vec::new(),
            known: HashMap::new(),
            copies: Vec::new(),
        }
    }

    /// Of the instructions so far.
    pub fn count(&self) -> usize {
        self.instructions.len()
    }

    /// The address of these bytes among the image's data.
    pub fn intern(&mut self, bytes: &[u8]) -> usize {
        self.known.get(bytes).copied().unwrap_or_else(|| {
            let address = self.data.len();
            self.known.insert(bytes.into(), address);
            self.data.extend(bytes);
            address
        })
    }

    /// The address of room among the data, for [`Self::load_rows`] to fill.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        self.data.resize(self.data.len() + bytes, 0);
        self.data.len() - bytes
    }

    fn banks(&self, bytes: &Range<usize>) -> Range<usize> {
        let bank = self.engine.bank_bytes();
        bytes.start / bank * bank..bytes.end.next_multiple_of(bank)
    }

    /// Until no instruction reads the first range or writes the second.
    fn wait(&self, read: &Range<usize>, written: &Range<usize>) -> usize {
        let touches = |own: &Issued| overlap(&own.writes, written) || own.reads.iter().any(|own| overlap(own, read));
        self.instructions[self.waited..].iter().rposition(touches).map_or(0, |index| self.waited + index + 1)
    }

    fn store_wait(&self, store: &Store) -> usize {
        self.wait(&self.banks(&store.from), &store.from)
    }

    fn command(&self, transfer: Transfer, (region, address): (Region, usize), bytes: usize, place: usize) -> Command {
        let word = self.engine.word_bytes();
        let address = (address / word) as i64;
        let last = (bytes / word) as i64 - 1;
        let transfer = transfer as i64;
        let region = region as i64;
        let place = place as i64;
        Command { transfer, region, address, last_beat: last, last_word: last, place, ..Command::default() }
    }

    fn push(&mut self, command: Command, wait: usize, layer: usize) {
        self.waited = self.waited.max(wait);
        self.commands.push((Command { wait: wait as i64, ..command }, layer));
    }

    /// Sends the stores up to the last one that is `due`.
    fn send_stores(&mut self, due: impl Fn(&Self, &Store) -> bool) {
        let count = self.stores.iter().rposition(|store| due(self, store)).map_or(0, |index| index + 1);
        for store in self.stores.drain(..count).collect::<Vec<_>>() {
            self.issue();
            let command =
                self.command(Transfer::Store, store.to, store.from.len(), store.from.start / self.engine.word_bytes());
            self.push(command, self.store_wait(&store), store.layer);
        }
    }

    fn issue(&mut self) {
        let bytes = std::mem::take(&mut self.unsent);
        if let Some(last) = self.instructions.last().filter(|_| !bytes.is_empty()) {
            let layer = last.layer;
            let from = (Region::Program, self.intern(&bytes));
            let wait = self.count().saturating_sub((QUEUE_WORDS - 1) / self.engine.instruction_words());
            self.push(self.command(Transfer::Issue, from, bytes.len(), 0), wait, layer);
        }
    }

    fn send(&mut self, command: Command, wait: usize) {
        self.issue();
        self.send_stores(|order, store| order.store_wait(store) <= wait);
        self.push(command, wait, self.layer);
    }

    pub fn load(&mut self, from: (Region, usize), to: Range<usize>) {
        let external = |(_, start): (Region, usize), bytes: usize| start..start + bytes;
        self.send_stores(|_, store| {
            let feeds =
                store.to.0 == from.0 && overlap(&external(store.to, store.from.len()), &external(from, to.len()));
            feeds || overlap(&store.from, &to)
        });
        let command = self.command(Transfer::Load, from, to.len(), to.start / self.engine.word_bytes());
        self.send(command, self.wait(&to, &self.banks(&to)));
    }

    pub fn store(&mut self, from: Range<usize>, to: (Region, usize)) {
        self.stores.push_back(Store { from, to, layer: self.layer });
    }

    /// Stores commands from the scratchpad in the place of the next ones, each of which loads a row of a table. As they
    /// are in the image, and in their `copy`, they load the first row.
    pub fn load_rows(&mut self, commands: Range<usize>, copy: usize, table: usize, to: Range<usize>) {
        self.issue();
        self.send_stores(|_, store| overlap(&store.from, &to));
        let (word, size) = (self.engine.word_bytes(), self.engine.command_bytes());
        let next = self.commands.len() + 1;
        let count = commands.len() / size;
        let store =
            self.command(Transfer::Store, (Region::Program, next * size), commands.len(), commands.start / word);
        self.push(store, self.count(), self.layer);
        for place in to.clone().step_by(to.len() / count) {
            self.push(
                self.command(Transfer::Load, (Region::Program, table), to.len() / count, place / word),
                0,
                self.layer,
            );
        }
        self.copies.push((copy, next..next + count));
    }

    /// Loads weights or a table.
    pub fn fill(&mut self, transfer: Transfer, stored: Stored, place: usize, wait: usize) {
        let command = self.command(transfer, (Region::Program, stored.address), stored.bytes, place);
        let wait = if transfer == Transfer::Weights { wait.max(self.staged) } else { wait };
        self.send(Command { packing: stored.packing as i64, last_word: stored.words as i64 - 1, ..command }, wait);
    }

    pub fn run(&mut self, instruction: &Instruction, reads: Vec<Range<usize>>, writes: Range<usize>) -> Result<()> {
        self.send_stores(|_, store| overlap(&store.from, &writes));
        self.unsent.extend(encode(instruction, self.engine.version, self.engine.word_bytes()).map_err(too_large)?);
        self.instructions.push(Issued { reads, writes, layer: self.layer });
        if instruction.mode == Mode::Stage as i64 {
            self.staged = self.count();
        }
        if self.unsent.len() >= QUEUE_WORDS / 4 * self.engine.word_bytes() {
            self.issue();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Written> {
        self.issue();
        self.send_stores(|_, _| true);
        self.push(Command { transfer: Transfer::End as i64, ..Command::default() }, self.count(), self.layer);
        let mut image = Vec::new();
        let data_start = (self.commands.len() * self.engine.command_words()) as i64;
        for (command, _) in &self.commands {
            let is_data = command.region == Region::Program as i64 && !command.rewrites_commands();
            let address = command.address + if is_data { data_start } else { 0 };
            image.extend(
                encode(&Command { address, ..*command }, self.engine.version, self.engine.word_bytes())
                    .map_err(too_large)?,
            );
        }
        let size = self.engine.command_bytes();
        for (address, commands) in &self.copies {
            let bytes = &image[commands.start * size..commands.end * size];
            self.data[*address..][..bytes.len()].copy_from_slice(bytes);
        }
        image.extend(self.data);
        Ok(Written {
            image,
            command_layers: self.commands.iter().map(|(_, layer)| *layer).collect(),
            instruction_layers: self.instructions.iter().map(|instruction| instruction.layer).collect(),
        })
    }
}
