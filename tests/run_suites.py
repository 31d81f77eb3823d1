"""Runs make's suites side by side, and prints each one's output when it ends.

usage: run_suites.py LANES SUITE...

The words of one argument are run in turn, for suites that build the same files.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

# A daemon answers every program in its network namespace, so the others have their own.
ON_THE_NETWORK = {"test-python", "test-vm", "test-packaging", "test-debian-13"}


def run(suites):
    start = time.monotonic()
    is_apart = not ON_THE_NETWORK.intersection(suites.split())
    done = subprocess.run(
        [os.environ.get("MAKE", "make"), "--no-print-directory", "-k", "-j1", *suites.split()],
        env={**os.environ, "DFTRACER_OWN_NETWORK": "1" if is_apart else ""},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    heading = f"== {suites} ({time.monotonic() - start:.0f} s)\n"
    return done.returncode, heading.encode() + done.stdout


with ThreadPoolExecutor(int(sys.argv[1])) as lanes:
    failed = False
    for finished in as_completed([lanes.submit(run, each) for each in sys.argv[2:] if each]):
        status, output = finished.result()
        failed |= status != 0
        sys.stdout.buffer.write(output)
        sys.stdout.flush()
sys.exit(failed)
