"""The jobs whose cause stands out under any load. `make soak-planted` has the rest."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cases import BY_NAME
from scores import Score, goals, lost_share, score
from support.tracer import ROOT


@pytest.mark.parametrize(
    ("name", "mode"), [("flock", "attach"), ("dead-mapping", "run"), ("full-shm", "attach")]
)
def test_the_planted_cause_is_found(tmp_path, name, mode):
    command = [sys.executable, Path(__file__).with_name("recording.py"), name, mode, tmp_path]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT / "tests")}, check=True)
    found = score(BY_NAME[name], mode, tmp_path)
    assert (found.found, found.verdict) == (found.case.kind, "hung")


def test_laps_count_as_far_as_they_were_recorded(tmp_path):
    (tmp_path / "laps").write_text("12 12 0\n12 14 1\n14 18 4\n")
    (tmp_path / "traces").mkdir()

    def share(name, mode, since, until):
        ends = [{"cat": "dftracer", "ph": "X", "ts": time * 10**6} for time in (since, until)]
        lines = "\n".join(json.dumps(end, separators=(",", ":")) for end in ends)
        (tmp_path / "traces/t.pfw.gz").write_bytes(gzip.compress(lines.encode()))
        return lost_share(BY_NAME[name], mode, tmp_path)

    assert share("storage", "attach", 13, 15) == 1.5 / 2
    assert share("storage", "run", 10, 20) == 5 / 6
    assert share("scan", "run", 10, 20) == 5 / 10
    assert share("flock", "run", 10, 20) == 7 / 8


def test_each_goal_can_be_missed():
    right = Score(BY_NAME["storage"], "run", 0.6, "slow", "read", 0.65, 1)
    far = Score(BY_NAME["storage"], "run", 0.6, "slow", "read", 0.45, 1)
    wrong = Score(BY_NAME["storage"], "run", 0.6, "slow", "lock", 0.6, 1)
    spared = Score(BY_NAME["cached"], "run", 0, "healthy", None, 0, 1)
    blamed = Score(BY_NAME["cached"], "run", 0, "healthy", "read", 0.06, 1)

    def met(*scores):
        return [is_met for _, is_met in goals([*[right] * 9, *scores])]

    assert met(wrong, spared) == [True, True, True]
    assert met(wrong, wrong, spared) == [False, False, True]
    assert met(far, far, spared) == [True, False, True]
    assert met(spared, blamed) == [True, True, False]
