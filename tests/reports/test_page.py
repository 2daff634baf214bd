"""The pages, in Chromium, on synthetic logs."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from analyzer.synthetic import block, row
from reports.logs import job, section
from reports.test_job import hybrid, on_cpus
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
    return page.locator("figure h3").all_inner_texts()


def test_the_sample(view, sample):
    page = view("report", sample)
    of_a_section = ["Work by thread", "Cycle accounting, by thread", "Instruction mix, in percent"]
    assert charts(page) == ["Work by rank", "Roofline", *of_a_section * 4]
    assert "62% of cycles wait on memory" in page.locator(".card").first.inner_text()
    assert "Greatest: rank 2 thread 7" in page.locator("#section-2").inner_text()
    assert "1024 (CPU data)" in page.locator(".beside").inner_text()
    parts = page.locator(".bar").nth(1).locator("span")
    widths = parts.evaluate_all("parts => parts.map(part => part.getBoundingClientRect().width)")
    assert widths[1] / sum(widths) == pytest.approx(0.62, abs=0.01)
    page.locator(".fold summary").first.click()
    assert page.locator(".summary").first.locator("tbody th:visible").count() == 2


def test_the_page_opens_with_the_account_and_time_bars(view, save):
    page = view("report", save(hybrid()))
    widths = "all => all.map(each => each.clientWidth / each.parentElement.clientWidth)"
    account = page.locator(".account .bar span").evaluate_all(widths)
    assert account == pytest.approx([0.55, 0.1, 0.15, 0.2], abs=0.01)
    region, barrier, serial = page.locator("td.time div").evaluate_all(widths)
    assert (region / serial, barrier / serial) == pytest.approx((4, 2), rel=0.05)
    assert "Serialization\t76%" in page.inner_text(".account") and "is n/a" not in page.content()


def test_the_map_of_threads_on_cpus(view, save):
    page = view("report", save(on_cpus("0-1,4", "3", host="n7")))
    assert "Where threads may run on n7" in charts(page)
    rows = page.locator(".map path").evaluate_all("all => all.map(each => each.getAttribute('d'))")
    assert rows == ["M0 0.5H2M4 0.5H5", "M3 1.5H4"]


def test_outliers_among_many_ranks_are_drawn_and_named(view, save):
    times = {61: 3, 130: 2}
    ranks = (
        job(section("solve", [times.get(n, 1)]), rank=n, host=f"n{n // 4}") for n in range(200)
    )
    page = view("report", save("".join(ranks)))
    by_rank, by_host = page.locator("figcaption").all_inner_texts()[:2]
    assert "rank 61, 2.96 times" in by_rank and "above the median: rank 130." in by_rank
    assert "host n15" in by_host
    assert "M30.5 100v-100.0" in page.locator("svg path").first.get_attribute("d")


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


def test_many_sections_with_long_names(view, save):
    log = save(program())
    page = view("report", log)
    first, whole = (page.locator(".summary").nth(n).locator("tbody th") for n in range(2))
    assert (first.count(), whole.count()) == (5 + 2, 60 + 1)
    assert first.nth(1).inner_text() == PLANTED and PLANTED in page.inner_text(".card h3")
    assert str(IDS[PLANTED]) not in page.inner_text("main")
    assert view("diff", log, log).locator("details tbody tr").count() == 60


def test_the_balance_of_a_cut_off_log_is_doubted(view, save):
    whole = block(*(row({}, thread=n, seconds=t) for n, t in enumerate([1, 3, 8])))
    cut = "".join(whole.splitlines(keepends=True)[:-2])  # loses the slowest thread
    trusted, doubted = (view("report", save(log)).inner_text("figcaption") for log in (whole, cut))
    assert "thread 2, 2.00 times" in trusted and "Not to be trusted" not in trusted
    assert "thread 1, 1.50 times" in doubted and "Not to be trusted" in doubted
