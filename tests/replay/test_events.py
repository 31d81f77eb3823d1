"""Each tape gives exactly the events of its workload, whoever else is recording it."""

import json
from collections import Counter

import pytest
from integration.test_sums import totals
from integration.test_syscalls import parse_expected, simplify

from .layout import check_layout
from .tapes import FIXTURES, FOLDER, ORIGIN, TALLY, TAPES, Tape, play

DATA = [f"data_dir={FOLDER}/data"]
SUMMED = ["interval_ns=1000000"]


@pytest.mark.parametrize("name", ["syscalls", "uring", "aio"])
def test_a_tape_gives_what_its_workload_printed(tmp_path, name):
    (trace,) = play(name, {0: DATA}, tmp_path / "out")[0]
    events = trace.events if name == "syscalls" else trace.file_events
    lines = (FIXTURES / f"{name}.expected").read_text().splitlines()

    assert [simplify(event, trace) for event in events] == [
        parse_expected(line, FOLDER) for line in lines
    ]
    assert trace.lost == 0


def test_regions_stdio_and_faults_come_in_order_among_the_calls(tmp_path):
    (trace,) = play("job", {0: DATA}, tmp_path / "out")[0]

    assert trace.story == [
        *("open samples", "open missing", *["write samples"] * 8, "fsync samples", "write_samples"),
        *(*["pread samples"] * 8, "mmap samples", "minor_fault", "read_samples"),
        *("open log.part", "fopen log.part", "fwrite log.part", "write log.part"),
        *("close log.part", "fclose log.part", "rename log.part", "epoch", "close samples"),
    ]
    (region,) = trace.named("write_samples")
    assert {"blocks": 8, "kind": "zeros"}.items() <= region["args"].items()
    assert trace.metadata()["model"] == "tiny"


def test_tallies_from_the_ring_and_the_table_add_up_to_the_calls(tmp_path):
    """Two threads made 700 rounds over three files."""
    assert Tape("sums").of(TALLY)
    traces = play("sums", {0: DATA + SUMMED}, tmp_path / "out")[0]
    calls, moved = totals(traces)
    paths = [f"{FOLDER}/data/{number}" for number in range(3)]
    each = {("open", None): 1, ("pwrite", None): 1400, ("stat", None): 1400, ("read", 9): 1400}

    assert {(key[0], key[1], key[-1]): count for key, count in calls.items() if key[0]} == {
        (path, *call): count for path in paths for call, count in each.items()
    }
    assert Counter(moved.values()) == {2 * 100 * sum(range(1, 8)): 3}
    assert traces[0].lost == 0


@pytest.mark.parametrize("name", TAPES)
def test_recordings_get_together_what_each_gets_alone(tmp_path, name):
    narrow = [f"data_dir={FOLDER}/data/{file}" for file in ("f", "a", "1", "log")]
    recordings = {
        0: DATA,
        1: narrow,
        2: ["all=1"],
        3: ["data_dir=/elsewhere"],
        4: [*DATA, "interval_ns=2000000", "min_duration_ns=3000"],
        5: SUMMED,
    }
    if "sums" in name:  # the kernel sums only what every recording would
        recordings = {place: settings + SUMMED for place, settings in recordings.items()}
        recordings[4] = [*DATA, "interval_ns=2000000"]
    together = play(name, recordings, tmp_path / "together")

    def texts(traces):
        return [trace.path.read_text().splitlines() for trace in traces]

    for place, settings in recordings.items():
        alone = play(name, {place: settings}, tmp_path / f"alone{place}")
        assert texts(together[place]) == texts(alone[place])
    assert len({str(texts(traces)) for traces in together.values()}) >= 4


@pytest.mark.parametrize("name", ["syscalls", "job"])
def test_calls_in_shorthand_say_what_their_events_would(tmp_path, name):
    """A recording that sums only floods needs every event, though no call is as short as this."""
    never_summed = [*DATA, *SUMMED, "min_duration_ns=1", "only_floods=1"]
    short, long = play(name, {0: DATA, 1: never_summed}, tmp_path / "out").values()

    def said(traces):
        return [[r for r in trace.records if r is not trace.start] for trace in traces]

    def files_last(traces):
        return [e for trace in traces for e in trace.events if list(e["args"])[-1] == "fhash"]

    assert said(short) == said(long)
    assert files_last(short) and not files_last(long)


def test_a_tape_of_another_layout_is_refused():
    recorded = {**json.loads(ORIGIN.read_text())["layout"], "call_record": "0"}

    with pytest.raises(ValueError, match="stale, since call_record changed.*make replay-fixtures"):
        check_layout(recorded)
