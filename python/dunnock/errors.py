"""Dunnock's exceptions. Every message names the file, operator or input, and the cause."""


class Error(Exception):
    """The base of every refusal."""


class ModelError(Error):
    """The model cannot be read, or is not valid."""


class UnsupportedError(Error):
    """The model is valid, but needs something that Dunnock does not have."""


class InputError(Error):
    """An input, an output buffer or an option is wrong."""


class RunError(Error):
    """A run could not finish: an index from the data is out of range, a device failed, or memory ran out."""


class LimitError(Error):
    """The model needs more than one of the session's limits allows."""


class CancelledError(RunError):
    """Loading or a run was cancelled, or its timeout passed."""
