"""A hook that cannot do its work says so once, and the job computes what it would without us."""

import shutil
import zipfile

import pytest
from support.python_jobs import PROGRAMS, TORCH
from support.tracer import BUILD

HOOKED = PROGRAMS / "hooked.py"
supported = pytest.mark.skipif(TORCH < (2, 6), reason="every hook is off on this PyTorch")
OUTPUT = {
    "markers": "tensor([3])\n" * 2 + "refused\n",
    "profiler": "True\n" * 2,
    "graphs": "(tensor([0.0000, 1.3818, 0.0770]),)\n" * 4,
}


def our_lines(job):
    return [line for line in job.stderr.splitlines() if line.startswith("dftracer")]


@pytest.mark.parametrize("environment", ["installed", "without_package"])
def test_an_old_pytorch_turns_every_hook_off_with_one_line(new_job, request, environment):
    """`make soak` has a real one. A newer release stands in for it by changing its version."""
    job = new_job(request.getfixturevalue(environment))
    script = job.script(f"""
        import runpy, sys
        class Older:
            def find_spec(name, path, target):
                torch = sys.modules.get("torch")
                if {TORCH >= (2, 6)} and torch and "__version__" in vars(torch):
                    torch.__version__ = type(torch.__version__)("2.5.1")
        sys.meta_path.insert(0, Older)
        runpy.run_path("{HOOKED}")
    """)
    parts = list(OUTPUT) if environment == "installed" else ["markers"]
    trace = job.run(script, "", *parts)
    assert job.stdout == "".join(OUTPUT[part] for part in parts)
    (line,) = our_lines(job)
    assert "is not 2.6 or later" in line and not trace.regions


@supported
@pytest.mark.parametrize(
    ("part", "change", "loss"),
    [
        ("markers", "del torch._guards.TracingContext.try_get", "markers"),
        ("markers", "torch.autograd._record_function_with_args_exit = None", "markers"),
        ("markers", "torch.compiler.disable = None; import torch._dynamo", "markers"),
        ("profiler", "del torch.autograd.profiler_util.FunctionEvent.key", "profiler events"),
        ("graphs", "sys.modules['dftracer._origins'] = None", "compiled graphs"),
        ("graphs", "import dftracer._graphs as ours; ours.aot_autograd = None", "compiled graphs"),
        ("graphs", "import dftracer._graphs as ours; ours.tree_leaves = None", "compiled graphs"),
    ],
    ids=["push", "pop", "dynamo", "profiler", "import", "compile", "run"],
)
def test_a_hook_that_fails_turns_itself_off_with_one_line(request, part, change, loss):
    # The markers' hooks are tried before Dynamo is imported, which changes them.
    job = request.getfixturevalue("job" if part == "markers" else "warm_job")
    job.run(HOOKED, change, part)
    assert job.stdout == OUTPUT[part]
    (line,) = our_lines(job)
    assert line.startswith(f"dftracer: {loss} are not recorded from here on, in PyTorch 2.")


@pytest.mark.parametrize("stderr", ["sys.stderr = None", "sys.stderr.close()", ""])
def test_a_module_that_is_only_called_torch_is_left_alone(job, stderr):
    (job.folder / "torch.py").write_text("answer = 42")
    job.run(f"""
        import copy, importlib.util, sys
        {stderr}
        copy.copy(importlib.util.find_spec("torch").loader)
        import torch
        print(torch.answer)
    """)
    assert job.stdout == "42\n" and len(job.stderr.splitlines()) == (not stderr)


def test_a_damaged_hook_still_runs_the_users_sitecustomize(new_job, without_package):
    job = new_job(without_package)
    with zipfile.ZipFile(BUILD / "lib/dftracer/markers.zip") as archive:
        archive.extractall(job.folder / "hook")
    shutil.rmtree(job.folder / "hook/dftracer_hooks")
    (job.folder / "own").mkdir()
    (job.folder / "own/sitecustomize.py").write_text("print('customized')")
    job.start("print('ran')", PYTHONPATH="hook:own", DFTRACER_RUN="1")
    assert job.stdout == "customized\nran\n" and len(job.stderr.splitlines()) == 1
