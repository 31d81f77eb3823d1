"""An owner whose memory is spent loses events, and the traces say how many."""

from collections import Counter

import pytest
from integration.test_sums import totals

from .tapes import FOLDER, TAPES, play

# From no room for a process to room for a few requests.
ALLOWANCES = range(0, 4001, 250)
# AIO that the kernel turned down, which a request that is given up has not yet learnt.
WITHDRAWN = {"aio": 3}


def calls(traces):
    """By file and name. The kernel's path is a true name too: data/s is a link to store."""
    counts = Counter()
    for (path, name, *_), count in totals(traces)[0].items():
        counts[f"{FOLDER}/data/s" if path == f"{FOLDER}/store" else path, name] += count
    return counts


def shortfalls(name, settings, folder):
    """For each allowance: the calls that are missing, those too many, and the count of lost."""
    recordings = {0: [*settings, "interval_ns=1000000"] if "sums" in name else settings}
    whole = calls(play(name, recordings, folder / "whole")[0])
    for allowance in ALLOWANCES:
        traces = play(name, recordings, folder / str(allowance), allowance)[0]
        lost = sum(trace.lost for trace in traces)
        assert lost or allowance
        yield allowance, whole - calls(traces), calls(traces) - whole, lost


@pytest.mark.parametrize("name", TAPES)
def test_every_event_is_rightly_named_or_counted_as_lost(tmp_path, name):
    for allowance, missing, extra, lost in shortfalls(name, ["all=1"], tmp_path):
        assert missing.total() <= lost, (allowance, missing)
        assert lost - missing.total() + extra.total() <= WITHDRAWN.get(name, 0), (allowance, extra)


@pytest.mark.parametrize("name", TAPES)
def test_no_event_of_a_data_dir_is_filtered_out_for_want_of_a_name(tmp_path, name):
    """Other files' events count as lost too, since nothing says where they were."""
    for allowance, missing, _, lost in shortfalls(name, [f"data_dir={FOLDER}/data"], tmp_path):
        assert missing.total() <= lost, (allowance, missing)
