"""Where batches of logs are read: in this process, in local processes, or on MPI ranks."""

from __future__ import annotations

import atexit
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar, Union

from perf_helper.errors import PerfHelperError

MPI = "mpi"
Jobs = Union[int, str, None]  # a number of processes, MPI, or None for the default
_DEFAULT_LIMIT = 8  # Login nodes have many cores, but limit each user's memory.

Task = TypeVar("Task")
Result = TypeVar("Result")


def check_jobs(jobs: Jobs) -> None:
    """Under MPI, only rank 0 returns. The others work for it until it exits, and then exit too."""
    if jobs == MPI:
        _mpi_executor()
    elif not (jobs is None or (isinstance(jobs, int) and jobs > 0)):
        raise PerfHelperError(f"--jobs takes a number of processes or `mpi`, not {jobs!r}.")


@contextmanager
def mapped(
    function: Callable[[Task], Result], tasks: Sequence[Task], jobs: Jobs
) -> Iterator[Iterator[Result]]:
    """The results, in the order of the tasks."""
    if jobs == MPI:
        yield _mpi_executor().map(function, tasks)
        return
    size = min(int(jobs or min(_usable_cpus(), _DEFAULT_LIMIT)), len(tasks))
    # Without fork, each process would run the user's script again from its start.
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    if size < 2 or not can_fork or multiprocessing.current_process().daemon:
        yield map(function, tasks)
        return
    executor = ProcessPoolExecutor(size, multiprocessing.get_context("fork"))
    try:
        yield executor.map(function, tasks)
    except BrokenProcessPool:
        raise PerfHelperError(
            "a process that read the logs was killed, probably for lack of memory. "
            "Try --jobs 1, or run the report on a compute node."
        ) from None
    finally:
        executor.shutdown(cancel_futures=True)


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _mpi_executor() -> Executor:
    try:
        from mpi4py.futures import MPICommExecutor
    except (ImportError, RuntimeError) as error:  # the latter if it finds no MPI library
        reason = str(error).partition("\n")[0]
        raise PerfHelperError(
            f"--jobs mpi needs mpi4py and an MPI library ({reason}). "
            "Install mpi4py with: pip install 'perf-helper[mpi]'"
        ) from None
    stack = ExitStack()
    executor: Executor | None = stack.enter_context(MPICommExecutor())
    if executor is None:
        raise SystemExit(0)
    atexit.register(stack.close)
    return executor
