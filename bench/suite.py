"""The models that are timed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from bench.architectures import ARCHITECTURES

QUANTIZED_MARKS = ("int8", "int16", "dynrange")


@dataclass(frozen=True)
class Case:
    """A model at one size."""

    name: str
    group: str
    file: str
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For inputs with open dimensions. Any other open dimension is 1."""
    integers: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The least and greatest value of an input that holds tokens, masks or settings."""
    exported: bool = False
    """Whether bench/export.py makes the file. Otherwise it is among the test data, or is the user's."""

    @property
    def quantized(self) -> bool:
        return any(mark in Path(self.file).name for mark in QUANTIZED_MARKS)


def _plain(group: str, files: str) -> list[Case]:
    return [Case(Path(file).stem, group, file) for file in files.split()]


def _exported(group: str, *, held_out: bool) -> list[Case]:
    tokens = {"input_ids": (1000, 20000), "attention_mask": (1, 1)}
    return [
        Case(f"{name}_{kind}", group, f"{name}_{kind}.onnx", integers=tokens, exported=True)
        for name, architecture in ARCHITECTURES.items()
        if architecture.held_out == held_out
        for kind in ("float", "int8")
    ]


SUITE = [
    *_plain(
        "float",
        """blazeface_short_fp16.tflite face_landmark_fp16.tflite hand_landmark_lite_fp16.tflite
        palm_detection_lite_fp16.tflite selfie_segmentation_fp16.tflite deeplabv3_257_float.tflite
        mobilenet_v1_025_224_float.tflite mlperf_resnet8_float.tflite dtln_stage1_float.tflite yamnet.tflite""",
    ),
    *_plain(
        "quantized",
        """mobilenet_v2_int8.tflite mobilenet_v2_uint8.tflite ssd_mobilenet_v1_uint8.tflite
        ssd_mobilenet_v3_int8.tflite movenet_lightning_int8.tflite style_transfer_int8.tflite
        mlperf_anomaly_int8.tflite mlperf_kws_dscnn_int8.tflite mlperf_resnet8_int8.tflite mlperf_vww_int8.tflite
        kws_dscnn_int16x8.tflite dtln_lstm_int8.tflite yolox_nano_dynrange.tflite""",
    ),
    *_plain("onnx", "yolox_nano.onnx yunet_n_320.onnx basic_pitch.onnx mobilenet_v2_qdq_int8.onnx"),
    Case("ppocr_v3_det", "onnx", "ppocr_v3_det.onnx", {"x": (1, 3, 480, 640)}),
    Case("magika_v3_3", "onnx", "magika_v3_3.onnx", integers={"bytes": (0, 255)}),
    Case("silero_vad", "onnx", "silero_vad.onnx", {"input": (1, 576)}, {"sr": (16000, 16000)}),
    *_exported("large", held_out=False),
]

# Timed to see whether the suite's gains carry over to other models. Never tune to these.
HELD_OUT = [
    *_plain(
        "held-out",
        """mlperf_vww_float.tflite mlperf_anomaly_float.tflite mlperf_kws_dscnn_dynrange.tflite
        speech_recognition_float.tflite micro_speech_int8.tflite mnist_lstm_float.tflite kws_basic_lstm_int8.tflite
        microwakeword_okay_nabu_int8.tflite mnist.onnx""",
    ),
    Case("text_classification", "held-out", "text_classification_float.tflite", integers={"input_3": (0, 999)}),
    Case("ppocr_v2_cls", "held-out", "ppocr_v2_cls.onnx", {"x": (1, 3, 48, 192)}),
    Case("ppocr_v3_det_160x736", "held-out", "ppocr_v3_det.onnx", {"x": (1, 3, 160, 736)}),
    *_exported("held-out", held_out=True),
]

_QUICK = "mobilenet_v2_int8 mobilenet_v2_uint8 mobilenet_v1_025* hand_landmark* blazeface* mlperf_vww_int8"

SETS = {
    "suite": SUITE,
    "quick": [case for case in SUITE if any(fnmatch(case.name, pattern) for pattern in _QUICK.split())],
    "held-out": HELD_OUT,
    **{group: [case for case in SUITE if case.group == group] for group in ("float", "quantized", "onnx", "large")},
}


def select(words: list[str]) -> list[Case]:
    """Each word is a set, a model's name with optional wildcards, or a file."""
    chosen: dict[str, Case] = {}
    for word in words:
        cases = SETS.get(word) or [case for case in SUITE + HELD_OUT if fnmatch(case.name, word)]
        if not cases and Path(word).is_file():
            cases = [Case(Path(word).stem, "other", str(Path(word).resolve()))]
        if not cases:
            raise ValueError(f"'{word}' is not a set, a model or a file: see --list")
        chosen.update((case.name, case) for case in cases)
    return list(chosen.values())
