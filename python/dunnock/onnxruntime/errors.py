"""ONNX Runtime's exceptions. Each is a `dunnock.Error` too."""

from dunnock.errors import Error, InputError, ModelError, RunError, UnsupportedError


class Fail(Error):
    """None of the others."""


class InvalidArgument(InputError):
    """An input, an output name or an option is wrong."""


class NoSuchFile(ModelError):
    """The model's file cannot be opened."""


class InvalidProtobuf(ModelError):
    """The file is not a model."""


class InvalidGraph(ModelError):
    """The model is not valid."""


class NotImplemented(UnsupportedError):
    """The model needs something that Dunnock does not have."""


class RuntimeException(RunError):
    """A run could not finish."""


class EPFail(RunError):
    """Programs catch this to fall back to another provider. Dunnock never raises it."""


def translated(error: Error, otherwise: type[Error] = Fail) -> Error:
    """The exception that stands for one of Dunnock's."""
    kinds = ((InputError, InvalidArgument), (UnsupportedError, NotImplemented), (RunError, RuntimeException))
    return next((theirs for ours, theirs in kinds if isinstance(error, ours)), otherwise)(str(error))
