"""The exceptions that are meant for users."""


class PerfHelperError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback."""


class OtherCpuError(PerfHelperError):
    """The input names a CPU that cannot be the one that the user named."""
