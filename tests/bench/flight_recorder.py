"""The flight recorder's cost and memory, beside those of a full trace."""

import json
import shutil
import sys
import time
from functools import partial

from contenders import LOOP, open_arena, require, service_cpu_ns
from measure import goal, interleave, ratios, spread
from support.holdings import memory
from support.tracer import BUILD, Service, Tracer
from waits import BOTH, TRAINING, one_round

FLAGS = ("-o", "out/t", "-d", "data")
KEEP = ("--keep-last", "1h", "--keep-memory", "256M")
TRIGGERS = ("--dump-on", "slow=1m,stall=1m,silence=1m,signal,time-limit")
CONFIG = "ring_size: 256M\nshards: 1"
EVENTS = 2_000_000


def recorded(tracer, flags):
    """A shell that runs each line that it is given."""
    shell = tracer.spawn("sh")
    return shell, tracer.start(shell.pid, (*FLAGS, *flags))


def read_in(shell, tracer, events):
    print(f"{LOOP} pread data/big {events}", file=shell.stdin)
    shell.stdout.readline()
    (recording,) = json.loads(tracer.ctl("status", "--json").stdout)["recordings"]
    require(recording["events"], events, "dftracerd")
    return recording


def end(tracer, shell, recording):
    tracer.ctl("stop", recording)
    shell.communicate()
    shutil.rmtree(tracer.out)


def cost(tracer, service):
    dumps = []

    def once(flags):
        shell, recording = recorded(tracer, flags)
        before = service_cpu_ns(service)
        held = read_in(shell, tracer, EVENTS).get("flight_recorder")
        cpu_ns = service_cpu_ns(service) - before
        if held:
            start = time.monotonic_ns()
            tracer.ctl("dump", recording)
            dumps.append((held["held_bytes"] / EVENTS, (time.monotonic_ns() - start) / EVENTS))
        end(tracer, shell, recording)
        return cpu_ns / EVENTS

    runs = interleave({"full": partial(once, ()), "kept": partial(once, (*KEEP, *TRIGGERS))}, 7)
    sizes, times = map(spread, zip(*dumps))
    print(f"a held read takes {sizes:.1f} bytes, and {times:.0f} ns to dump")
    kept = ratios(runs["kept"], runs["full"])
    goal("the daemon's time for an event under --keep-last, of a full trace's", 1.1, kept)


def growth(tracer, service):
    shell, recording = recorded(tracer, ("--keep-last", "1h"))
    before = memory(service)
    while not read_in(shell, tracer, EVENTS)["flight_recorder"]["short_of_memory"]:
        pass
    read_in(shell, tracer, EVENTS)
    grown = spread([(memory(service) - before) / (64 << 20)])
    goal("the daemon's growth when a flight recorder is full, of --keep-memory", 1.25, grown)
    end(tracer, shell, recording)


def idle(tracer, service, seconds=5):
    for name, flags in (("a full trace", ()), ("--keep-last with triggers", (*KEEP, *TRIGGERS))):
        shell, recording = recorded(tracer, flags)
        before = service_cpu_ns(service)
        time.sleep(seconds)
        share = (service_cpu_ns(service) - before) / seconds / 1e9
        print(f"for an idle job, {name} takes {share:.2%} of a core")
        end(tracer, shell, recording)


def training(tracer, service, seconds=10):
    env = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(BUILD / "python/site")}
    job = tracer.spawn(sys.executable, "-c", TRAINING, env=env)
    one_round(job)
    recording = tracer.start(job.pid, (*FLAGS, *KEEP, *TRIGGERS, *BOTH))
    start, before = time.monotonic(), service_cpu_ns(service)
    while (elapsed := time.monotonic() - start) < seconds:
        one_round(job)
    share = (service_cpu_ns(service) - before) / elapsed / 1e9
    (status,) = json.loads(tracer.ctl("status", "--json").stdout)["recordings"]
    megabytes = status["flight_recorder"]["held_bytes"] / elapsed * 60 / 1e6
    print(f"PyTorch with waits and stacks: {megabytes:.1f} MB a minute, and {share:.1%} of a core")
    end(tracer, job, recording)


def run(*parts):
    with open_arena() as arena:
        for part in parts:
            with Service(config=CONFIG) as own, Tracer(arena.tracer.folder, own.socket) as client:
                part(client, own)


if __name__ == "__main__":
    run(growth, cost, idle, training)
