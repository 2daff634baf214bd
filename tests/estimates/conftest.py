from analyzer.conftest import analyse, command, save  # noqa: F401
