"""The exceptions. Each class stands for one exit status of the command line."""


class Error(Exception):
    """A failure that tapegrad has found. The message is the command line's."""


class CheckError(Error, RuntimeError):
    """The work ran, and its result is wrong: a run diverged, or a chip differs from its model."""


class InputError(Error, ValueError):
    """The config, the data or a file is at fault."""


class ToolError(Error, RuntimeError):
    """An outside tool, such as Verilator, is missing or failed."""
