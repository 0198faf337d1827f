"""Data as NumPy and Pillow write it gives the result of the clean file, or a message that names the cause."""

import json

import numpy as np
import pytest
from PIL import Image
from support import MODELS, Network, hwgen, refuses, simulated

SCALING = "--mean 120,110,100 --scale 1/60,1/50,1/40"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a design for 6 by 4 colour images in each layout, and one for digits."""
    folder = tmp_path_factory.mktemp("files")
    for name, shape in (("nchw", [3, 4, 6]), ("nhwc", [4, 6, 3])):
        net = Network(1)
        net.save(folder / f"{name}.onnx", net.int8(net.input("image", shape)))
        hwgen(folder, f"build {name}.onnx -o {name}")
    hwgen(folder, ["build", MODELS / "mnist-cnn.onnx", "-o", "mnist"])
    return folder


def outputs(folder, array, design="nchw"):
    np.save(folder / "x.npy", array)
    return simulated(folder, design)


def pixels(count):
    return np.random.default_rng(0).integers(0, 256, (count, 4, 6, 3), np.uint8)


def test_every_numeric_type_and_order(folder):
    clean = np.random.default_rng(0).integers(-3, 4, (2, 3, 4, 6)).astype(np.float32)
    for kind in "? b B h H i I q Q e f d g".split():
        values = abs(clean).astype(kind) if kind in "?BHIQ" else clean.astype(kind)
        wanted = outputs(folder, values.astype(np.float32))
        assert np.array_equal(outputs(folder, values), wanted), kind
        swapped = np.asfortranarray(values.astype(values.dtype.newbyteorder(">")))
        np.savez_compressed(folder / "x.npz", inputs=swapped, classes=["cat", "dog"])
        assert np.array_equal(simulated(folder, "nchw", "x.npz"), wanted), kind
    assert np.array_equal(outputs(folder, clean[0]), outputs(folder, clean[:1]))


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((2, 4, 6, 3)), "NHWC and the model NCHW"),
        (np.zeros((4, 6, 3)), "NHWC and the model NCHW"),
        (np.zeros((2, 72)), "[2, 72]"),
        (np.zeros((2, 3, 4, 6), complex), "complex"),
        (np.zeros((0, 3, 4, 6)), "no frames"),
        (np.array(["a"]), "its type"),
        (np.zeros(2, [("a", "f4"), ("b", "i4")]), "records"),
    ],
)
def test_what_is_ambiguous_is_refused(folder, array, words):
    np.save(folder / "x.npy", array)
    refuses(folder, "sim nchw --inputs x.npy", words)


def test_a_folder_of_images_in_either_layout(folder):
    images, grey = pixels(12), np.arange(24, dtype=np.uint8).reshape(4, 6) * 9
    images[3:6] = grey[..., None]
    forms = {1: lambda own: own.convert("RGBA"), 2: lambda own: own.quantize(256), 3: lambda own: own.convert("L")}
    forms |= {4: lambda own: own.convert("LA"), 5: lambda _: Image.fromarray(grey.astype(np.uint16) * 257)}
    (folder / "images").mkdir()
    for index, image in enumerate(images):
        forms.get(index, lambda own: own)(Image.fromarray(image)).save(folder / f"images/image {index}.PNG")
    for other in ("Thumbs.db", "._image 1.PNG"):
        (folder / "images" / other).write_text("no image")
    scaled = ((images - np.array([120, 110, 100])) / [60, 50, 40]).astype(np.float32)
    for design, clean in (("nhwc", scaled), ("nchw", scaled.transpose(0, 3, 1, 2))):
        assert np.array_equal(simulated(folder, f"{design} {SCALING}", "images"), outputs(folder, clean, design))
    refuses(folder, "sim nchw --inputs images", "--scale 1/255")
    refuses(folder, "sim nchw --inputs images --mean 1,2", "--mean has 2 values")


@pytest.mark.parametrize("options", [{"subsampling": 0}, {"progressive": True, "subsampling": 0}, {"mode": "L"}])
def test_jpeg_is_decoded_as_pillow_does(folder, options):
    Image.fromarray(pixels(1)[0]).convert(options.get("mode", "RGB")).save(folder / "one.jpg", quality=95, **options)
    wanted = outputs(folder, np.asarray(Image.open(folder / "one.jpg").convert("RGB")) / 100, "nhwc")
    # JPEG leaves decoders a level or two of rounding.
    assert np.allclose(simulated(folder, "nhwc --scale 0.01", "one.jpg"), wanted, atol=0.045)


def test_images_that_do_not_suit_are_named(folder):
    clear = np.dstack([pixels(1)[0], np.full((4, 6), 100, np.uint8)])
    cases = [("nchw", pixels(1)[0, :3], "3 high"), ("nchw", clear, "transparent")]
    for design, array, words in [*cases, ("mnist", np.resize(pixels(1), (28, 28, 3)), "in colour")]:
        Image.fromarray(array).save(folder / "bad.png")
        refuses(folder, f"sim {design} --inputs bad.png --scale 1", "bad.png", words)
    (folder / "bad.png").write_bytes((folder / "bad.png").read_bytes()[:60])
    refuses(folder, "sim mnist --inputs bad.png --scale 1", "damaged")
    (folder / "mixed").mkdir()
    for name in ("1.png", "2.bmp"):
        Image.fromarray(pixels(1)[0]).save(folder / "mixed" / name)
    refuses(folder, "sim nchw --inputs mixed --scale 1", "2.bmp", "no PNG or JPEG")


def test_labels_as_indices_one_hot_rows_or_folders(folder):
    digits = np.load(MODELS / "mnist-digits.npz")
    order = np.argsort(digits["labels"][:40], kind="stable")
    images, labels = np.rint(digits["inputs"][order, 0] * 256).astype(np.uint8), digits["labels"][order]

    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / f"digits/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"digits/{label}/{index}.png")
    np.save(folder / "indices.npy", labels)
    np.save(folder / "rows.npy", np.eye(10, dtype=bool)[labels])
    np.savetxt(folder / "rows.csv", np.eye(10)[labels], "%d", ",")
    table = np.column_stack([labels, images.reshape(40, -1)])
    np.savetxt(folder / "all.csv", table, "%d", ",", header="label" + ",pixel" * 784, comments="")

    def build(data, labels):
        return [
            "build",
            MODELS / "mnist-cnn-float.onnx",
            *f"--calibrate {data} --scale 1/256 --labels {labels} --bits 8".split(),
        ]

    pairs = [
        ("digits", "digits"),
        ("digits", "indices.npy"),
        ("digits", "rows.npy"),
        ("all.csv", "all.csv"),
        ("all.csv", "rows.csv"),
    ]
    first, *others = (json.loads(hwgen(folder, [*build(*pair), "--json"]).stdout)["compression"] for pair in pairs)
    assert first["accuracy"]["float"] > 0.85 and others == [first] * 4
    for wrong, words in [(labels + 1, "is 10"), (labels[1:], "[39]"), (np.zeros((40, 10)), "no single class")]:
        np.save(folder / "indices.npy", wrong)
        refuses(folder, build("digits", "indices.npy"), words)


def test_wrong_preprocessing_is_warned_of(folder):
    def warning(scale):
        return hwgen(folder, ["sim", "mnist", "--inputs", MODELS / "mnist-digits.npz", "--scale", scale]).stderr

    assert warning("1") == "" and "values saturate" in warning("255") and "only a few codes" in warning("1/255")
