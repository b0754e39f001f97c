"""Non-max suppression and the decoding of an SSD's boxes, against LiteRT's kernels."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy import float32, int32, uint8

from .oracle import OPTIMIZED, LiteRT, agree, computes, quantized, values, x
from .writer import constant, given, single


def boxes(count):
    """Some have their corners the other way round."""
    corners = values((count, 2), low=0, high=1)
    return given(np.concatenate([corners, corners + values((count, 2), low=-0.2, high=0.9)], 1))


@pytest.mark.parametrize("limit", [0, 5, 60, given(7)])
@pytest.mark.parametrize(("overlap", "score"), [(0.3, 0.0), (0.6, 0.5), (0.5, 2.0)])
def test_non_max_suppression(limit, overlap, score):
    operands = [boxes(40), x(40, low=0, high=1), limit, overlap, given(score)]
    agree("NON_MAX_SUPPRESSION_V4", operands, [int32, int32])
    for sigma in (0.0, 0.4):
        agree("NON_MAX_SUPPRESSION_V5", [*operands, sigma], [int32, float32, int32])


@pytest.mark.parametrize("dtype", [float32, uint8])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nms_score_threshold": 0.97},
        {"nms_score_threshold": 2.0},
        {"num_classes": 4},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
        {"use_regular_nms": True, "nms_score_threshold": 0.97},
        {"max_classes_per_detection": 2},
    ],
    ids=str,
)
def test_detection_postprocess(dtype, options):
    anchors = constant(np.concatenate([values((30, 2), low=0, high=1), values((30, 2), low=0.2, high=0.6)], 1))
    operands = [x((1, 30, 6)), x((1, 30, 4), low=0, high=1), anchors]
    settings = {"max_detections": 8, "max_classes_per_detection": 1, "num_classes": 3}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.4}
    settings |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0} | options
    stored = operands if dtype == float32 else [quantized(operand, dtype) for operand in operands]
    model = single("TFLite_Detection_PostProcess", stored, [float32] * 4, custom=flexbuffers.Dumps(settings))

    *lists, count = LiteRT(model, OPTIMIZED).run(model.main.feeds)
    for listed in lists:
        listed[:, int(count[0]) * settings["max_classes_per_detection"] :] = 0  # LiteRT leaves the rest unwritten.
    computes(model, *lists, count)
