import pytest
from browser import chromium, perfetto
from pfw import EPOCH, Process, digest, training_job
from selenium.webdriver.common.by import By

HOSTILE = "/data/</script><img src=x onerror=document.title='run'><b>&amp;"


@pytest.fixture(scope="module")
def driver():
    with chromium() as started:
        yield started


@pytest.fixture
def texts(driver):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return lambda selector: driver.execute_script(script, selector)


@pytest.fixture
def series(driver):
    script = "return document.getElementById(arguments[0]).data"
    return lambda chart: driver.execute_script(script, chart)


def test_the_report_draws_offline_and_names_stay_text(tmp_path, cli, driver, texts, series):
    training_job(tmp_path, slow_file=HOSTILE)
    markup = '<a href="#x">app</a>'
    other = Process(20, app=markup).io("write", "/out", 0, 100, ret=1 << 20)
    other.add(HOSTILE, "app", 0, 200).end(lost=3).save(tmp_path)
    cli("report", tmp_path, "-o", tmp_path / "report.html")
    driver.get((tmp_path / "report.html").as_uri())
    assert driver.get_log("browser") == []
    assert driver.execute_script("return performance.getEntriesByType('resource')") == []
    assert driver.title.startswith("Report")
    assert texts("body img, td *, #heat-map .ytick a") == []
    assert "3 events were lost" in texts(".warning")[0]
    assert "loader cannot keep up" in texts(".finding h3")[0]
    assert texts("td").count(HOSTILE) == 2
    assert f"app/{HOSTILE}" in texts("td")
    assert f"{markup} node1:20" in texts("#heat-map .ytick")
    for drawn in ("#bandwidth .js-line", "#heat-map image", "#sizes .point", "#latency .point"):
        assert texts(drawn), drawn
    assert len(texts("#steps .point")) == 4 * 10

    read, written = series("bandwidth")
    seconds_a_bin = read["x"][1] - read["x"][0]
    assert sum(read["y"]) * seconds_a_bin == pytest.approx(12)
    assert sum(written["y"]) * seconds_a_bin == pytest.approx(1)
    assert series("steps")[0]["y"][5] == 50
    assert [sum(bars["y"]) for bars in series("latency")] == [12, 1]


def saving_job(folder, waits):
    """Imports for 8 s. Then 40 steps compute for 30 ms, and every tenth writes for 200 ms."""
    job, now = Process(app="train.py").add("execve", "POSIX", 0, 1, ret=0), 8_000_000
    hostile = HOSTILE.replace(";", "")

    def stack(*frames):
        text = ";".join(["<module> (/job/train.py:9)", *frames])
        job.note("SH", text, digest(text))
        return {"stack_hash": digest(text)} if waits else {}

    importing = stack(
        "_find_and_load (<frozen importlib._bootstrap>:1)", "<module> (/job/big.py:1)"
    )
    stepping = stack("step (/job/train.py:3)")
    saving = stack(f"keep ({hostile}.py:5)", "save (/site-packages/torch/serialization.py:7)")
    for step in range(40):
        saved = 200_000 * (step % 10 == 9)
        job.add("fetch.iter", "dataloader", now, 10, count=step)
        job.add("fetch.block", "dataloader", now + 10, 29_990 + saved, count=step)
        job.add("forward", "compute", now + 10, 29_990)
        if waits:
            job.add("sample", "SAMPLE", now + 15_000, 0, weight_ns=30_000_000, **stepping)
        if saved:
            job.io("write", HOSTILE, now + 30_000, saved, ret=1 << 28, **saving)
        now += 30_000 + saved
    if waits:
        for time in range(0, 8_000_000, 20_000):
            job.add("sample", "SAMPLE", time, 0, weight_ns=20_000_000, **importing)
        times = {"interval_ns": now * 1000, "running_ns": now * 1000, "hhash": digest(job.host)}
        line = {"name": "thread", "cat": "WAIT", "pid": 10, "tid": 10, "ph": "C", "ts": EPOCH}
        job.records.append({**line, "args": times})
    job.add("exit", "POSIX", now, 0, status=0).save(folder)
    return hostile


def test_the_report_opens_with_the_verdict_the_path_and_a_flame_graph(
    tmp_path, cli, driver, texts, series
):
    hostile = saving_job(tmp_path, waits=True)
    cli("report", tmp_path, "-o", tmp_path / "report.html")
    driver.get((tmp_path / "report.html").as_uri())
    assert driver.get_log("browser") == []
    assert texts("h1")[0].startswith("Slow: 40%") and texts(".cause > b") == ["40%"]
    assert HOSTILE in texts(".cause")[0] and texts("body img, #flame div *") == []

    def shown(chart):
        script = "return document.getElementById(arguments[0]).layout.xaxis.range"
        return driver.execute_script(script, chart)

    assert shown("path") == shown("bandwidth") == pytest.approx([8, 10], abs=0.01)
    driver.find_element(By.XPATH, "//button[.='Whole run']").click()
    assert shown("path") == shown("heat-map") == pytest.approx([0, 10])
    seconds = {
        bars["name"]: sum(y * width for y, width in zip(bars["y"], bars["width"])) / 100
        for bars in series("path")
    }
    assert seconds == pytest.approx({"own work": 1.2, "imports": 8, "checkpoint": 0.8}, abs=0.03)
    (saves,) = (bars["y"] for bars in series("steps") if bars["name"] == "checkpoint")
    assert saves[9::10] == pytest.approx([200] * 4, abs=1)

    graph = driver.find_element(By.ID, "flame")

    def box(name):
        return graph.find_elements(By.TAG_NAME, "div")[texts("#flame div").index(name)]

    assert not any("big.py" in name for name in texts("#flame div"))
    assert box("step (train.py:3)").size["width"] / graph.size["width"] == pytest.approx(
        0.6, abs=0.02
    )
    own = f"keep ({hostile.rpartition('/')[2]}.py:5)"
    assert own in texts("#flame .own")
    box(own).click()
    assert box(own).size["width"] == graph.size["width"]
    assert "step (train.py:3)" not in texts("#flame div")


def test_without_waits_a_step_shows_its_own_file_calls(tmp_path, cli, driver, texts, series):
    saving_job(tmp_path, waits=False)
    cli("report", tmp_path, "-o", tmp_path / "report.html")
    driver.get((tmp_path / "report.html").as_uri())
    parts = {bars["name"]: bars["y"] for bars in series("steps")}
    assert parts["file calls"][9::10] == [200] * 4 and "other" not in parts
    assert texts("#flame") == [] and any("no waits" in note for note in texts(".note"))


def test_a_trace_too_large_for_a_verdict_has_its_charts(tmp_path, cli, driver, texts, monkeypatch):
    monkeypatch.setattr("dftracer_inspect.verdict.MOST_EVENTS", 10)
    training_job(tmp_path)
    cli("report", tmp_path, "-o", tmp_path / "report.html")
    driver.get((tmp_path / "report.html").as_uri())
    assert driver.get_log("browser") == []
    assert texts("h1")[0].startswith("No verdict") and texts("#path") == []
    assert texts("#steps .point")


@pytest.mark.soak
def test_perfetto_loads_every_event(tmp_path, cli, driver):
    training_job(tmp_path, slow_file=HOSTILE)
    awkward = Process(10, host="node2").add("region", "app", 0, 100)
    awkward.io("read", "/rounded", 90, 11).add("crossing", "app", 50, 500)
    awkward.io("pread", "/a", 600, 100, via="io_uring").io("pread", "/b", 650, 100, via="io_uring")
    awkward.add("lost", "dftracer", 700, 0, count=2).save(tmp_path)
    cli("timeline", tmp_path, "-o", tmp_path / "timeline.json")

    with perfetto(driver, tmp_path / "timeline.json") as query:
        assert query("SELECT name FROM stats WHERE value > 0 AND severity != 'info'") == []
        assert query("SELECT count(*) FROM slice WHERE dur >= 0") == [[72 + 6]]
        assert query("SELECT name FROM process WHERE pid > 0 ORDER BY name") == [
            ["app node2:10"],
            *([f"train.py node1:{pid}"] for pid in (10, 11, 12)),
        ]
        slowest = """SELECT extract_arg(arg_set_id, 'args.file'), dur FROM slice
            WHERE name = 'read' ORDER BY dur DESC LIMIT 1"""
        assert query(slowest) == [[HOSTILE, 51_950_000]]
