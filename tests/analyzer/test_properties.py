"""Order and repetition never change a result."""

import tempfile
from pathlib import Path

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.synthetic import block, row
from perf_helper.analysis import load

EVENTS = ["CPU_CYCLES", "INST_RETIRED", "L1D_CACHE_REFILL", "L2D_CACHE_WB", "EA_L2"]
SEEDED = settings(max_examples=15, derandomize=True, deadline=None, database=None)


@st.composite
def sweeps(draw):
    """Passes, each a list of one block for each rank."""
    event_sets = st.frozensets(st.sampled_from(EVENTS), min_size=1)
    numbers = draw(st.randoms(use_true_random=False))
    ranks, threads = draw(st.integers(1, 3)), draw(st.integers(1, 3))

    def process(events, rank):
        rows = [
            row(
                {event: numbers.randint(1, 10**9) for event in events},
                section,
                thread,
                seconds=numbers.randint(1, 30) / 7,
                node=thread // 2,
            )
            for section in (0, 7)
            for thread in range(threads)
        ]
        lines = [f"event={event} status=counted" for event in events]
        return block(*rows, cpu="a64fx", rank=rank, host=f"n{rank // 2}", lines=lines)

    return [
        [process(sorted(events), rank) for rank in range(ranks)]
        for events in draw(st.lists(event_sets, min_size=1, max_size=3, unique=True))
    ]


def results(files):
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(files):
            Path(folder, f"{number}.log").write_text(text)
        analysis = load(folder)
    return analysis.select("basics,cache,memory,energy"), analysis.counts, analysis.sections


@SEEDED
@given(sweeps(), st.randoms(use_true_random=False))
def test_order_of_lines_threads_and_files(passes, numbers):
    blocks = [text for each in passes for text in each]
    shuffled = []
    for text in numbers.sample(blocks, len(blocks)):
        begin, *body, end = text.splitlines(True)
        shuffled.append("".join([begin, *numbers.sample(body, len(body)), end]))
    for expected, found in zip(results(["".join(blocks)]), results(shuffled)):
        pd.testing.assert_frame_equal(expected, found, check_exact=True)


@SEEDED
@given(sweeps(), st.integers(2, 3))
def test_repeating_passes_doubles_nothing(passes, times):
    files = ["".join(each) for each in passes]
    for once, repeated in zip(results(files)[:2], results(files * times)):
        pd.testing.assert_series_equal(once["value"], repeated["value"], rtol=1e-12)
