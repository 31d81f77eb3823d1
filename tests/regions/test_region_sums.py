"""--sum-regions: the sums hold what the whole regions would."""

import json
from collections import Counter

import pytest
from support.c_jobs import INCLUDE, SHARED, tool
from support.tracer import CTL, wait_until

SOURCE = r"""
#include <dftracer/dftracer.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REGION(name, cat, ...) do { \
        struct dftracer_region region; \
        struct DFTracerData *it = dftracer_begin(&region, name, cat); \
        __VA_ARGS__; \
        dftracer_end(it); \
    } while (0)

int main(int count, char **arguments)
{
    static char text[20000];

    if (strcmp(arguments[1], "tags") == 0)
        for (int i = 0; i < 10; i++)
            REGION("a \"b\"\n\xff", "c\\",
                   dftracer_set_string(it, "side\"", i % 2 ? "odd\t" : "even", MT_KEY),
                   dftracer_set_int(it, "level", 7, MT_KEY),
                   dftracer_set_int(it, "rows", i - 3, MT_VALUE),
                   dftracer_set_double(it, "loss", i / 4.0, MT_VALUE),
                   dftracer_set_string(it, "note", "text", MT_VALUE),
                   dftracer_set_int(it, "index", i, MT_IGNORE));
    if (strcmp(arguments[1], "awkward") == 0) {
        REGION("whole", "dftracer");
        REGION("whole", "app", dftracer_set_int(it, "dft_cnt", 5, MT_KEY));
        REGION("whole", "app", dftracer_set_int(it, "dur_max", 5, MT_KEY));
        REGION("whole", "app", dftracer_set_int(it, "dur", 5, MT_VALUE));
        REGION("whole", "app", dftracer_set_int(it, "n_sum", 5, MT_KEY),
               dftracer_set_int(it, "n", 5, MT_VALUE));
        REGION("whole", "app", dftracer_set_double(it, "n", NAN, MT_VALUE));
        REGION("whole", "app", dftracer_set_string(it, "n", memset(text, 1, 9000), MT_KEY));
        REGION("whole", "cut", dftracer_set_string(it, "n", memset(text, 1, 19999), MT_IGNORE));
        for (int i = 0; i < 3; i++) {
            REGION("huge", "app", dftracer_set_int(it, "n", LLONG_MAX, MT_VALUE));
            REGION("long", "app", text[4000] = 0, dftracer_set_int(it, text, 1, MT_VALUE));
        }
        REGION("whole", "open", exit(0));
    }
    if (strcmp(arguments[1], "steps") == 0)
        for (int i = 0; i < 6; i++)
            REGION("step", "train", dftracer_set_int(it, "step", i, MT_IGNORE),
                   dftracer_set_string(it, "phase", i ? "main" : "warm", MT_KEY);
                   REGION("op", "kernel"); usleep(i == 5 ? 250000 : 0));
    if (strcmp(arguments[1], "distinct") == 0)
        for (int i = 0; i < 30000; i++)
            REGION("each", "app", dftracer_set_int(it, "index", i % 15000, MT_KEY));
    if (strcmp(arguments[1], "log") == 0) {
        DFTRACER_C_INIT(arguments[2], NULL, NULL);
        REGION("early", "app");
        getchar();
        DFTRACER_C_FINI();
    }
    return 0;
}
"""
DAY = "--aggregate", "24h", "--sum-regions"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("sums") / "program"
    tool("gcc", INCLUDE, "-xc", "-", *SHARED, "-o", path, input=SOURCE)
    return path


def record(job, program, part, flags=DAY, complete=True, **options):
    run = CTL, "run", "-q", "-o", job.out / "t", *flags, "--", program, part
    job.errors = job.run(*run, env={**job.bare, "DFTRACER_DISABLE_IO": "1"}, **options).errors
    return job.trace(complete=complete)


def counts(lines):
    found = Counter()
    for line in lines:
        found[line["name"]] += line["args"]["dft_cnt"] if line["ph"] == "C" else 1
    return found


def test_keys_group_and_values_add_up(job, program):
    trace = record(job, program, "tags")
    assert trace.regions == []
    even, odd = trace.sums
    assert (even["name"], even["cat"], even["tid"]) == ('a "b"\n\ufffdff', "c\\", 0)
    for line in even, odd:
        least, most, total = (line["args"].pop(f"dur_{each}") for each in ("min", "max", "sum"))
        assert least <= most <= total
        del line["args"]["hhash"]
    common = {"level": 1, "tag_level": 7, "dft_cnt": 5}
    assert even["args"] == {
        **{**common, 'side"': "even", "rows_sum": 5, "rows_min": -3, "rows_max": 5},
        **{"loss_sum": 5.0, "loss_min": 0.0, "loss_max": 2.0},
    }
    assert odd["args"] == {
        **{**common, 'side"': "odd\t", "rows_sum": 10, "rows_min": -2, "rows_max": 6},
        **{"loss_sum": 6.25, "loss_min": 0.25, "loss_max": 2.25},
    }


def test_what_a_sum_cannot_stand_for_stays_whole(job, program):
    trace = record(
        job, program, "awkward", complete=False
    )  # its count has a region of cat dftracer
    assert counts(trace.regions + trace.notices)["whole"] == 9
    assert counts(trace.sums) == {"huge": 3, "long": 3}
    assert sum(line["args"].get("n_sum", 0) for line in trace.sums) == 3 * (2**63 - 1)


@pytest.mark.parametrize(
    ("flags", "settings", "complaints"),
    [
        (DAY[:2], {}, 0),
        ((), {"DFTRACER_ENABLE_AGGREGATION": "1"}, 0),
        (DAY[2:], {}, 1),
    ],
    ids=["aggregate", "DFTracer's", "alone"],
)
def test_regions_are_summed_only_when_asked(job, program, flags, settings, complaints):
    trace = record(job, program, "steps", flags, settings=settings, complaints=complaints)
    assert (counts(trace.regions), trace.sums) == ({"step": 6, "op": 6}, [])
    assert all("add --aggregate" in line for line in job.errors)


def test_slow_regions_stay_whole(job, program):
    trace = record(job, program, "steps", ("--min-duration", "250ms", "--sum-regions"))
    assert [event["args"]["step"] for event in trace.regions] == [5]
    assert counts(trace.sums) == {"step": 5, "op": 6}


@pytest.mark.parametrize(
    ("rules", "steps", "ops"),
    [
        ({"inclusion": ["cat == kernel"]}, [0, 1, 2, 3, 4, 5], 0),
        ({"inclusion": ["name == step AND dur < 250000"]}, [5], 6),
        ({"exclusion": ["tags.step < 2", "tags.step IN {4, x}"]}, [0, 1, 4], 0),
        ({"inclusion": ["tags.phase LIKE 'ma*'"]}, [0], 6),
    ],
    ids=["cat", "name and dur", "numeric tag", "text tag"],
)
def test_dftracers_rules(job, program, rules, steps, ops):
    (job.folder / "rules").write_text(json.dumps(rules))
    settings = {
        "DFTRACER_ENABLE_AGGREGATION": "1",
        "DFTRACER_AGGREGATION_TYPE": "SELECTIVE",
        "DFTRACER_AGGREGATION_FILE": job.folder / "rules",
        "DFTRACER_SUM_REGIONS": "1",
    }
    trace = record(job, program, "steps", (), settings=settings)
    assert [event["args"]["step"] for event in trace.named("step")] == steps
    assert len(trace.named("op")) == ops
    assert counts(trace.regions + trace.sums) == {"step": 6, "op": 6}


def test_more_keys_than_are_held_at_once(job, program):
    trace = record(job, program, "distinct")
    by_index = Counter()
    for line in trace.sums:
        by_index[line["args"]["index"]] += line["args"]["dft_cnt"]
    assert len(trace.sums) > 15000 and by_index == dict.fromkeys(range(15000), 2)


def test_a_log_of_the_programs_own_gets_its_sums_while_it_runs(job, program):
    log = job.folder / "own.pfw"
    flags = "-q", "-o", job.out / "t", "--aggregate", "10ms", "--sum-regions"
    process = job.start(CTL, "run", *flags, "--", program, "log", log, env=job.bare)
    wait_until(lambda: log.exists() and '"dft_cnt":1,' in log.read_text())
    assert process.finish() == []
