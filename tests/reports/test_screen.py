"""The one-screen report and its options, on synthetic logs."""

import re

import pytest
from rich.cells import cell_len

from analyzer.synthetic import process, row
from reports.logs import id_of

NAMES = [f"advect_{n:03}._omp_fn.0 (src/hydro/advection_kernel.f90:{n})" for n in range(100, 159)]
IDS = {name: id_of(name) for name in ["step", *NAMES]}
PLANTED = NAMES[37]


def program(slow_rank=3):
    """Four ranks of a step with 59 kernels of 50 ms. One takes 2 s, and 6 s on one rank."""

    def rank(number):
        times = {**dict.fromkeys(NAMES, 0.05), PLANTED: 6 if number == slow_rank else 2}
        step = row(section=IDS["step"], path=IDS["step"], seconds=9, name="step", first=0, last=9)
        kernels = (
            row(section=IDS[name], path=f"{IDS['step']}/{IDS[name]}", seconds=time, name=name)
            for name, time in times.items()
        )
        return process(step, *kernels, rank=number, cpu="generic")

    return "".join(map(rank, range(4)))


@pytest.fixture
def large(save):
    return save(program())


def rows(out):
    """Those of the first table, each joined to its name if that has a line of its own."""
    table = re.sub(r"\n {12,}", " ", out.split("\n\n")[1])
    return [line for line in table.splitlines()[1:] if re.search(r"\d\.\d", line)]


def test_many_sections_fit_on_a_screen_that_names_the_bottleneck(command, large):
    out = command("report", large)[1]
    assert len(out.splitlines()) <= 60 and max(map(cell_len, out.splitlines())) <= 80
    assert "advect_137" in out.split("Findings\n")[1].splitlines()[0]
    assert f"\n  {PLANTED}\n" in out  # whole, on a line of its own
    folded, unmarked = (line.split() for line in rows(out)[-2:])
    assert folded[:5] == ["(55", "more", "sections)", "27.5", "2.75"]
    assert unmarked[:3] == ["(unmarked)", "10.0", "1.00"]


def in_turn(wall, by):
    """Forty sections of 0.1 s, each on one of four ranks or threads, after 1.5 s on all."""

    def rows_of(worker, thread):
        times = [1.5, *(0.1 if n % 4 == worker else 0 for n in range(40))]
        return [row(section=n, path=n, thread=thread, seconds=t) for n, t in enumerate(times)]

    if by == "thread":
        return process(*(each for n in range(4) for each in rows_of(n, n)), wall_seconds=wall)
    return "".join(process(*rows_of(n, 0), rank=n, wall_seconds=wall) for n in range(4))


@pytest.mark.parametrize("by", ["rank", "thread"])
def test_sections_that_ran_side_by_side_are_not_added_up(command, save, by):
    out = command("report", "--top", "1", save(in_turn(2.5, by)))[1]
    assert rows(out)[1].split()[:5] == ["(40", "more", "sections)", "40.0", "1.00"]
    assert "in 40 sections: could win up to 0.0750 s" in out  # as for one of them
    # With time for all to wait for each section, balance wins 0.075 s in every one.
    assert "in 40 sections: could win up to 3.00 s" in command("report", save(in_turn(5.6, by)))[1]


def test_any_number_of_notes_and_any_depth_fit(command, save):
    ids = [str(n) for n in range(80)]
    chain = (row(section=n, path="/".join(ids[: n + 1]), seconds=9 - n / 100) for n in range(80))
    notes = [f"note=output text={'word%20' * 40}{n}" for n in range(30)]
    out = command("report", save(process(*chain, lines=notes)))[1]
    assert len(out.splitlines()) <= 60 and "more: see --detail" in out
    assert re.search(r"^ +79, in 78 ", out, re.M)


def test_people_never_see_a_hashed_id(command, save, large):
    other = save(program(slow_rank=None), "other.log")
    for arguments in (["report", "--detail", large], ["diff", "--fail-over", "1", other, large]):
        _, out, err = command(*arguments)
        assert PLANTED in out + err
        assert not set(re.findall(r"\d{6,}", out + err)) & set(map(str, IDS.values()))


def test_names_use_the_terminals_width(command, large, monkeypatch):
    monkeypatch.setenv("COLUMNS", "140")
    assert re.search(rf"^  {re.escape(PLANTED)} +60.0 ", command("report", large)[1], re.M)


def test_top_and_sort(command, large):
    assert len(rows(command("report", "--top", "3", large)[1])) == 3 + 2
    first, second = rows(command("report", "--sort", "rank_imbalance", large)[1])[:2]
    assert first.startswith("advect_137") and " 2.00" in first and not second.startswith(" ")
    assert rows(command("report", "--sort", "name", large)[1])[0].startswith("advect_100")
    status, _, err = command("report", "--sort", "secnods", large)
    assert status == 1 and "Did you mean seconds?" in err


@pytest.mark.parametrize(
    ("pattern", "matches"), [("ADVECT_137", 1), ("advect_13?.*", 10), ("step", 1)]
)
def test_a_section_in_full(command, large, pattern, matches):
    assert command("report", "--section", pattern, large)[1].count("\n  basics\n") == matches


def test_a_section_gives_its_values_first_and_only_its_own_notes(command, save):
    counts = {"CPU_CYCLES": 5, "INST_RETIRED": 9}
    log = save(process(*(row(counts, section=n, path=n, dropped=1) for n in (1, 2))))
    out = command("report", "--section", "2", "--metrics", "ipc", log)[1]
    assert out.index("per cycle") < out.index("! Section 2: some calls") and "gflops" not in out


def test_flat_formats_keep_everything(command, large):
    _, out, err = command("report", "--format", "csv", "--top", "3", large)
    assert out.count(",seconds,") == 60 and "keeps everything" in err


def test_the_screen_names_what_it_leaves_out(command, save):
    log = save(process(row({"L1D_CACHE": 5, "L1D_CACHE_REFILL": 1, "0xe1": 1})))
    assert re.search("--detail has: .*cache.*0x0E1", command("report", log)[1])


def test_papis_presets_appear_on_request(command, save):
    log = save(process(row({"CPU_CYCLES": 5, "INST_RETIRED": 9, "0INST_COMMIT": 1}), cpu="a64fx"))
    assert "PAPI_" not in command("report", "--detail", log)[1]
    assert re.search(r"PAPI_STL_CCY +1 ", command("report", "--metrics", "papi", log)[1])
