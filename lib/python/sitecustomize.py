"""`dftracer-ctl run` puts this first on PYTHONPATH, so every release of Python has to parse it."""

import os
import sys

archive = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != archive]

# The .pth file of an installed dftracer-ebpf has done this already, which does no harm.
if sys.hexversion >= 0x03090000 and os.environ.get("DFTRACER_RUN") == "1":
    sys.path.append(archive)
    try:
        import dftracer_hooks

        dftracer_hooks.watch_markers()
    except Exception as error:
        if sys.stderr:
            sys.stderr.write("dftracer: markers are not recorded: " + repr(error) + "\n")
    finally:
        sys.path.remove(archive)

# Python runs only the first sitecustomize, so the program's own is ours to run.
ourselves = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # noqa: F401
except ImportError as error:
    if not str(error).rstrip("'").endswith("sitecustomize"):
        raise
finally:
    sys.modules.setdefault("sitecustomize", ourselves)
