"""The pages, in Chromium, on synthetic logs."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from analyzer.synthetic import block, row
from perf_helper.render.charts import MOST_CELLS, coarsen
from reports.test_screen import IDS, PLANTED, program
from support import require

pytestmark = pytest.mark.xdist_group("browser")
LAPTOP, PHONE = 1280, 360
HOSTILE = "<script>document.title='x'</script><img src=x> $\\frac$ {{7*7}} 計算"


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def view(browser, command, tmp_path):
    """Opens a command's page offline, and checks what every page must satisfy."""
    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))

    def opened(*arguments):
        path = tmp_path / "page.html"
        assert command(*arguments, "-o", path) == (0, "", "")
        page.goto(path.as_uri())
        assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}
        assert not errors and not page.locator("script").count()
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (PHONE, LAPTOP):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.width > 300)")
        return page

    yield opened
    page.close()


def charts(page):
    return page.evaluate("[...document.images].map(image => image.alt)")


def test_the_sample(view, sample):
    page = view("report", sample)
    of_a_section = ["Cycle accounting, by thread", "Balance of seconds", "Instruction mix"]
    assert charts(page) == ["Roofline", *of_a_section * 4]
    assert "62% of cycles wait on memory" in page.locator(".card").first.inner_text()
    assert "Greatest: rank 2 thread 7" in page.locator("#section-2").inner_text()
    assert "1024 (CPU data)" in page.locator(".beside").inner_text()
    parts = page.locator(".bar").nth(1).locator("span")
    widths = parts.evaluate_all("parts => parts.map(part => part.getBoundingClientRect().width)")
    assert widths[1] / sum(widths) == pytest.approx(0.62, abs=0.01)


def test_a_thousand_ranks(view, save):
    counts = {"CPU_CYCLES": 100, "STALL_BACKEND": 25, "STALL_FRONTEND": 25}

    def rank(number):
        times = (3 if (number, thread) == (613, 2) else 1 for thread in range(4))
        return block(*(row(counts, thread=n, seconds=t) for n, t in enumerate(times)), rank=number)

    page = view("report", save("".join(map(rank, range(1000)))))
    cycles, balance = page.locator("figcaption").all_inner_texts()
    assert "192 evenly chosen of 4,000 threads" in cycles
    assert "rank 613 thread 2, 3.00 times" in balance and "greatest of 10 neighbours" in balance


def test_one_slow_thread_survives_coarsening():
    grid = pd.DataFrame(np.ones((48, 1000)))
    grid.loc[7, 613] = 3
    cells = coarsen(grid)
    assert cells.shape == (48, MOST_CELLS)
    assert (cells.loc[7, 610], (cells > 1).to_numpy().sum()) == (3, 1)


FLOPS = {"CPU_CYCLES": 3e9, "FP_SCALE_OPS_SPEC": 1e9, "FP_FIXED_OPS_SPEC": 1e9}


def test_a_proxy_for_memory_traffic_draws_no_roofline(view, save):
    page = view("report", save(block(row({**FLOPS, "L2D_CACHE_REFILL": 1e8}), cpu="grace")))
    assert charts(page) == [] and "Roofline: no section has" in page.inner_text("main")


def test_the_roofline_takes_memory_controllers_and_the_users_peaks(view, save):
    traffic = {"nvidia_scf_pmu/cmem_rd_data/": 1e8, "nvidia_scf_pmu/cmem_wr_total_bytes/": 8e8}
    log = save(block(row({**FLOPS, **traffic}, host_seconds=1), cpu="grace"))
    page = view("report", "--peak-gflops", "50", "--peak-gbs", "400", log)
    cells = page.locator(".beside td").all_inner_texts()  # 2e9 FLOPs over 32 x 1e8 + 8e8 bytes
    assert cells == ["A", "0.500", "2.00", "50.0 (your figure)", "400 (your figure)"]


def test_team_sections_show_the_balance_of_cycles(view, save):
    rows = (row({"CPU_CYCLES": cycles}, thread=n, team=1) for n, cycles in enumerate([1e9, 3e9]))
    assert "thread 1, 1.50 times" in view("report", save(block(*rows))).inner_text("figcaption")


def test_names_stay_text(view, save):
    before, after = (
        save(block(row({"<b>": count}, name=HOSTILE, seconds=time)), f"{time}.log")
        for count, time in ((1e6, 2), (1e9, 1))
    )
    assert f"1 {HOSTILE}" == view("report", before).inner_text(".summary tbody th")
    page = view("diff", before, after)
    assert f"1 {HOSTILE}" == page.inner_text(".summary tbody th")
    assert page.locator(".summary td").all_inner_texts()[:3] == ["2.00", "1.00", "2.00x"]
    bar, track = (page.locator(each).bounding_box() for each in (".change .faster", ".change"))
    assert bar["x"] - track["x"] == pytest.approx(track["width"] / 2, abs=1) == bar["width"]
    assert not page.locator("main b").count()


def test_hundreds_of_sections_with_long_names(view, save):
    log = save(program())
    page = view("report", log)
    first, whole = (page.locator(".summary").nth(n).locator("tbody th") for n in range(2))
    assert (first.count(), whole.count()) == (5 + 2, 300 + 1)
    assert first.nth(1).inner_text() == PLANTED and PLANTED in page.inner_text(".card h3")
    assert str(IDS[PLANTED]) not in page.inner_text("main")
    assert view("diff", log, log).locator("details tbody tr").count() == 300


def test_the_balance_of_a_cut_off_log_is_doubted(view, save):
    whole = block(*(row({}, thread=n, seconds=t) for n, t in enumerate([1, 3, 8])))
    cut = "".join(whole.splitlines(keepends=True)[:-2])  # loses the slowest thread
    trusted, doubted = (view("report", save(log)).inner_text("figcaption") for log in (whole, cut))
    assert "thread 2, 2.00 times" in trusted and "Not to be trusted" not in trusted
    assert "thread 1, 1.50 times" in doubted and "Not to be trusted" in doubted
