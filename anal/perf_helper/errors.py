"""The one exception that is meant for users."""


class PerfHelperError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback."""
