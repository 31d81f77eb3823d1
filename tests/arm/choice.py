"""A pytest plugin for the Arm guest. It leaves out what cannot run there, or not in time."""

# Each would have the emulated kernel verify the programs once more.
OWN_DAEMON = {"serve", "lone_job", "lone_tracer"}
# The guest has no compiler.
COMPILE = (
    "_c_api",
    "_cxx_",
    "_c_example",
    "_lifecycle_",
    "_goto_",
    "_already_set",
    "_region_sums.py",
)


def pytest_collection_modifyitems(config, items):
    left_out = [
        item
        for item in items
        if OWN_DAEMON & set(item.fixturenames) or any(part in item.nodeid for part in COMPILE)
    ]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
