"""Records that one shard reads before another has announced their file. See family.c."""

import pytest

from .tapes import FOLDER, MS, RECORD, RECORD_FILE, Replay, Tape

DATA = [f"data_dir={FOLDER}/data"]
PAST_PATIENCE_NS = 600 * MS
ALL_WRITES = [("heir" if i % 2 == 0 else "ab"[i // 2 % 2], i) for i in range(20)]
OWN_WRITES = ALL_WRITES[::2]


def writes(trace):
    return [(e["path"].rpartition("/")[2], e["args"]["offset"]) for e in trace.named("pwrite")]


def without_names(tape, process):
    return [record for record in tape.of(RECORD, process) if record.detail != RECORD_FILE]


@pytest.fixture
def replay():
    """In two recordings, on two shards."""
    return Replay(Tape("family"), {0: DATA, 5: ["all=1"]}, shards=2)


def test_parked_records_keep_their_order_and_hold_up_nobody_else(replay, tmp_path):
    parent, heir, _, bystander = replay.tape.processes
    replay.live(parent, shard=1)
    replay.live(heir)
    replay.live(bystander)
    early, still_early = replay.turn(0), replay.turn(0)
    replay.turn(1)
    late = replay.turn(0)
    traces = replay.run(tmp_path / "out")

    for turn in (early, still_early):
        assert replay.states[turn]["unread"] == 0
        assert replay.states[turn]["unfinished"] == [parent, heir]
        assert replay.states[turn]["reached_ns"] == replay.tape.start_ns
    assert replay.states[late]["reached_ns"] == replay.now_ns
    for _, of_heir, of_bystander in traces.values():
        assert writes(of_heir) == ALL_WRITES
        assert writes(of_bystander) == [("bystander", i) for i in range(20)]
        assert of_heir.lost == of_bystander.lost == 0


def test_parking_changes_nothing_in_the_traces(tmp_path):
    def texts(order):
        replay = Replay(Tape("family"), {0: DATA}, shards=2)
        for process in replay.tape.processes:
            replay.live(process, shard=process == replay.tape.processes[0])
        for shard in order:
            replay.turn(shard)
        return [trace.path.read_text() for trace in replay.run(tmp_path / str(order))[0]]

    assert texts((0, 1, 0)) == texts((1, 0))


def test_they_are_lost_once_the_other_shard_has_passed_them(replay, tmp_path):
    parent, heir, *_ = replay.tape.processes
    replay.begin(parent, shard=1)
    replay.submit(without_names(replay.tape, parent))
    replay.end(parent)
    replay.live(heir)
    for shard in (0, 1, 0, 1):
        replay.turn(shard)
    replay.wait(PAST_PATIENCE_NS)
    replay.turn(0)
    replay.turn(1)

    for _, of_heir in replay.run(tmp_path / "out").values():
        assert (writes(of_heir), of_heir.lost) == (OWN_WRITES, 10)


def test_they_are_lost_at_once_if_the_other_shard_has_nothing_left(replay, tmp_path):
    heir = replay.tape.processes[1]
    replay.live(heir)
    parked = replay.turn(0)
    replay.turn(1)
    replay.turn(0)

    for (trace,) in replay.run(tmp_path / "out").values():
        assert (writes(trace), trace.lost) == (OWN_WRITES, 10)
    assert replay.states[parked]["unfinished"] == [heir]


def test_they_are_lost_if_the_other_shard_never_moves(replay, tmp_path):
    heir = replay.tape.processes[1]
    replay.live(heir)
    parked = replay.turn(0)
    replay.wait(PAST_PATIENCE_NS)
    replay.turn(0)
    replay.turn(0)

    for (trace,) in replay.run(tmp_path / "out").values():
        assert (writes(trace), trace.lost) == (OWN_WRITES, 10)
    assert replay.states[parked]["unfinished"] == [heir]


@pytest.mark.parametrize("name", ["family", "family-sums"])
def test_two_shards_that_wait_for_each_other_both_give_up(tmp_path, name):
    replay = Replay(Tape(name), {0: [*DATA, "interval_ns=1000000000"]}, shards=2)
    for shard, heir in enumerate(replay.tape.processes[1:3]):
        replay.live(heir, shard)
    for _ in range(10):
        replay.turn(0)
        replay.turn(1)
        replay.wait(PAST_PATIENCE_NS)
    traces = replay.run(tmp_path / "out")[0]

    for trace in traces:
        written = sum(line["args"]["dft_cnt"] for line in trace.sums if line["name"] == "pwrite")
        assert (written, trace.lost) == (10, 10)
    assert len(traces) == 2


def test_parked_records_are_charged_to_the_owner_and_stay_within_the_allowance(tmp_path):
    def run(allowance):
        replay = Replay(Tape("family"), {0: DATA}, shards=2)
        heir = replay.tape.processes[1]
        records = replay.tape.of(RECORD, heir)
        replay.allow(allowance)
        replay.begin(heir)
        for record in records:
            replay.submit([record])
            replay.turn(0)
        replay.end(heir)
        replay.turn(1)
        replay.turn(0)
        (trace,) = replay.run(tmp_path / str(allowance))[0]
        assert (writes(trace), trace.lost) == (OWN_WRITES, 10)
        return [state["memory"] for state in replay.states[: len(records)]]

    unbounded = run(1 << 30)
    allowance, one_record = unbounded[-10], unbounded[-1] - unbounded[-2]
    assert one_record > 0
    assert max(run(allowance)) <= allowance + one_record < unbounded[-1]
