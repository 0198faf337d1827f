"""The generated C header and Python driver, against Verilated designs and against `hwgen encode`."""

import itertools
import json

import numpy as np
import onnx
import pytest
from board import Board, driver_of, run_c
from support import Network, hwgen, refuses, report, save_cnn, save_frames, simulated

HOSTILE = '*/ #error\\\n"""??/ /*'


def floats(data, like):
    return np.frombuffer(data, np.float32).reshape(like.shape)


def check_interruptions(driver, design, board, frames, wanted):
    accelerator, receiver = driver.Accelerator(design, **board.parts), board.dma.recvchannel
    for polls, again in [(0, accelerator), (30, accelerator), (3, None)]:
        receiver.polls = [None] * polls + [KeyboardInterrupt]
        with pytest.raises(KeyboardInterrupt):
            accelerator.run(frames)
        assert np.array_equal((again or driver.Accelerator(design, **board.parts)).run(frames[::-1]), wanted[::-1])

    is_idle, receiver.is_idle = receiver.is_idle, itertools.chain([True], itertools.repeat(False)).__next__
    driver.TIMEOUT_SECONDS = 0.01
    with pytest.raises(TimeoutError, match="DMA transfer"):
        accelerator.run(frames)
    receiver.is_idle, driver.TIMEOUT_SECONDS = is_idle, 60
    assert np.array_equal(accelerator.run(frames), wanted)

    for channel in (receiver, board.dma.sendchannel):
        most, channel._max_size = channel._max_size, 10
        with pytest.raises(ValueError, match="too long"):
            accelerator.run(frames)
        channel._max_size = most


def test_a_streaming_design_and_its_reloaded_weights(tmp_path):
    save_cnn(tmp_path / "cnn.onnx", 1, HOSTILE)
    save_cnn(tmp_path / "other.onnx", 2)
    hwgen(tmp_path, "build cnn.onnx -o first --bus-width 64 --writable-weights --multipliers 8 --clock 50")
    hwgen(tmp_path, "build other.onnx -o second --for-engine first")
    frames, board = save_frames(tmp_path / "x.npy", [3, 5, 5], 5), Board(tmp_path / "first", most_bytes=200)
    wanted = {name: simulated(tmp_path, name) for name in ("first", "second")}
    assert not np.allclose(*wanted.values(), atol=0.5)
    driver = driver_of(tmp_path / "first")
    for name in ("second", "first"):
        accelerator = driver.Accelerator(tmp_path / name, **board.parts)
        assert np.array_equal(accelerator.run(frames), wanted[name])
    assert np.array_equal(accelerator.run(frames[0]), wanted["first"][:1])
    with pytest.raises(ValueError, match="frames of shape"):
        accelerator.run(frames.transpose(0, 2, 3, 1))
    check_interruptions(driver, tmp_path / "first", board, frames, wanted["first"])

    weights = (tmp_path / "second/weights.bin").read_bytes()
    body = """
        static uint8_t weights[16 + 4 * CNN_WEIGHT_WORDS], sent[CNN_S_AXIS_STRIDE], got[CNN_M_AXIS_STRIDE];
        float image[CNN_S_AXIS_ELEMENTS0], scores[CNN_M_AXIS_ELEMENTS0];
        board_open();
        REQUIRE(GET(weights) && cnn_load_weights(0, weights, sizeof weights) == 0);
        weights[8] ^= 1;
        REQUIRE(cnn_load_weights(0, weights, sizeof weights) == -1);
        while (GET(image)) {
            cnn_pack_s_axis(image, sent);
            board_receive(got, sizeof got);
            board_send(sent, CNN_S_AXIS_BYTES);
            REQUIRE(board_received() == CNN_M_AXIS_BYTES);
            cnn_unpack_m_axis(got, scores);
            PUT(scores);
        }"""
    own = run_c(tmp_path / "second", body, weights + frames.tobytes(), board)
    assert np.array_equal(floats(own, wanted["second"]), wanted["second"])
    (tmp_path / "second/weights.bin").write_bytes(weights[:8] + bytes(4) + weights[12:])
    with pytest.raises(ValueError, match="other hardware"):
        driver.Accelerator(tmp_path / "second", **board.parts)


def test_a_systolic_engine(tmp_path):
    save_cnn(tmp_path / "cnn.onnx", 1)
    hwgen(tmp_path, "build cnn.onnx -o design --arch systolic --array 4x4 --scratchpad 16 --clock 50 --batch 2")
    design, frames = tmp_path / "design", save_frames(tmp_path / "x.npy", [3, 5, 5])
    board, wanted = Board(design), simulated(tmp_path, "design")
    engine = driver_of(design).Systolic(design, board.mmio, board.allocate)
    assert np.array_equal(engine.run(frames), wanted)
    # As an interrupted call leaves it. The board stops at a write that the engine refuses.
    engine.set("control", 1)
    assert np.array_equal(engine.run(frames[::-1]), wanted[::-1])

    # The processor's view of memory is a cache, which only the hooks move.
    macros = """
        static uint8_t cache[BOARD_MEMORY_BYTES];
        static int barriers;
        #define HWGEN_FLUSH(address, bytes) memcpy(board_memory() + (address), cache + (address), bytes)
        #define HWGEN_INVALIDATE(address, bytes) memcpy(cache + (address), board_memory() + (address), bytes)
        #define HWGEN_BARRIER() barriers++"""
    body = """
        enum { PROGRAM = 0x1000, INPUT = 0x20000, OUTPUT = 0x30000, WORK = 0x40000 };
        float image[SYSTOLIC_INPUT_ELEMENTS0], scores[SYSTOLIC_OUTPUT_ELEMENTS0];
        board_open();
        REQUIRE(fread(cache + PROGRAM, SYSTOLIC_PROGRAM_BYTES, 1, stdin) == 1);
        for (unsigned frame = 0; frame < SYSTOLIC_BATCH && GET(image); frame++)
            systolic_pack_input(image, cache + INPUT + frame * SYSTOLIC_INPUT_STRIDE);
        REQUIRE(systolic_start(0, PROGRAM, INPUT, OUTPUT + 0x8000, WORK) == 0);
        REQUIRE(systolic_start(0, PROGRAM, INPUT, OUTPUT, WORK) == 0 && systolic_finish(0) == 0 && barriers == 3);
        for (unsigned frame = 0; frame < SYSTOLIC_BATCH; frame++) {
            systolic_unpack_output(cache + OUTPUT + frame * SYSTOLIC_OUTPUT_STRIDE, scores);
            PUT(scores);
        }"""
    own = run_c(design, body, (design / "program.bin").read_bytes() + frames[:2].tobytes(), board, macros)
    assert np.array_equal(floats(own, wanted[:2]), wanted[:2])


def save_float_layers(path, inputs, sizes, last=None):
    net = Network(3)
    x = net.node("Concat", *(net.input(name, [size]) for name, size in inputs.items()), axis=1)
    for before, after in zip([sum(inputs.values()), *sizes], sizes, strict=False):
        weights = net.numbers.normal(0, 0.4, (after, before)).astype(np.float32)
        x = net.node("Gemm", x, weights, [0.0] * after, transB=1)
    net.save(path, net.node(last, x) if last else x)


def test_a_training_engine(tmp_path):
    save_float_layers(tmp_path / "mlp.onnx", {"x": 5}, [3])
    frames, labels = save_frames(tmp_path / "x.npy", [5], 8), np.arange(8) % 3
    np.savez(tmp_path / "data.npz", inputs=frames, labels=labels)
    hwgen(
        tmp_path,
        "build mlp.onnx -o design --train sgd --lr 0.5 --batch 4 --multipliers 2 --clock 50 --calibrate data.npz",
    )
    run = json.loads(hwgen(tmp_path, "train design --data data.npz --lr 0.25 --export trained.onnx --json").stdout)
    design, board = tmp_path / "design", Board(tmp_path / "design", most_bytes=50)
    trainer = driver_of(design).Trainer(design, **board.parts)
    assert np.array_equal(trainer.run(frames), simulated(tmp_path, "design"))
    trainer.set("rate", 0.25)
    losses = trainer.learn(frames, labels)
    assert (trainer.get("rate"), trainer.get("updates")) == (0.25, 2)
    assert losses.mean() == pytest.approx(run["epochs"][0]["loss"], rel=1e-6)
    exported = {
        own.name: onnx.numpy_helper.to_array(own) for own in onnx.load(tmp_path / "trained.onnx").graph.initializer
    }
    assert len(trainer.parameters()) == 2
    assert all(np.array_equal(values, exported[name]) for name, values in trainer.parameters().items())
    with pytest.raises(ValueError, match="whole numbers from 0 to 2"):
        trainer.learn(frames, labels + 1)

    body = """
        static uint8_t sent[8][MLP_S_AXIS_LEARNING_STRIDE], got[MLP_M_AXIS_LEARNING_STRIDE];
        float sample[6], loss[1];
        board_open();
        mlp_set_rate(0, 0.25f);
        for (int index = 0; GET(sample); index++) mlp_pack_s_axis_learning(sample, sample + 5, sent[index]);
        board_send(sent[0], sizeof sent);
        for (int index = 0; index < 8; index++) {
            board_receive(got, sizeof got);
            board_received();
            mlp_unpack_m_axis_learning(got, loss);
            PUT(loss);
        }"""
    own = run_c(design, body, np.column_stack([frames, labels]).astype(np.float32).tobytes(), board)
    assert np.array_equal(floats(own, losses), losses)


def test_several_inputs_and_outputs_in_external_memory_with_a_short_batch(tmp_path):
    net = Network(3)
    both = net.node("Concat", net.input("x", [5]), net.input("y", [2]), axis=1)
    heads = [net.node("MatMul", both, net.numbers.normal(0, 0.4, (7, size)).astype(np.float32)) for size in (3, 2)]
    net.save(tmp_path / "mlp.onnx", *heads)
    names = [output.name for output in onnx.load(tmp_path / "mlp.onnx").graph.output]
    inputs = [net.numbers.normal(0, spread, (7, size)).astype(np.float32) for size, spread in [(5, 1), (2, 0.1)]]
    wanted = [np.arange(7) % 3, net.numbers.normal(0, 3, (7, 2)).astype(np.float32)]
    arrays = dict(zip(["x", "y", *names], inputs + wanted, strict=True))
    np.savez(tmp_path / "data.npz", **arrays)
    flags = "--train momentum --lr 0.125 --batch 4 --multipliers 2 --clock 50 --bandwidth 4"
    hwgen(tmp_path, f"build mlp.onnx -o design {flags} --calibrate data.npz")
    hwgen(tmp_path, "sim design --inputs data.npz --outputs y.npz")
    hwgen(tmp_path, "train design --data data.npz --test data.npz --last-batch --export trained.onnx")
    design, board, outputs = tmp_path / "design", Board(tmp_path / "design"), np.load(tmp_path / "y.npz")
    trained = {
        own.name: onnx.numpy_helper.to_array(own) for own in onnx.load(tmp_path / "trained.onnx").graph.initializer
    }
    for _ in range(2):
        trainer = driver_of(design).Trainer(design, **board.parts)
        assert all(np.array_equal(own, outputs[name]) for own, name in zip(trainer.run(inputs), names, strict=True))
        losses = trainer.learn(inputs, wanted)
        assert (len(losses), len(trainer.parameters()), trainer.get("samples")) == (7, 2, 4)
        assert all(np.array_equal(values, trained[name]) for name, values in trainer.parameters().items())
    trainer.set("memory_failed", 1)
    with pytest.raises(RuntimeError, match="bus error"):
        trainer.run(inputs)

    body = """
        enum { ADDRESS = 0x2000 };
        static uint8_t image[MLP_IMAGE_BYTES], sent[4][MLP_S_AXIS_LEARNING_STRIDE], got[MLP_M_AXIS_LEARNING_STRIDE];
        float row[10], loss[1];
        board_open();
        REQUIRE(GET(image) && mlp_start_memory(0, board_memory() + ADDRESS, ADDRESS + 1, image, sizeof image) == -2);
        REQUIRE(mlp_start_memory(0, board_memory() + ADDRESS, ADDRESS, image, sizeof image) == 0);
        for (int index = 0; GET(row); index++) mlp_pack_s_axis_learning(row, row + 5, row + 7, row + 8, sent[index]);
        board_send(sent[0], sizeof sent);
        for (int index = 0; index < 4; index++) {
            board_receive(got, sizeof got);
            board_received();
            mlp_unpack_m_axis_learning(got, loss);
            PUT(loss);
        }
        REQUIRE(mlp_finish(0) == 0 && memcmp(image, board_memory() + ADDRESS, sizeof image));"""
    given = (design / "memory.bin").read_bytes() + np.column_stack(inputs + wanted)[:4].astype(np.float32).tobytes()
    assert np.array_equal(floats(run_c(design, body, given, board), losses[:4]), losses[:4])

    del arrays[names[1]]
    np.savez(tmp_path / "data.npz", **arrays)
    refuses(tmp_path, "train design --data data.npz", names[1], "each output's name")


def test_a_trainer_refuses_images_in_the_other_layout(tmp_path):
    net = Network(0)
    pixels = net.node("Flatten", net.input("image", [3, 2, 4]))
    net.save(tmp_path / "model.onnx", net.node("MatMul", pixels, np.eye(24, 2, dtype=np.float32)))
    images = save_frames(tmp_path / "x.npy", [3, 2, 4], 4)
    np.savez(tmp_path / "data.npz", inputs=images, labels=[0, 1, 0, 1])
    hwgen(tmp_path, "build model.onnx -o design --train sgd --batch 2 --multipliers 1 --calibrate data.npz")
    frame = driver_of(tmp_path / "design").Design(tmp_path / "design").frames["s_axis_inference"]
    assert frame.pack(images).shape == (4, 48)
    with pytest.raises(ValueError, match="frames of shape"):
        frame.pack(images.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("memory", ["", "--bandwidth 4"])
def test_an_agent(tmp_path, memory):
    save_float_layers(tmp_path / "actor.onnx", {"state": 3}, [1], "Tanh")
    save_float_layers(tmp_path / "critic.onnx", {"state": 3, "action": 1}, [1])
    flags = "--optimizer sgd --lr 0.1 --batch 2 --replay 8 --random-steps 2 --multipliers 2 --clock 50"
    hwgen(tmp_path, f"ddpg actor.onnx critic.onnx --env pendulum -o design {flags} {memory}")
    design, states = tmp_path / "design", save_frames(tmp_path / "x.npy", [3], 6)
    board, wanted = Board(design), simulated(tmp_path, "design")
    agent = driver_of(design).Agent(design, **board.parts)
    assert np.array_equal([agent.step(state, learning=False) for state in states], wanted)
    agent.set("gamma", 0.5)
    with pytest.raises(ValueError, match="holds 0 to"):
        agent.set("gamma", 100)
    actions = [agent.step(state, -1.0, agent.STEP if index else agent.START) for index, state in enumerate(states)]
    assert not np.array_equal(agent.step(states[0], learning=False), wanted[0])
    assert (agent.get("gamma"), agent.get("observations"), agent.get("updates")) == (0.5, 6, 4)

    body = """
        uint8_t sent[DDPG_S_AXIS_LEARNING_STRIDE], got[DDPG_M_AXIS_LEARNING_STRIDE];
        float state[3], action[1], reward = -1;
        board_open();
        #ifdef DDPG_MEMORY_BYTES
        static uint8_t image[DDPG_IMAGE_BYTES];
        REQUIRE(GET(image) && ddpg_start_memory(0, board_memory() + 0x2000, 0x2000, image, sizeof image) == 0);
        #endif
        REQUIRE(ddpg_set_gamma(0, 0.5) == 0 && ddpg_set_gamma(0, 100) == -1);
        for (float moment = 2; GET(state); moment = 0) {
            ddpg_pack_s_axis_learning(&reward, &moment, state, sent);
            board_receive(got, sizeof got);
            board_send(sent, sizeof sent);
            board_received();
            ddpg_unpack_m_axis_learning(got, action);
            PUT(action);
        }"""
    image = (design / "memory.bin").read_bytes() if memory else b""
    assert np.array_equal(floats(run_c(design, body, image + states.tobytes(), board), wanted), actions)


def test_unpacking_in_c_is_exact_where_a_fused_multiply_add_is_not(tmp_path):
    net = Network(0)
    codes = net.node("DequantizeLinear", net.input("x", [256], onnx.TensorProto.UINT8), 0.1, np.uint8(201))
    net.save(tmp_path / "model.onnx", net.node("Mul", net.node("Mul", codes, 0.3), 0.7))
    hwgen(tmp_path, "build model.onnx -o design --bus-width 32")
    np.save(tmp_path / "x.npy", np.arange(256, dtype=np.uint8)[None])
    body = """
        uint8_t bytes[MODEL_M_AXIS_STRIDE];
        float values[256];
        REQUIRE(GET(bytes));
        model_unpack_m_axis(bytes, values);
        PUT(values);"""
    assert run_c(tmp_path / "design", body, bytes(range(256))) == simulated(tmp_path, "design").tobytes()


def test_a_stream_that_no_dma_engine_has_gets_a_warning(tmp_path):
    np.save(tmp_path / "start.npy", np.zeros(6, np.float32))
    hwgen(tmp_path, "optimizer sgd --start start.npy --gradient-range 1 --lanes 3 -o unit")
    with pytest.warns(UserWarning, match="96 bits"):
        driver_of(tmp_path / "unit").Accelerator(tmp_path / "unit", dma=object())


def quantizers(net):
    """Ways from a float input to codes, which between them take every function that a host can have to compute."""

    def quant(x, bits, mode="ROUND", scale=0.25):
        return net.node("Quant", x, scale, 0.0, float(bits), rounding_mode=mode)

    modes = ["ROUND", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN"]
    smooth = ["Exp", "Tanh", "Sigmoid", "Erf", "Atan", "Sinh", "Asinh", "Softplus", "Softsign", "Log", "Sqrt"]
    return [
        *(lambda x, mode=mode, bits=bits: quant(x, bits, mode) for bits, mode in enumerate(modes, 2)),
        *(
            lambda x, op=op: quant(net.node(op, net.node("Abs", x) if op in smooth[-2:] else x), 12, scale=0.01)
            for op in smooth
        ),
        lambda x: net.int8(
            net.node("Div", net.node("Sub", x, [[[0.1]], [[-0.4]], [[0.9]]]), [[[0.3]], [[2.0]], [[1.0]]])
        ),
        lambda x: net.int8(net.node("Pow", net.node("Clip", x, -1.0, 2.0), 2.0)),
        lambda x: net.node("BipolarQuant", x, 1.0),
        lambda x: net.node("MultiThreshold", x, [[-1.0, 0.0, 0.5], [0.0, 0.25, 2.0], [-2.0, -1.0, 1.0]]),
        lambda x: net.conv(quant(x, 4), 3, 2),
    ]


@pytest.mark.parametrize("flags", ["--multipliers 20", "--bus-width 32"])
def test_packing_is_that_of_encode_and_decode(tmp_path, flags):
    net, design = Network(0), tmp_path / "design"
    net.save(
        tmp_path / "many.onnx", *(way(net.input(f"x{index}", [3, 3, 5])) for index, way in enumerate(quantizers(net)))
    )
    hwgen(tmp_path, f"build many.onnx -o design {flags}")
    # Eighths give ties.
    frame = np.where(np.arange(45) % 2, np.arange(-22, 23) / 8, np.random.default_rng(0).normal(0, 1, 45)).astype(
        np.float32
    )
    np.savez(tmp_path / "x.npz", **{own.name: frame.reshape(1, 3, 3, 5) for own in net.inputs})
    hwgen(tmp_path, "encode design --inputs x.npz -o sent")
    hwgen(tmp_path, "decode design design/testbench -o y.npz")

    frames, wanted, body, given, expected = (
        driver_of(design).Design(design).frames,
        np.load(tmp_path / "y.npz"),
        "",
        b"",
        b"",
    )
    for port in report(design)["ports"]:
        name, is_input = port["name"], port["direction"] == "in"
        beats = ((tmp_path / "sent" if is_input else design / "testbench") / f"{name}.hex").read_text().split()
        data = b"".join(bytes.fromhex(beat)[::-1] for beat in beats[: port["beats"]])
        values = frame if is_input else wanted[port["tensor"]][:1]
        body += f"{{ uint8_t bytes[{len(data)}]; float values[{values.size}];"
        if is_input:
            assert frames[name].pack(frame.reshape(3, 3, 5)).tobytes() == data, port
            body += f"REQUIRE(GET(values)); many_pack_{name}(values, bytes); PUT(bytes); }}\n"
        else:
            assert np.array_equal(frames[name].unpack(np.frombuffer(data, np.uint8))[0], values), port
            body += f"REQUIRE(GET(bytes)); many_unpack_{name}(bytes, values); PUT(values); }}\n"
        given += values.tobytes() if is_input else data
        expected += data if is_input else values.tobytes()
    assert run_c(design, body, given) == expected


def test_the_host_takes_the_middle_off_raw_sensor_values(tmp_path):
    middles, spreads = np.float32([101325, 293, 0]), np.float32([34, 4, 1])
    net = Network(4)
    weights = net.numbers.normal(0, 0.5, (2, 3)).astype(np.float32) / spreads
    net.save(tmp_path / "sensors.onnx", net.node("Gemm", net.input("x", [3]), weights, -weights @ middles, transB=1))
    frames = middles + spreads * net.numbers.uniform(-2, 2, (60, 3)).astype(np.float32)
    np.save(tmp_path / "x.npy", frames)
    flags = "--bits 8 --bus-width 32 --writable-weights --multipliers 2 --clock 50"
    hwgen(tmp_path, f"build sensors.onnx -o design --calibrate x.npy {flags}")
    design, wanted = tmp_path / "design", simulated(tmp_path, "design")
    assert np.abs(wanted - (frames - middles) @ weights.T).max() < 0.05
    board = Board(design)
    assert np.array_equal(driver_of(design).Accelerator(design, **board.parts).run(frames), wanted)
    body = """
        static uint8_t sent[SENSORS_S_AXIS_STRIDE], got[SENSORS_M_AXIS_STRIDE];
        float readings[SENSORS_S_AXIS_ELEMENTS0], results[SENSORS_M_AXIS_ELEMENTS0];
        board_open();
        while (GET(readings)) {
            sensors_pack_s_axis(readings, sent);
            board_receive(got, sizeof got);
            board_send(sent, SENSORS_S_AXIS_BYTES);
            REQUIRE(board_received() == SENSORS_M_AXIS_BYTES);
            sensors_unpack_m_axis(got, results);
            PUT(results);
        }"""
    assert np.array_equal(floats(run_c(design, body, frames.tobytes(), board), wanted), wanted)
