"""Trains the example actor and critic with DDPG on the Pendulum-v1 dynamics. Needs numpy and onnx.

    python3 models/make_pendulum.py

A state is (cos angle, sin angle, angular speed), with angle 0 upright. An action is a torque.
"""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]

FOLDER = Path(__file__).parent
WIDTHS = {"state": 3, "action": 1, "value": 1}
HIDDEN = (64, 64)
MAX_TORQUE = 2
EPISODE = 200
STEPS = 15000
RANDOM_STEPS = 1000
BATCH = 64
RATE = 2**-10
TAU = 2**-7
GAMMA = 0.98
NOISE = 0.2
REWARD_SCALE = 0.125  # Keeps the values within reach of small weights.
SHIPPED_SAMPLES = 1000
TEST_STARTS = 50


def start(count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Angles and speeds, as columns."""
    return random.uniform(-np.pi, np.pi, (count, 1)), random.uniform(-1, 1, (count, 1))


def observe(angle: Array, speed: Array) -> Array:
    return np.hstack([np.cos(angle), np.sin(angle), speed]).astype(np.float32)


def swing(angle: Array, speed: Array, torque: Array) -> tuple[Array, Array, Array]:
    """Returns the next angle, the next speed and the reward."""
    cost = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
    speed = np.clip(speed + (15 * np.sin(angle) + 3 * torque) * 0.05, -8, 8)
    return angle + speed * 0.05, speed, -cost


class Network:
    """Dense layers with Relu between them, a trailing copy for the targets, and Adam's moments."""

    def __init__(self, inputs: int, random: np.random.Generator) -> None:
        self.parameters: list[Array] = [
            (random.uniform(-1, 1, shape) / before**0.5).astype(np.float32)
            for before, after in pairwise((inputs, *HIDDEN, 1))
            for shape in ((after, before), (after,))
        ]
        self.target = [array.copy() for array in self.parameters]
        self.means, self.squares = ([np.zeros_like(array) for array in self.parameters] for _ in range(2))

    def learn(self, slopes: list[Array], update: int) -> None:
        rate = RATE * (1 - 0.999**update) ** 0.5 / (1 - 0.9**update)
        for array, target, slope, mean, square in zip(
            self.parameters, self.target, slopes, self.means, self.squares, strict=True
        ):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope**2 - square)
            array -= rate * mean / (np.sqrt(square) + 1e-8)
            target += TAU * (array - target)


def forward(parameters: list[Array], *inputs: Array) -> tuple[Array, list[Array]]:
    """Returns the last layer's sums and each layer's input."""
    x, kept = np.hstack(inputs), []
    for index in range(0, len(parameters), 2):
        kept.append(np.maximum(x, 0) if index else x)
        x = kept[-1] @ parameters[index].T + parameters[index + 1]
    return x, kept


def backward(parameters: list[Array], kept: list[Array], error: Array) -> tuple[list[Array], Array]:
    """Returns the gradients of the parameters and of the input."""
    slopes: list[Array] = []
    for index, x in reversed(list(enumerate(kept))):
        slopes = [error.T @ x, error.sum(0), *slopes]
        error = error @ parameters[2 * index]
        if index:
            error *= x > 0
    return slopes, error


def act(parameters: list[Array], state: Array) -> Array:
    return np.asarray(MAX_TORQUE * np.tanh(forward(parameters, state)[0]))


def improve(actor: Network, critic: Network, batch: Array, update: int) -> None:
    state, action, reward, after = np.hsplit(batch, [3, 4, 5])
    # Episodes end only by the clock, so every transition has a future.
    goal = reward + GAMMA * forward(critic.target, after, act(actor.target, after))[0]
    value, kept = forward(critic.parameters, state, action)
    critic.learn(backward(critic.parameters, kept, 2 * (value - goal) / BATCH)[0], update)

    sums, actor_kept = forward(actor.parameters, state)
    squashed = np.tanh(sums)
    value, kept = forward(critic.parameters, state, MAX_TORQUE * squashed)
    by_action = backward(critic.parameters, kept, np.full_like(value, -1 / BATCH))[1][:, -1:]
    actor.learn(backward(actor.parameters, actor_kept, by_action * MAX_TORQUE * (1 - squashed**2))[0], update)


def train(random: np.random.Generator) -> tuple[Network, Network, Array]:
    """Returns the actor, the critic and the replay buffer, whose rows are state, action, reward and next state."""
    actor, critic = Network(3, random), Network(4, random)
    replay = np.zeros((STEPS, 8), np.float32)
    for step in range(STEPS):
        if step % EPISODE == 0:
            angle, speed = start(1, random)
        state = observe(angle, speed)
        if step < RANDOM_STEPS:
            torque = random.uniform(-MAX_TORQUE, MAX_TORQUE, (1, 1))
        else:
            improve(actor, critic, replay[random.integers(step, size=BATCH)], step - RANDOM_STEPS + 1)
            torque = np.clip(act(actor.parameters, state) + random.normal(0, NOISE), -MAX_TORQUE, MAX_TORQUE)
        angle, speed, reward = swing(angle, speed, torque)
        replay[step] = np.hstack([state, torque, REWARD_SCALE * reward, observe(angle, speed)])[0]
    return actor, critic, replay


def mean_return(actor: Network, random: np.random.Generator) -> float:
    """Of episodes without noise."""
    (angle, speed), total = start(TEST_STARTS, random), 0.0
    for _ in range(EPISODE):
        angle, speed, reward = swing(angle, speed, act(actor.parameters, observe(angle, speed)))
        total += float(reward.mean())
    return total


class Graph:
    """A chain of float32 ONNX nodes."""

    def __init__(self, *sources: str) -> None:
        self.sources, self.tip = sources, sources[0]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, name: str, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, name))
        return name

    def add(self, op: str, name: str, *others: str, **settings: Any) -> None:
        self.nodes.append(helper.make_node(op, [self.tip, *others], [name], name, **settings))
        self.tip = name

    def layers(self, parameters: list[Array], last: str) -> None:
        for index, name in enumerate([*(f"dense{number + 1}" for number in range(len(HIDDEN))), last]):
            if index:
                self.add("Relu", f"relu{index}")
            weights = self.constant(f"{name}_weights", parameters[2 * index])
            self.add("Gemm", name, weights, self.constant(f"{name}_bias", parameters[2 * index + 1]), transB=1)

    def save(self, name: str) -> None:
        *inputs, output = (
            helper.make_tensor_value_info(port, TensorProto.FLOAT, ["N", WIDTHS[port]])
            for port in (*self.sources, self.tip)
        )
        graph = helper.make_graph(self.nodes, name, inputs, [output], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, FOLDER / f"{name}.onnx")


def main() -> None:
    random = np.random.default_rng(0)
    actor, critic, replay = train(random)

    graph = Graph("state")
    graph.layers(actor.parameters, "dense3")
    graph.add("Tanh", "tanh")
    graph.add("Mul", "action", graph.constant("max_torque", np.array(MAX_TORQUE, np.float32)))
    graph.save("pendulum-actor")

    graph = Graph("state", "action")
    graph.add("Concat", "state_action", "action", axis=1)
    graph.layers(critic.parameters, "value")
    graph.save("pendulum-critic")

    # The whole buffer, because calibration needs the fast swings of early episodes as well as the balancing.
    samples = random.choice(replay, SHIPPED_SAMPLES, replace=False)
    np.savez_compressed(FOLDER / "pendulum-samples.npz", state=samples[:, :3], action=samples[:, 3:4])
    print(f"mean return over {TEST_STARTS} starts: {mean_return(actor, np.random.default_rng(1)):.1f}")


if __name__ == "__main__":
    main()
