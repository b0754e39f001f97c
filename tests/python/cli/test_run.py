"""What `dunnock run` prints and writes."""

from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def scores(cli):
    """A model and an input that give these four scores."""
    np.save("x.npy", np.float32([[0.25, np.nan, 0.5, 0.25]]))
    return cli.echo_model("f4", (1, 4)), "x.npy"


def test_the_demo_sees_a_sneaker(cli, demo, root):
    result = cli("run", *demo, "--top", "3", "--labels", root / "demo" / "labels.txt")
    _, best, *others = result.stdout.splitlines()
    assert (best.split()[0], best.split()[2], len(others)) == ("7", "sneaker", 2)
    assert result.stderr == f"dunnock: {demo[1]}: 28 x 28 grey, as uint8 grey, pixels as they are\n"


@pytest.mark.parametrize("model", ["mobilenet_v2_int8.tflite", "mobilenet_v2_uint8.tflite"])
@pytest.mark.parametrize(
    ("picture", "index", "label"),
    [
        ("grace_hopper.bmp", 653, "military uniform"),
        ("chelsea_cat.png", 286, "Egyptian cat"),
        ("coffee.png", 968, "espresso"),
    ],
)
def test_known_answers(cli, data, model, picture, index, label):
    labels = data / "inputs" / "imagenet_labels.txt"
    (output,) = cli.json("run", data / "models" / model, data / "inputs" / picture, "--labels", labels)["outputs"]
    assert (output["top"][0]["index"], output["top"][0]["label"]) == (index, label)


def test_a_models_own_normalisation_and_labels_are_used(cli, data):
    result = cli("run", data / "models" / "mobilenet_v1_025_224_float.tflite", data / "inputs" / "coffee.png")
    assert "espresso" in result.stdout


def test_a_sound_is_classified(cli, data):
    result = cli("run", data / "models" / "yamnet.tflite", data / "inputs" / "yes_1000ms.wav")
    assert result.stdout.splitlines()[1].endswith("Speech")


def test_printed_values_are_dequantized_and_saved_ones_are_not(cli, demo):
    inner = cli.json("inspect", demo[0])["operators"][-2]["outputs"][0]
    (info,) = cli.json("inspect", demo[0], "--output", inner)["outputs"]
    (printed,) = cli.json("run", *demo, "--output", f"#{info['index']}")["outputs"]
    (saved,) = cli.json("run", *demo, "--output", inner, "-o", "out")["outputs"]
    stored = np.load(saved["file"])
    assert stored.dtype == np.int8
    assert printed["values"] == ((stored[0] + 128.0) / 256).tolist()


def test_large_integers_keep_every_digit(cli):
    np.save("x.npy", np.int64([2**62 + 1]))
    assert str(2**62 + 1) in cli("run", cli.echo_model("i8", (1,)), "x.npy").stdout
    assert cli.json("run", "echo.onnx", "x.npy")["outputs"][0]["values"] == [2**62 + 1]


def test_ties_go_to_the_lower_index_and_nan_comes_last(cli, scores):
    assert [entry["index"] for entry in cli.json("run", *scores, "--top", "9")["outputs"][0]["top"]] == [2, 0, 3, 1]


def test_each_row_of_a_batch_is_ranked(cli):
    np.save("x.npy", np.float32([[1, 2, 3], [6, 5, 4]]))
    top = cli.json("run", cli.echo_model("f4", (2, 3)), "x.npy", "--top", "1")["outputs"][0]["top"]
    assert top == [{"row": 0, "index": 2, "score": 3}, {"row": 1, "index": 0, "score": 6}]


@pytest.mark.parametrize(
    "contents", ["ant\n\ncafé\ndog", "\ufeffant\r\n\r\n café \r\ndog\r\n\r\n", "ant\r\rcafé\rdog\r"]
)
def test_labels_as_editors_save_them(cli, scores, contents):
    Path("labels.txt").write_bytes(contents.encode())
    top = cli.json("run", *scores, "--labels", "labels.txt")["outputs"][0]["top"]
    assert [entry["label"] for entry in top] == ["café", "ant", "dog", ""]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"a\nb\nc\n", "3 labels, but output 'y' has 4"),
        (b"\n", "no labels"),
        ("a\nb\nc\nd".encode("utf-16"), "UTF-8"),
        ("a\nb\nc\né".encode("cp1252"), "UTF-8"),
        (b"0 a\n4 b", "5 labels"),
    ],
)
def test_wrong_labels_are_reported(cli, scores, contents, cause):
    Path("labels.txt").write_bytes(contents)
    assert cause in cli.refusal("run", *scores, "--labels", "labels.txt")


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("0  ant\n1  bee\n2  cat\n3  dog", ["cat", "ant", "dog", "bee"]),
        ("\ufeff3: dog\r\n0: ant\r\n\r\n2: 2 cats\r\n", ["2 cats", "ant", "dog", ""]),
        ("1,bee\n2,cat\n3\tdog", ["cat", "", "dog", "bee"]),
        ("1 star\n2 stars\n3 stars\n4 stars", ["3 stars", "1 star", "4 stars", "2 stars"]),
        ("0 km/h\n30 km/h\n50 km/h\n80 km/h", ["50 km/h", "0 km/h", "80 km/h", "30 km/h"]),
        ("0\n1\n2\n3", ["2", "0", "3", "1"]),
    ],
)
def test_a_number_before_a_label_is_an_index_only_if_it_can_be(cli, scores, contents, expected):
    Path("labels.txt").write_bytes(contents.encode())
    top = cli.json("run", *scores, "--labels", "labels.txt")["outputs"][0]["top"]
    assert [entry["label"] for entry in top] == expected


def test_paths_may_have_spaces_and_accents(cli, demo, root):
    folder = Path("mes données")
    folder.mkdir()
    for source, name in [(demo[0], "modèle 1"), (demo[1], "a=b, été"), (root / "demo" / "labels.txt", "名前.txt")]:
        (folder / name).write_bytes(source.read_bytes())
    shown = cli.json(
        "run", folder / "modèle 1", folder / "a=b, été", "--labels", folder / "名前.txt", "-o", folder / "à"
    )
    assert shown["outputs"][0]["top"][0]["label"] == "sneaker"
    assert (folder / "à" / "scores.npy").is_file()


def test_output_files_stay_in_their_folder_and_apart(cli, scores):
    names = ["../up", "/a/b", "_a_b", "_A_B", "-rf", ".", "x" * 300]
    Path("out").mkdir()
    Path("elsewhere").write_text("mine")
    Path("out/_rf.npy").symlink_to("../elsewhere")
    files = [
        Path(x["file"]) for x in cli.json("run", cli.echo_model("f4", (1, 4), names), "x.npy", "-o", "out")["outputs"]
    ]
    assert sorted(files) == sorted(Path("out").iterdir())
    assert len({file.name.lower() for file in files}) == len(names)
    assert all(np.load(file)[0, 2] == 0.5 for file in files)
    assert Path("elsewhere").read_text() == "mine"


def test_a_failed_write_leaves_nothing_behind(cli, scores):
    Path("out/y.npy/in_the_way").mkdir(parents=True)
    assert "y.npy" in cli.refusal("run", *scores, "-o", "out")
    assert list(Path("out").iterdir()) == [Path("out/y.npy")]
    assert "x.npy" in cli.refusal("run", *scores, "-o", "x.npy")


def test_a_bad_model_gets_one_message(cli, demo):
    model, picture = demo
    Path("cut.tflite").write_bytes(model.read_bytes()[:3000])
    for path in ("missing.tflite", "cut.tflite", picture):
        assert str(path) in cli.refusal("run", path, picture)
    assert "Frobnicate" in cli.refusal("run", cli.echo_model("u1", (28, 28), operator="Frobnicate"), picture)
    assert "abacus" in cli.refusal("run", *demo, "--backend", "abacus,cpu")


@pytest.mark.parametrize(
    "arguments",
    [
        "frobnicate",
        "run",
        "run m --frobnicate",
        "run m --top 0",
        "run m --top -1",
        "run m --threads many",
        "run m --precision int3",
        "run m --fit squash",
        "run m --shape 1x2",
        "run m --shape x=1x",
        "run m --shape x=1x-2",
        "run m -i x",
        "run m --std 0",
        "run m --mean nan",
        "bench m --runs 1 --seconds 1",
        "devices extra",
    ],
)
def test_wrong_usage_exits_with_2(cli, arguments):
    assert "--help" in cli.refusal(*arguments.split(), status=2)


def test_help_and_version(cli):
    assert "profile" in cli(status=2).stderr
    assert "--labels" in cli("run", "--help").stdout
    assert cli("--version").stdout.startswith("dunnock ")


@pytest.mark.parametrize(("limit", "value"), [("memory", "1KB"), ("operators", 1), ("rank", 2)])
def test_limits_are_options(cli, demo, limit, value):
    assert f"the {limit} limit is" in cli.refusal("run", *demo, f"--max-{limit}", value)
