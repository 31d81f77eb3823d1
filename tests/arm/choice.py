"""A pytest plugin for the Arm guest. It leaves out what cannot run there, or not in time."""

import os

# Each would have the emulated kernel verify the programs once more.
OWN_DAEMON = {"serve", "lone_job", "lone_tracer"}
# The guest has no compiler.
COMPILE = ("_c_api", "_cxx_", "_c_example", "_lifecycle_", "_goto_", "_already_set")
# The emulated CPU cannot wake 8,000 threads a second.
TOO_FAST = ("_at_the_stop_once",)
# ThreadSanitizer refuses the 47-bit addresses that go with these pages.
REFUSED = ("_thread_sanitizer_",) if os.sysconf("SC_PAGESIZE") == 16384 else ()
# Of any other file, only the tests that are made for each variant are run.
WHOLE = tuple(os.environ["DFTRACER_ARM_WHOLE"].split())


def is_chosen(item):
    return (
        (item.nodeid.startswith(WHOLE) or "each_tracer" in item.fixturenames)
        and not OWN_DAEMON & set(item.fixturenames)
        and not any(part in item.name for part in COMPILE + TOO_FAST + REFUSED)
    )


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)
