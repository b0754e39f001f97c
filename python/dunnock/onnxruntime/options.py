"""ONNX Runtime's options. Those that tune its own optimizer, memory and logging are accepted, and have no effect."""

import enum
from dataclasses import dataclass, field

from dunnock.onnxruntime import errors


class GraphOptimizationLevel(enum.IntEnum):
    """Dunnock always optimizes, within the same numerical bounds."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Dunnock shares its threads out in its own way."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Dunnock orders its steps in its own way."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"The options have no configuration with the key {key!r}")
    return entries[key]


@dataclass(slots=True)
class SessionOptions:
    """`intra_op_num_threads` is the most threads to use, or 0 for as many as pay off."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _dimensions: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keeps the entry for `get_session_config_entry`."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """Raises RuntimeError if there is none."""
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Gives a named dimension a size, which `get_inputs` and `get_outputs` then show."""
        self._dimensions[name] = size

    def register_custom_ops_library(self, path: str) -> None:
        """Raises NotImplemented: such a library is written against ONNX Runtime itself."""
        raise errors.NotImplemented(f"{path} is for ONNX Runtime alone: use dunnock.register_operator")


@dataclass(slots=True)
class RunOptions:
    """While `terminate` is set, runs that are given these options fail, and those that have begun stop."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keeps the entry for `get_run_config_entry`."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """Raises RuntimeError if there is none."""
        return _entry(self._entries, key)
