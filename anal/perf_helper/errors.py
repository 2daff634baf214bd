"""The exceptions that are meant for users."""


class PerfHelperError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback."""

    def _render_traceback_(self) -> "list[str]":
        """What IPython and Jupyter show in place of the traceback."""
        return [f"{type(self).__name__}: {self}"]


class OtherCpuError(PerfHelperError):
    """The input names a CPU that cannot be the one that the user named."""
