"""The README and the tutorials show what their commands really give."""

import re

import pytest
from support.tracer import ROOT
from support.traces import bytes_by_file, load_traces

from . import pages, reader

PAGES = {"demo": pages.README, **pages.TUTORIALS}
SOURCES = {path.name: path for path in pages.EXAMPLES.rglob("*") if path.suffix in (".py", ".c")}
SHORT_STEPS = 2
MIB = 1 << 20


@pytest.mark.parametrize("name", PAGES)
def test_a_page_quotes_the_line_that_its_answer_blames(name):
    blocks = pages.blocks(PAGES[name])
    answer = next(block.text for block in blocks if block.language == "text")
    verdict, _, code = pages.form(answer)
    file, line = re.fullmatch(r"\w+ \((.+):(\d+)\)", code).groups()
    source = SOURCES[file].read_text()
    (quoted,) = (block.text for block in blocks if block.language in ("python", "c"))
    assert verdict == "Slow"
    assert quoted in source
    assert source.splitlines()[int(line) - 1] in quoted.splitlines()


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", pages.README.read_text()))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}


def follow_briefly(name, example, tracer):
    """With so few steps the verdicts mean nothing, but the traces are exact."""
    path = reader.make_source_folder(tracer.folder) / example
    path.write_text(re.sub(r"(STEPS =?) ?\d+", rf"\1 {SHORT_STEPS}", path.read_text(), count=1))
    _, folder = reader.follow(PAGES[name], tracer.folder, tracer.folder)
    assert "<html" in (folder / "before.html").read_text()
    return folder, load_traces(folder / "before"), load_traces(folder / "after")


@pytest.mark.soak
def test_the_training_tutorials_commands_run_and_its_fix_reads_less(lone_tracer):
    folder, *runs = follow_briefly("training", "training/train.py", lone_tracer)
    shards = [str(path) for path in folder.glob("data/shard-*.npy")]
    before, after = (sum(bytes_by_file(run, "read")[shard] for shard in shards) for run in runs)
    images = SHORT_STEPS * 64
    assert before // images // MIB == 24
    assert 0 < after < images * MIB


def count_writes(traces, path):
    lines = (line for trace in traces for line in trace.events + trace.sums)
    wanted = ("POSIX", "pwrite", str(path))
    return sum(
        line["args"].get("dft_cnt", 1)
        for line in lines
        if (line["cat"], line["name"], line.get("path")) == wanted
    )


def test_the_mpi_tutorials_commands_run_and_its_fix_gathers_the_writes(lone_tracer):
    folder, before, after = follow_briefly("mpi", "ripples.c", lone_tracer)
    for traces in (before, after):
        assert len([trace for trace in traces if trace.app == "ripples"]) == 2
    assert count_writes(before, folder / "ripples.h5") >= SHORT_STEPS * 2 * 160 * 160
    assert 0 < count_writes(after, folder / "ripples.h5") < 100


@pytest.mark.soak
@pytest.mark.parametrize("name", PAGES)
def test_a_page_shows_what_comes_out_on_an_idle_machine(name, lone_tracer):
    source = lone_tracer.folder
    reader.make_source_folder(source)
    if name == "demo":
        answers = reader.run_demo(source, source)
    else:
        answers, _ = reader.follow(PAGES[name], source, source)
    for shown, output in answers:
        assert pages.form(output) == pages.form(shown.text) != [], output
