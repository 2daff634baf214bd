"""The call paths of a profile, as a tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from perf_helper.model.arrays import Ints
from perf_helper.model.fields import NONE

CallPath = tuple[int, ...]  # section ids, outermost first


class CallTree:
    """Numbers call paths in sorted order, so a path always comes after its parent.

    A prefix of a path need not be in the tree: a forked child has no rows for the sections that
    its parent process had open. `parent` skips such prefixes.
    """

    def __init__(self, paths: Iterable[CallPath]) -> None:
        self.paths = sorted(set(paths))
        self._numbers = {path: number for number, path in enumerate(self.paths)}
        self.section: Ints = np.array([path[-1] for path in self.paths], np.int32)
        self.parent: Ints = np.array([self._parent_of(path) for path in self.paths], np.int32)

    def __len__(self) -> int:
        return len(self.paths)

    def _parent_of(self, path: CallPath) -> int:
        for length in range(len(path) - 1, 0, -1):
            if path[:length] in self._numbers:
                return self._numbers[path[:length]]
        return NONE

    def numbers(self, paths: Iterable[CallPath]) -> Ints:
        """The number of each of these paths, or NONE if it is not in the tree."""
        return np.array([self._numbers.get(path, NONE) for path in paths], np.int32)

    def ancestors(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Pairs each of these paths with itself, and then with each of its ancestors.

        Returns two arrays: positions in `numbers`, and the path that each is paired with.
        """
        positions, paths = [np.arange(len(numbers))], [np.asarray(numbers)]
        while len(positions[-1]):
            parents = self.parent[paths[-1]]
            positions.append(positions[-1][parents != NONE])
            paths.append(parents[parents != NONE])
        return np.concatenate(positions), np.concatenate(paths)

    def reparent(self, move: Callable[[CallPath], CallPath]) -> tuple[CallTree, Ints]:
        """The tree in which each path has become `move(path)`, and each old path's new number."""
        moved = [move(path) for path in self.paths]
        tree = CallTree(moved)
        return tree, tree.numbers(moved)
