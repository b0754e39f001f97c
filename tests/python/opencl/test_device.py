"""Finding a device, sharing work with the CPU, the cache, and what happens when a device fails."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import dunnock
from contract import assert_close

COMMAND = Path(dunnock.__file__).parents[2] / "bin" / "dunnock"


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def sigmoid() -> dunnock.Builder:
    b = dunnock.Builder()
    b.output("y", b.sigmoid(b.input("x", np.float32, (64,))))
    return b


def assert_is_sigmoid(session: dunnock.Session) -> None:
    assert_close(session.run(noise(64))["y"], 1 / (1 + np.exp(-noise(64))))


def command(*words: object, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [COMMAND, *map(str, words)], env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == status, result.stderr
    return result


def opencl_devices(*words: object, **variables: str) -> list[dict]:
    return [d for d in json.loads(command("devices", "--json", *words, **variables).stdout) if d["backend"] == "opencl"]


def test_a_mali_without_an_icd_file_is_found_and_comes_first(mali):
    devices = opencl_devices(LD_LIBRARY_PATH=str(mali.library.parent))
    assert devices[0]["details"]["type"] == "GPU"
    if opencl_devices()[0]["details"]["type"] == "CPU":
        assert [device["details"]["library"] for device in devices[:2]] == ["libmali.so", "libOpenCL.so.1"]
    assert [device["name"] for device in opencl_devices("--opencl-library", mali.library)] == ["Mali-Mock"]


def test_a_device_is_chosen_by_index_or_name(mali):
    for device in (0, "mali"):
        assert "Mali-Mock" in mali.session(sigmoid(), device=device).plan()["steps"][0]["kernel"]
    with pytest.raises(dunnock.InputError, match=r"no OpenCL device 'adreno'; the devices are 0 \(Mali-Mock\)"):
        mali.session(sigmoid(), "opencl,cpu", device="adreno")


def test_an_absent_device_is_an_error_or_a_warning(tmp_path, root):
    missing = tmp_path / "libnothing.so"
    with pytest.raises(dunnock.RunError, match=r"no OpenCL device was found: .*libnothing\.so"):
        dunnock.Session(sigmoid(), backends="opencl", opencl_library=missing)
    with pytest.warns(RuntimeWarning, match="opencl was passed over: no OpenCL device"):
        session = dunnock.Session(sigmoid(), backends="opencl,cpu", opencl_library=missing)
    assert_is_sigmoid(session)
    assert [(step["backend"], "no OpenCL device" in step["reason"]) for step in session.plan()["steps"]] == [
        ("cpu", True)
    ]
    no_icd = {"OCL_ICD_VENDORS": str(tmp_path)}
    assert (
        "has no devices" in command("inspect", root / "demo/fashion.tflite", "--backend", "opencl,cpu", **no_icd).stderr
    )
    assert [device["available"] for device in opencl_devices(**no_icd)] == [False]


def test_a_cpu_in_place_of_a_gpu_is_a_warning_unless_it_was_named():
    first = opencl_devices()[0]
    if first["details"]["type"] != "CPU":
        pytest.skip("this machine has a GPU")
    with pytest.warns(RuntimeWarning, match="OpenCL has no GPU here"):
        dunnock.Session(sigmoid(), backends="opencl")
    assert dunnock.Session(sigmoid(), backends="opencl", device=first["name"]).warnings == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("build", "the compiler gave up"), ("memory", "the device is out of memory"), ("tiny", "groups have 16 items")],
)
def test_a_failure_while_planning_is_an_error_or_a_reported_fallback(mali, tmp_path, fault, cause):
    mali.fail(fault)
    with pytest.raises(dunnock.RunError, match=cause):
        mali.session(sigmoid(), cache_dir=tmp_path)
    with pytest.warns(RuntimeWarning, match=cause):
        session = mali.session(sigmoid(), "opencl,cpu", cache_dir=tmp_path)
    assert_is_sigmoid(session)
    assert [(step["backend"], cause in step["reason"]) for step in session.plan()["steps"]] == [("cpu", True)]


def test_a_lost_device_fails_the_run_and_not_the_session(mali):
    session = mali.session(sigmoid())
    mali.fail("lost")
    with pytest.raises(dunnock.RunError, match=r"could not launch a kernel: .* was lost"):
        session.run(noise(64))
    mali.fail("")
    assert_is_sigmoid(session)


def test_an_index_out_of_range_fails_the_run(mali):
    b = dunnock.Builder()
    b.output("y", b.gather(noise(5, 8), b.input("i", np.int64, (3,))))
    session = mali.session(b)
    with pytest.raises(dunnock.RunError, match=f"the index {2**40} is out of range for a dimension of 5"):
        session.run(np.array([0, 2**40, 1]))
    np.testing.assert_array_equal(session.run(np.array([4, -5, 1]))["y"], noise(5, 8)[[4, -5, 1]])


@pytest.mark.parametrize("start", [1, -2, -(2**40), 2**40])
def test_a_slice_from_any_start_is_as_on_the_cpu(mali, start):
    graph = """g (float[5, 8] x, int64[1] start) => (float[n, 8] y) <int64[1] end = {9}> {
        part = Slice(x, start, end)
        y = Sigmoid(part)
    }"""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}').SerializeToString()
    inputs = [noise(5, 8), np.array([start])]
    assert_close(mali.session(model).run(inputs)["y"], dunnock.Session(model).run(inputs)["y"])


def test_programs_are_cached_and_built_again_when_damaged_or_stale(mali, tmp_path):
    folder = tmp_path / "new" / "cache"

    def compiles() -> int:
        assert_is_sigmoid(mali.session(sigmoid(), cache_dir=folder))
        return mali.calls()["compile"]

    assert [compiles(), compiles()] == [1, 0]
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]):
        entry.write_bytes(damaged)
        assert [compiles(), compiles()] == [1, 0]
    for fault in ("binary", "update"):
        mali.fail(fault)
        assert compiles() == 1
    assert len(list(folder.iterdir())) == 2


def test_a_cache_that_cannot_be_written_is_no_failure(mali, tmp_path):
    (tmp_path / "file").touch()
    assert_is_sigmoid(mali.session(sigmoid(), cache_dir=tmp_path / "file" / "cache"))


def at_offset(array: np.ndarray, offset: int) -> np.ndarray:
    """A copy that starts so many bytes into a page."""
    room = np.empty(array.nbytes + 8192, np.uint8)
    start = -room.ctypes.data % 4096 + offset
    copy = room[start : start + array.nbytes].view(array.dtype)
    copy[...] = array
    return copy


@pytest.mark.parametrize(("offset", "fault", "copies"), [(0, "", 0), (4, "", 1), (0, "import", 1)])
def test_aligned_buffers_are_imported_and_others_copied_and_a_run_waits_once(mali, offset, fault, copies):
    session = mali.session(sigmoid())
    mali.fail(fault)
    for x in (noise(64), -noise(64)):
        y = at_offset(np.zeros(64, np.float32), offset)
        mali.calls()
        session.run(at_offset(x, offset), outputs={"y": y})
        calls = mali.calls()
        assert (calls["write"], calls["read"], calls["wait"]) == (copies, copies, 1)
        assert_close(y, 1 / (1 + np.exp(-x)))


def test_200_widths_take_a_handful_of_builds(mali):
    b = dunnock.Builder()
    x = b.input("x", np.float32, (1, 6, "width", 3))
    y = b.relu(b.conv(x, noise(8, 3, 3, 3), stride=2, padding="same"))
    y = b.conv(b.conv(y, noise(8, 3, 3, 1), groups=8, padding="same"), noise(8, 1, 1, 8)) + y
    b.output("y", b.softmax(y * b.reduce("mean", y, [1, 2], keep_dims=True) * 0.01))
    session, cpu = mali.session(b), dunnock.Session(b)
    for width in range(32, 232):
        assert_close(session.run(noise(1, 6, width, 3))["y"], cpu.run(noise(1, 6, width, 3))["y"])
    calls = mali.calls()
    assert calls["compile"] + calls["load"] <= 5


def test_refused_operators_and_small_islands_go_to_the_cpu_with_reasons(mali):
    b = dunnock.Builder()
    best, _ = b.top_k(b.input("x", np.float32, (128, 256)) @ noise(256, 512), 300)
    b.output("y", b.top_k(b.tanh(best[:1] * 0.01), 299)[0])
    session = mali.session(b, "opencl,cpu")
    assert_close(session.run(noise(128, 256))["y"], dunnock.Session(b).run(noise(128, 256))["y"])
    steps = session.plan()["steps"]
    assert [step["kind"] for step in steps if step["backend"] == "opencl"] == ["transfer", "matmul", "transfer"]
    assert {step["reason"] for step in steps if step["backend"] != "opencl"} <= {
        "opencl: it picks up to 256 from a line",
        "opencl: going to the device and back would cost more than it saves",
    }
    # With no CPU to go to, the island stays.
    assert [step["backend"] for step in mali.session(b).plan()["steps"] if "tanh" in step["kernel"]] == ["opencl"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_gets_an_error_and_does_not_hang(mali):
    session = mali.session(sigmoid())
    if (child := os.fork()) == 0:
        try:
            session.run(noise(64))
        except dunnock.RunError as error:
            del session
            os._exit(0 if "after a fork" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert_is_sigmoid(session)


def test_threads_share_a_session(mali):
    session = mali.session(sigmoid())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: session.run(noise(64) * i)["y"], range(8)))
    for i, result in enumerate(results):
        assert_close(result, 1 / (1 + np.exp(-noise(64) * i)))


def test_tuning_is_kept_and_used(mali, tmp_path):
    graph = "g (float[8, 64] x) => (float[8, 64] y) { y = Sigmoid(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), tmp_path / "m.onnx")
    options = (tmp_path / "m.onnx", "--opencl-library", mali.library, "--cache-dir", tmp_path / "cache")
    assert json.loads(command("tune", *options, "--json").stdout)["kernels"] == 1
    assert len(list((tmp_path / "cache").glob("*.tuning"))) == 1
    mali.calls()
    command("check", *options, "--backend", "opencl")
    assert mali.calls()["compile"] == 0
    (tmp_path / "file").touch()
    assert "cannot be written" in command("tune", *options[:-1], tmp_path / "file", status=1).stderr
