"""The marks with which the daemon says that a trace is not the whole truth."""

import json

from pfw import Process


def test_left_out_processes_are_a_problem_and_are_not_added_up(tmp_path, cli):
    for pid, left_out in ((1, {}), (2, {"left_out_processes": 3}), (3, {"left_out_processes": 11})):
        process = Process(pid).io("read", "/data/a", 0, 1, ret=1)
        process.add("end", "dftracer", 1, 0, num_events=1, **left_out).save(tmp_path)
    found = json.loads(cli("validate", "--json", tmp_path, status=1).out)
    (problem,) = found["problems"]
    assert "left out 11 processes, at a limit" in problem
    assert found["left_out_processes"] == 11
    assert problem in cli("summary", tmp_path).out
    assert problem in cli("sql", "SELECT 1", tmp_path).err
    cli("validate", tmp_path / "trace-node1-1.pfw.gz")


def test_events_that_may_lie_outside_the_data_dirs_count_with_a_note(tmp_path, summary, cli):
    process = Process().io("read", "/data/a", 0, 1, ret=1)
    process.io("read", "/real/b", 2, 1, ret=10, filter_uncertain=1)
    process.io("close", "/real/b", 4, 1, filter_uncertain=1)
    process.add("load", "app", 0, 9, filter_uncertain=1).save(tmp_path)
    found = summary(tmp_path)
    (note,) = found["notes"]
    assert "2 events that may lie outside the data dirs" in note
    assert (found["bytes_read"], found["io_calls"], found["problems"]) == (11, 3, [])
    assert note in cli("sql", "SELECT 1", tmp_path).err


def test_a_call_that_seccomp_refused_is_a_failed_call(tmp_path, summary, sql):
    def figures(folder, **mark):
        folder.mkdir()
        process = Process().io("pwrite", "/data/a", 0, 1, ret=7, count=7, offset=0)
        for ts, name in enumerate(("pwrite", "pread", "open", "mmap"), 1):
            process.io(name, "/data/a", ts, 1, ret=-1, errno=38, count=512, offset=0, **mark)
        return summary(process.save(folder))

    found = figures(tmp_path / "refused", refused=1)
    assert found == figures(tmp_path / "failed")
    assert (found["io_calls"], found["bytes_read"], found["bytes_written"]) == (5, 0, 7)
    assert found["notes"] == []
    query = "SELECT count(*), sum(size) FROM events WHERE ret < 0 AND (args ->> 'refused') = '1'"
    assert sql(query, tmp_path / "refused") == [(4, 0)]
