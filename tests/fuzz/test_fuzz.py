import os
import re
import subprocess

import pytest
from support.tracer import BUILD

from . import seeds

# The requests name pids and sockets: none but the fuzzer's own are within its reach.
ALONE = ["unshare", "--pid", "--net", "--mount-proc", "--fork", "--kill-child"]
REACHED = {
    "protocol": "handle_start handle_stop choose_from_yaml locate_data_dir",
    "python": "python_read_thread python_read_snapshot codes_learn_record codes_learn python_line "
    "python_fits python_apply_debug_offsets",
    "records": "read_transfer read_call read_file read_identity read_gap read_region read_fault "
    "read_page_in read_stdio_call read_submission read_completion tallies_read tallies_harvest "
    "announce_opened_path announce_folder stdio_note_failed_open write_by_path member_identify "
    "member_finalize read_parked give_up encode_event encode_notice sums_add region_sums_add",
    "ring": "take_record leave_chunk note_fault take_loss gives_up_on_record copy_slot",
    "stacks": "rules_step combine lines_at note_call_site symbols_find past_brackets from_fortran",
}


@pytest.mark.timeout(0 if "FUZZ_RUNS" in os.environ else 180)
@pytest.mark.parametrize(
    ("target", "runs"),
    [("protocol", 20000), ("python", 20000), ("records", 5000), ("ring", 3000), ("stacks", 3000)],
)
def test_fuzzing_finds_no_fault(tmp_path, target, runs):
    for index, seed in enumerate(getattr(seeds, target)()):
        (tmp_path / str(index)).write_bytes(seed)
    program = BUILD / "tests" / "fuzz" / target
    flags = ["-seed=1", f"-runs={os.environ.get('FUZZ_RUNS', runs)}", "-max_len=32768"]
    flags += ["-timeout=20", "-print_coverage=1", f"-artifact_prefix={program}-"]
    result = subprocess.run(
        [*ALONE, program, *flags, "."],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, re.sub(r"(?m)^ *(UN)?COVERED.*\n", "", result.stderr)[-6000:]
    covered = re.findall(r"(?m)^COVERED_FUNC: hits: \d+ edges: \S+ (\w+)", result.stderr)
    assert set(REACHED[target].split()) <= set(covered)
