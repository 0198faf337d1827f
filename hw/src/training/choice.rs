//! Wide multiplexers as trees of two-way ones. Synthesis packs four ways into a LUT from those, and not from a `case`.

use crate::builder::{Module, Value};
use std::ops::Range;

/// `options[2 * high + low]`.
pub fn of_four(m: &mut Module, name: &str, [high, low]: [Value; 2], [a, b, c, d]: [Value; 4]) -> Value {
    m.in_one_lut([high, low, a, b, c, d], |m, [high, low, a, b, c, d]| {
        let [lower, upper] = [(b, a), (d, c)].map(|(then, otherwise)| m.mux(name, low, then, otherwise));
        m.mux(name, high, upper, lower)
    })
}

pub fn bit(m: &mut Module, value: Value, place: u32) -> Value {
    let upper = m.shift_right("upper_bits", value, place);
    m.low_bits("choice_bit", upper, 1)
}

/// `options[index]`.
pub fn choose(m: &mut Module, name: &str, index: Value, options: &[Value]) -> Value {
    let mut left = options.to_vec();
    let mut place = 0;
    while left.len() > 1 {
        let bits = [place + 1, place].map(|place| bit(m, index, place));
        let chosen = left.chunks(4).map(|few| match *few {
            [a, b] => m.mux(name, bits[1], b, a),
            [a, b, c] => of_four(m, name, bits, [a, b, c, c]),
            [a, b, c, d] => of_four(m, name, bits, [a, b, c, d]),
            _ => few[0],
        });
        left = chosen.collect();
        place += 2;
    }
    left.first().copied().unwrap_or(Value::ZERO)
}

/// The fewest four-way choices that make one among so many. Each lists what it takes: an option, or from `count` on the
/// result of an earlier choice.
fn tournament(count: usize) -> Vec<Range<usize>> {
    let Some(others) = count.checked_sub(2) else { return Vec::new() };
    let first = 2 + others % 3;
    std::iter::once(0..first).chain((0..others / 3).map(|round| first + 4 * round..first + 4 * round + 4)).collect()
}

/// What makes [`pick`] take this one of so many options.
pub fn ticket(count: usize, option: usize) -> i128 {
    let rounds = tournament(count).into_iter().enumerate();
    let (ticket, _) = rounds.fold((0, option), |(ticket, player), (round, players)| match players.contains(&player) {
        true => (ticket | ((player - players.start) as i128) << (2 * round), count + round),
        false => (ticket, player),
    });
    ticket
}

/// For a [`ticket`] that holds still. Each LUT has select bits of its own, so all but one are full.
pub fn pick(m: &mut Module, name: &str, ticket: Value, options: &[Value]) -> Value {
    let mut players = options.to_vec();
    for (round, few) in (0..).zip(tournament(options.len())) {
        let stage = players[few.clone()].iter().map(|player| player.stage).max().unwrap_or(0);
        let digit = m.shift_right("digit", ticket.in_stage(stage), 2 * round);
        let winner = choose(m, name, digit, &players[few]);
        players.push(winner);
    }
    players.pop().unwrap_or(Value::ZERO)
}

#[cfg(test)]
mod tests {
    use super::*;
    use hwgen_compiler::target::{Family, Technology};

    #[test]
    fn each_ticket_picks_its_option() {
        let mut m = Module::new("test", "test", "", Technology::new(Family::Series7, 1.0));
        for count in 1..30 {
            let options: Vec<_> = (0..count).map(|option| Value::constant(option as i128)).collect();
            for option in 0..count {
                let picked = pick(&mut m, "picked", Value::constant(ticket(count, option)), &options);
                assert_eq!(picked.known(), Some(option as i128));
            }
        }
    }
}
