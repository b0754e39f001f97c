"""The benchmark's verdicts and ratios. Nothing here depends on how long anything takes."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from bench import report, suite
from bench.engines import Model, Port
from bench.measure import Contest, Method, Result, Row
from bench.oracle import Oracle
from bench.sweep import __main__ as sweep
from bench.sweep.heat import Heat, Processes


def test_the_ratio_is_against_the_fastest_peer_that_is_right():
    def row(ours, **peers):
        results = {name: Result(status, latency_seconds=seconds) for name, (status, seconds) in peers.items()}
        return Row("model", "float", 1, {"dunnock": Result(ours, latency_seconds=1), **results})

    rows = [
        row("ok", litert=("ok", 9), openvino=("inexact", 8), mnn=("wrong", 0.1), ncnn=("failed", None)),
        row("ok", litert=("ok", 0.5)),
        row("wrong", litert=("ok", 100)),
    ]
    assert [report.LATENCY.ratio(row) for row in rows] == [8, 0.5, None]
    assert report.summary(rows)["1 thread"]["latency_seconds"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("result", "status"),
    [([1, 2], "ok"), ([1, 2.01], "inexact"), ([2, 1], "wrong"), ([1], "wrong"), ([1, np.nan], "wrong")],
)
def test_verdicts(result, status):
    expected = [[np.float32([1, 2])]]
    model = Model(Path(), [], [Port("y", np.dtype(np.float32), (2,))])
    oracle = Oracle(suite.Case("model", "float", "model.onnx"), model, [expected, expected])
    assert oracle.judge([[np.float32(result)]])[0] == status


def test_the_held_out_models_are_not_in_the_suite():
    assert not {case.name for case in suite.SUITE} & {case.name for case in suite.HELD_OUT}
    assert len(suite.select(["quick", "mobilenet_v2_*int8"])) == 8


def test_every_listed_model_is_among_the_test_data(data):
    listed = {case.file for case in suite.SUITE + suite.HELD_OUT if not case.exported}
    assert listed <= {path.name for path in (data / "models").iterdir()}


def test_a_contest_checks_and_times_each_engine(root, tmp_path):
    case = suite.Case("fashion", "other", "fashion_int8.tflite")
    contest = Contest(case, root / "demo" / "fashion.tflite", Method(rounds=2, seconds=0, starts=1, cache=tmp_path))
    row = contest.hold(["dunnock", "litert", "onnxruntime"], threads=1)
    assert {name: (x.status, len(x.round_seconds)) for name, x in row.engines.items()} == {
        "dunnock": ("ok", 2),
        "litert": ("ok", 2),
    }
    assert row.work.float_macs + row.work.integer_macs > 0
    assert report.LATENCY.ratio(row) > 0


def test_every_case_of_the_sweep_has_its_own_name():
    names = [case.name for _, case in sweep.select(["*"])]
    assert len(set(names)) == len(names)
    with pytest.raises(ValueError, match="'nothing' is not a family or a case"):
        sweep.select(["pool", "nothing"])


def test_the_sweep_checks_each_case_in_the_same_processes(tmp_path):
    method, rows = Method(rounds=1, seconds=0, starts=1, cache=tmp_path), []
    with closing(Processes(tmp_path)) as processes:
        for family, operator in sweep.select(["dense_to10_*", "top_5_*"]):
            heat = Heat(operator.case(family), operator.write(), method, processes)
            rows.append(heat.hold(["dunnock", "litert", "onnxruntime"], threads=1))
    assert [[result.status for result in row.engines.values()] for row in rows] == [["ok", "ok"]] * 3
    assert all(map(report.LATENCY.ratio, rows))
