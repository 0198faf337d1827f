//! The training engine: one array of multipliers, banked memories, and a sequencer that runs a program.
//!
//! # The timing contract
//!
//! The sequencer takes one word of the program at a time. A word that is fetched in cycle `t` is decoded in `t + 1`,
//! and the next is fetched in the cycle after it is done. Say that it is decoded in `d`.
//!
//! - A word with no instruction is done in `d`. So is one that is not for this part of the batch.
//! - The first word waits from `d + 1`, and is done in the first cycle in which TVALID is high or a publish is due.
//! - An instruction takes its first step in `d + 1`. A tile is one step for each term of its sums, and the next tile
//!   starts [`Instruction::period`] cycles after it. A step that takes a beat waits for it.
//! - A tile's rows leave one in each cycle, the first a latency after its last step. With the last row of the last
//!   tile the instruction is done.
//! - A result that is sent raises TVALID two cycles after it leaves, or in the cycle after the handshake before. The
//!   instruction is then done in the cycle after the last handshake.
//! - An update or a move is a job. Its word is done in `d`, and it goes on beside the words that follow. It is over in
//!   `d` plus [`Engine::job_cycles`]. A word that [`Engine::waits`] is not decoded before then.
//! - A job on the replay buffer is one move for each of its slots, and each first takes [`Latencies::pick`] to find it.
//!
//! An engine of folder format 1 has no jobs: its updates are instructions like the others.

mod access;
mod allocate;
mod arrange;
mod array;
mod assemble;
mod disassemble;
mod external;
mod instruction;
mod machine;
mod mapping;
mod moves;
mod overlap;
mod plan;
mod replay;
mod residence;
mod route;
mod translate;
mod verify;
mod waits;
mod window;

pub use super::program::{Area, Chip, Exchange, Timing};
pub use array::{Array, MEMORIES, PORT_LANES, WIDE_MEMORY, banked_memory};
pub use external::{Dock, External, Move, Traffic};
pub use instruction::{Addend, Instruction, Left, Right};
pub use machine::{Engine, Iteration, Latencies};
pub use plan::{EngineGoal, plan_engine};
pub use route::Visit;
pub use window::Window;
