"""What the command makes of each kind of input file."""

import io
import os
import struct
import threading
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from contract import assert_close, assert_within_steps

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
NUMBERS = np.arange(24).reshape(2, 3, 4)


@pytest.fixture
def picture(cli):
    Image.fromarray(PIXELS).save("picture.png")
    return "picture.png"


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"])
def test_npy_of_every_type(cli, dtype):
    np.save("x.npy", NUMBERS.astype(dtype))
    assert_close(cli.fed(dtype, NUMBERS.shape, "x.npy"), NUMBERS.astype(dtype), bound=0)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [np.asfortranarray(NUMBERS, ">i4"), np.array(7, "i4"), np.zeros((0, 2), "i4")])
def test_npy_in_every_form(cli, version, array):
    with open("X.NPY", "wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_close(cli.fed("i4", array.shape, "-i", "x=X.NPY"), array.astype("i4"))


def test_damaged_npy_is_refused(cli):
    buffer = io.BytesIO()
    np.save(buffer, NUMBERS.astype("f4"))
    whole, model = buffer.getvalue(), cli.echo_model("f4", NUMBERS.shape)
    damaged = [whole[:size] for size in (0, 7, 9, 40, 128, len(whole) - 1)]
    for old, new in [(b"(2,", b"(-2"), (b"4)", b"4 "), (b"shape", b"shame"), (b"<f4", b"<U4"), (b"<f4'", b"<f4 ")]:
        damaged.append(whole.replace(old, new))
    damaged.append(whole.replace(b"(2, 3, 4), }" + b" " * 30, b"(99999999999, 99999999999, 9)}".ljust(42)))
    for contents in damaged:
        Path("x.npy").write_bytes(contents)
        assert "x.npy" in cli.refusal("run", model, "x.npy")


@pytest.mark.parametrize(("array", "cause"), [(NUMBERS.astype("f8"), "float64"), (NUMBERS[0].astype("f4"), "[3, 4]")])
def test_npy_of_the_wrong_type_or_shape_is_refused(cli, array, cause):
    np.save("x.npy", array)
    assert cause in cli.refusal("run", cli.echo_model("f4", NUMBERS.shape), "x.npy")


def test_raw_data_fills_one_open_dimension(cli):
    NUMBERS.astype("i2").tofile("x.bin")
    assert_close(cli.fed("i2", (2, "n", 4), "x.bin"), NUMBERS.astype("i2"))
    assert cli.fed("i2", ("m", "n"), "x.bin", "--shape", "x=4x6").shape == (4, 6)
    assert "--shape" in cli.refusal("run", cli.echo_model("i2", ("m", "n")), "x.bin")
    assert "48 bytes" in cli.refusal("run", cli.echo_model("i2", (5, 5)), "x.bin")
    assert "multiple of 10" in cli.refusal("run", cli.echo_model("i2", ("n", 5)), "x.bin")


@pytest.mark.parametrize(
    ("dtype", "shape", "options", "expected"),
    [
        ("u1", (1, 30, 40, 3), [], PIXELS[None]),
        ("i1", (30, 40, 3), [], (PIXELS - 128.0)),
        ("i4", (1, 3, 30, 40), ["--bgr"], PIXELS.transpose(2, 0, 1)[None, ::-1]),
        ("u1", ("n", 3, "h", "w"), [], PIXELS.transpose(2, 0, 1)[None]),
        ("u1", (1, 30, "w", 4), [], np.dstack([PIXELS, np.full((30, 40), 255)])[None]),
        ("f4", (1, 30, 40, 3), ["--mean", "127.5", "--std", "127.5"], PIXELS[None] / 127.5 - 1),
        ("f4", (1, 30, 40, 3), ["--mean", "1,2,-3", "--std", "4,5,6"], (PIXELS[None] - [1, 2, -3]) / [4, 5, 6]),
        ("f2", (1, 30, 40, 3), ["--std", "256"], PIXELS[None] / 256),
    ],
)
def test_a_picture_is_laid_out_and_scaled(cli, picture, dtype, shape, options, expected):
    assert_close(cli.fed(dtype, shape, *options, picture), expected.astype(dtype))


@pytest.mark.parametrize("shape", [(1, 30, 40, 1), (1, 1, 30, 40), (1, 30, 40), (30, 40)])
def test_a_grey_input_takes_the_luma(cli, picture, shape):
    assert_within_steps(cli.fed("u1", shape, picture), np.asarray(Image.open(picture).convert("L")).reshape(shape), 2)


@pytest.mark.parametrize("size", [(12, 12), (15, 7), (80, 90)])
@pytest.mark.parametrize("fit", ["stretch", "crop"])
def test_resizing_agrees_with_pillow(cli, picture, size, fit):
    resize = Image.Image.resize if fit == "stretch" else ImageOps.fit
    expected = np.asarray(resize(Image.open(picture), size, Image.Resampling.BILINEAR))
    assert_within_steps(cli.fed("u1", expected.shape, picture, "--fit", fit), expected)


def test_letterbox_centres_the_picture_on_black(cli, picture):
    assert_close(cli.fed("u1", (40, 40, 3), picture, "--fit", "letterbox"), np.pad(PIXELS, [(5, 5), (0, 0), (0, 0)]))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["turned.jpg", "turned.png"])
def test_a_picture_is_turned_upright(cli, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(name, exif=exif, quality=95, subsampling=0)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(name)))
    assert_within_steps(cli.fed("u1", ("h", "w", 3), name), expected, 3)  # JPEG decoders round differently


@pytest.mark.parametrize(
    ("name", "mode"), [("a.bmp", "RGB"), ("a.bmp", "L"), ("a.png", "P"), ("a.png", "RGBA"), ("a.png", "1")]
)
def test_other_pixel_formats(cli, name, mode):
    Image.fromarray(PIXELS[:, :39]).convert(mode).save(name)
    assert_close(cli.fed("u1", (30, 39, 3), name), np.asarray(Image.open(name).convert("RGB")))


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.bmp"])
def test_a_cut_picture_is_refused(cli, name):
    Image.fromarray(PIXELS).save(name)
    whole, model = Path(name).read_bytes(), cli.echo_model("u1", (30, 40, 3))
    for size in (0, 10, len(whole) // 2, len(whole) - 30):
        Path(name).write_bytes(whole[:size])
        assert name in cli.refusal("run", model, name)


@pytest.mark.parametrize(
    ("dtype", "shape", "options", "cause"),
    [
        ("f4", (1, 30, 40, 3), [], "--mean and --std"),
        ("f4", (1, 30, 40, 3), ["--mean", "1,2"], "2 values for 3 channels"),
        ("u1", (1, 1200), [], "not the shape of a picture"),
        ("u1", (1, 30, 40, 5), [], "not the shape of a picture"),
        ("u1", (2, 30, 40, 3), [], "batch of 2"),
        ("u1", ("n", "c", "h", "w"), [], "--shape"),
    ],
)
def test_it_does_not_guess_about_a_picture(cli, picture, dtype, shape, options, cause):
    assert cause in cli.refusal("run", cli.echo_model(dtype, shape), picture, *options)


SAMPLES = np.random.default_rng(0).integers(-16000, 16000, (100, 2)).astype("i2") * 2


def write_wav(samples, rate=16000):
    with wave.open("sound.wav", "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return "sound.wav"


def test_a_sound_is_mixed_and_scaled(cli):
    mono = SAMPLES.mean(1)
    assert_close(cli.fed("f4", ("n", "t"), write_wav(SAMPLES)), np.float32(mono[None] / 32768))
    assert_close(cli.fed("i2", ("n", 100, 1), "sound.wav"), np.int16(mono[None, :, None]))


@pytest.mark.parametrize(
    ("length", "rate", "warning"), [(60, 16000, "cut"), (130, 16000, "padded"), (100, 44100, "44100 Hz")]
)
def test_a_sound_that_does_not_fit_is_reported(cli, length, rate, warning):
    fed = cli.fed("i2", (length,), write_wav(SAMPLES[:, :1], rate))
    assert_close(fed, np.pad(SAMPLES[:, 0], (0, 30))[:length])
    assert warning in cli("run", "echo.onnx", "sound.wav").stderr


def tones(rate, *frequencies):
    time = np.arange(rate // 10) / rate
    return np.stack([0.5 * np.sin(2 * np.pi * frequency * time) for frequency in frequencies], 1)


@pytest.mark.parametrize(("rate", "other"), [(44100, 11000), (8000, 0)])
def test_a_sound_is_resampled_without_aliases(cli, rate, other):
    fed = cli.fed("f4", ("t",), write_wav(np.int16(tones(rate, 1000, other) * 32767), rate), "--rate", 16000)
    assert fed.shape == (1600,)
    assert np.abs(fed - tones(16000, 1000)[:, 0] / 2)[100:-100].max() < 2e-4


def test_a_sound_is_scaled_as_asked_and_may_stay_stereo(cli):
    assert_close(cli.fed("f4", (1, "t", 2), write_wav(SAMPLES), "--sample-scale", 32768), np.float32(SAMPLES[None]))
    assert_close(cli.fed("i2", (2, 100), "sound.wav"), np.int16(SAMPLES.T))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_sound_from_a_pipe(cli, streamed):
    os.mkfifo("pipe")
    sound = Path(write_wav(SAMPLES)).read_bytes()
    if streamed:  # A writer that cannot seek back leaves the sizes unknown.
        sound = sound[:4] + b"\xff" * 4 + sound[8:40] + b"\xff" * 4 + sound[44:]
    threading.Thread(target=Path("pipe").write_bytes, args=[sound], daemon=True).start()
    assert_close(cli.fed("i2", (100, 2), "pipe"), SAMPLES)


def test_a_float_wav(cli):
    samples = np.float32(SAMPLES / 32768)
    form = struct.pack("<4sIHHIIHH4sI", b"fmt ", 16, 3, 2, 16000, 128000, 8, 32, b"data", samples.nbytes)
    Path("sound.wav").write_bytes(
        struct.pack("<4sI4s", b"RIFF", 36 + samples.nbytes, b"WAVE") + form + samples.tobytes()
    )
    assert_close(cli.fed("f4", (100, 2), "sound.wav"), samples)


def test_the_rate_that_a_model_states_is_used_and_a_mismatch_named(cli, data):
    with wave.open(str(data / "inputs" / "yes_1000ms.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16)
    arguments = ("run", data / "models" / "yamnet.tflite", write_wav(samples.repeat(3)[:, None], 48000))
    result = cli(*arguments)
    assert "at 48000 Hz, resampled to the model's 16000 Hz" in result.stderr
    assert result.stdout.splitlines()[1].endswith("Speech")
    assert "--rate is 8000, but the model states 16000" in cli(*arguments, "--rate", 8000).stderr


def test_it_says_what_it_did_to_a_picture(cli, picture):
    model = cli.echo_model("f4", (1, 3, 8, 10))
    said = cli("run", model, picture, "--fit", "letterbox", "--bgr", "--mean", "1,2,3", "--std", 255).stderr
    assert said.endswith(": 40 x 30 RGB, letterboxed to 10 x 8, as float32 BGR planes, (pixel - 1,2,3) / 255\n")


def test_a_sound_is_not_features(cli):
    assert "features" in cli.refusal("run", cli.echo_model("f4", (1, 49, 10)), write_wav(SAMPLES))
    Path("sound.wav").write_text("RIFF but not really")
    assert "sound.wav" in cli.refusal("run", cli.echo_model("f4", (100,)), "sound.wav")


def test_files_must_match_the_inputs(cli, picture):
    model = cli.echo_model("u1", (30, 40, 3))
    Path("notes.txt").touch()
    assert "'x'" in cli.refusal("run", model)
    assert "2 input files" in cli.refusal("run", model, picture, picture)
    assert "'z'" in cli.refusal("run", model, "-i", f"z={picture}")
    assert "twice" in cli.refusal("run", model, "-i", f"x={picture}", "-i", f"x={picture}")
    assert "No such file" in cli.refusal("run", model, "missing.png")
    assert "directory" in cli.refusal("run", model, ".")
    assert ".npy" in cli.refusal("run", model, "notes.txt")
