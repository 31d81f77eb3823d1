"""The tracer's own tests, run inside an aarch64 guest on each of Debian's arm64 kernels."""

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from arm_guest import ARM, ArmGuest
from support.tracer import ROOT, VARIANTS

# The page size of each, the variant that it is made to use, and the tests that it runs whole.
KERNELS = {
    "6.12": (4096, "modern", "arm integration waits stacks cpython regions/test_loading"),
    "6.12-16k": (16384, "portable", "arm stacks/test_frames regions"),
    "6.1": (4096, "portable", "arm regions/test_loading"),
}
CHOSEN = os.environ.get("DFTRACER_ARM_KERNELS", " ".join(KERNELS)).split()

# The regions come last, since they keep a network namespace to the end.
PARTS = {
    "arm": r"arm/in_guest",
    "syscalls": r"integration/test_(syscalls|async|interruptions|mapped)",
    "waits": r"waits/test_\w+",
    "stacks": r"stacks/test_\w+",
    "python": r"cpython/test_\w+",
    "regions": r"regions/test_(api|loading|modes|repeats|ring|sandbox|stdio|unfinished)",
}


def files_of(part):
    paths = (path.relative_to(ROOT / "tests") for path in ROOT.glob("tests/*/*.py"))
    return sorted(
        f"tests/{path}" for path in paths if re.fullmatch(rf"{PARTS[part]}\.py", str(path))
    )


def run_tests(kernel):
    """Returns pytest's report, which the guest's console.log shows as it grows."""
    page_size, variant, whole = KERNELS[kernel]
    files = " ".join(file for part in PARTS for file in files_of(part))
    others = " or ".join(set(VARIANTS) - {variant})
    with contextlib.closing(ArmGuest(kernel)) as guest:
        guest.install()
        assert guest.output("uname -r").startswith(kernel.removesuffix("-16k") + ".")
        assert guest.output("getconf PAGESIZE") == str(page_size)
        script = f"""
            cd {ROOT}
            export DFTRACER_BUILD={ARM / "build"} DFTRACER_BPF_VARIANT={variant}
            export DFTRACER_ARM_WHOLE='{whole}' PYTHONPATH=tests
            python3 -m pytest -p arm.choice -vv --tb=short -m 'not soak' -k 'not ({others})' \\
                {files} 2>&1 | tee /dev/console
        """
        return guest.call(script, status=None)


@pytest.fixture(scope="module")
def reports():
    with ThreadPoolExecutor(len(CHOSEN)) as pool:
        yield {kernel: pool.submit(run_tests, kernel) for kernel in CHOSEN}


@pytest.mark.parametrize("kernel", CHOSEN)
def test_the_suites_pass(reports, kernel):
    report = reports[kernel].result()
    passed = re.findall(r"^(\S+?)::.* PASSED", report.stdout, re.MULTILINE)
    counts = {part: sum(file in files_of(part) for file in passed) for part in PARTS}
    print(kernel, KERNELS[kernel][1], counts)
    assert report.status == 0, re.sub(r".* PASSED .*\n", "", report.stdout)
    assert all(counts.values())
