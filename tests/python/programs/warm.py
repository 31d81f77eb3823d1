"""Imports PyTorch once, and runs each program that it is sent in a forked child."""

import gc
import json
import os
import runpy
import sys
import traceback

import torch._dynamo  # noqa: F401


def run(folder, environment, arguments):
    os.chdir(folder)
    os.environ.update(environment)
    for descriptor, name in enumerate(["stdout", "stderr"], 1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.argv = arguments
    try:
        runpy.run_path(arguments[0], run_name="__main__")
        return 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()


gc.freeze()
print("ready", flush=True)
for line in sys.stdin:
    if not os.fork():
        os._exit(run(*json.loads(line)))
    print(os.wait()[1], flush=True)
