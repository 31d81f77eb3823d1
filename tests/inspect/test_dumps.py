"""The commands on a flight recorder's dumps."""

import fcntl
import json
import sys

from support.tracer import CTL, wait_until

FLAGS = ("-o", "out/t", "-d", "data")

WORKS_THEN_HANGS = """
import fcntl, os
for _ in range(1000):
    os.close(os.open("data/sample", os.O_CREAT))

def save():
    with open("data/lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)

save()
"""


def test_why_explains_the_dump_of_a_stall(tracer, cli):
    (tracer.folder / "job.py").write_text(WORKS_THEN_HANGS)
    options = ("--layers", "waits,stacks", "--keep-last", "1s", "--dump-on", "stall=1s")
    with (tracer.data / "lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        job = tracer.spawn(CTL, "run", "-q", *FLAGS, *options, "--", sys.executable, "-S", "job.py")

        def has_dumped_the_lock():
            found = json.loads(tracer.ctl("status", "--json").stdout)["recordings"]
            dumps = [d for r in found for d in r.get("flight_recorder", {}).get("dumps", [])]
            return any(dump["unfinished_events"] == 2 for dump in dumps)  # the call and its wait

        wait_until(has_dumped_the_lock)
    job.wait()
    answer = json.loads(cli("why", "--json", tracer.out).out)
    cause = answer["causes"][0]
    assert (answer["verdict"], cause["kind"], cause["file"]) == ("hung", "lock", held.name)
    assert any("made because the job has ended no file call" in note for note in answer["notes"])
    cli("validate", tracer.out)


def test_overlapping_dumps_count_nothing_twice(tracer, cli, summary):
    script = "while read go; do printf 12345 >>data/f; echo; done"
    job = tracer.spawn("sh", "-c", script)
    recording = tracer.start(job.pid, (*FLAGS, "--keep-last", "1h"))
    full = tracer.start(job.pid, ("-o", "full/t", "-d", "data"))
    for _ in range(3):
        print(file=job.stdin)
        job.stdout.readline()
        tracer.ctl("dump", recording)
    tracer.ctl("stop", recording)
    tracer.ctl("stop", full)

    def written(*arguments):
        query = "SELECT sum(size) AS bytes FROM events WHERE op = 'write'"
        result = cli("sql", "--json", "-q", query, *arguments)
        return json.loads(result.out)["bytes"], result.err

    total, warnings = written(tracer.out)
    assert total == 15 and "Warning: Left out dump 1" in warnings
    assert written("--dump", 2, tracer.out) == (10, "")
    assert "count twice" in written(tracer.out, tracer.folder / "full")[1]
    assert "no dump 4, only 1" in cli("why", "--dump", 4, tracer.out, status=1).err
    dumps = json.loads(cli("validate", "--json", tracer.out).out)["dumps"]
    assert [(dump["number"], dump["read"]) for dump in dumps] == [(3, True), (2, False), (1, False)]


def test_a_dump_that_memory_cut_short_says_so(tracer, cli):
    options = (*FLAGS, "--keep-last", "1h", "--keep-memory", "256K", "--dump-on", "end")
    tracer.run("dd", "if=/dev/zero", "of=data/f", "bs=1", "count=100000", flags=options)
    assert "Warning: Memory held only the last" in cli("summary", tracer.out).out
