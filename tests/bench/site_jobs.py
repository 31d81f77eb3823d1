"""What the site's recording costs for each job, beside its calls, for docs/site.md."""

import itertools
import re
import tempfile
import time
from pathlib import Path

from measure import spread
from support.processes import children_of, read_or_empty
from support.site_jobs import Summary
from support.tracer import Service, Tracer, wait_until

REPEATS = 7
JOBS = 8
IDLE_SECONDS = 15
NUMBERS = itertools.count(1)


def start_job(tracer, script="read go"):
    """Returns it, and the milliseconds for which it was held back."""
    job = tracer.spawn("sh", "-c", script)
    job.number, start = next(NUMBERS), time.monotonic()
    tracer.ctl("announce", f"job={job.number}", "uid=0", "gid=0", f"pid={job.pid}")
    return job, (time.monotonic() - start) * 1000


def end_job(tracer, job):
    job.communicate("\n")
    (path,) = wait_until(lambda: list(tracer.folder.glob(f"site/*/job-{job.number}/summary-*")))
    wait_until(lambda: Summary(path.read_bytes()).header["complete"])
    return path


def wait_on_idle_node(tracer):
    wait_until(lambda: '"hooks_attached": false' in tracer.ctl("status", "--json").stdout)
    return wait_beside_others(tracer)


def wait_beside_others(tracer):
    job, waited = start_job(tracer)
    end_job(tracer, job)
    return waited


def processes(service):
    return (service.process.pid, *children_of(service.process.pid))


def cpu_ns(service):
    tasks = (task for pid in processes(service) for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((read_or_empty(task / "schedstat") or "0").split()[0]) for task in tasks)


def mebibytes(service):
    texts = (read_or_empty(f"/proc/{pid}/smaps_rollup") for pid in processes(service))
    return sum(int(re.search(r"Pss: +(\d+)", text)[1]) for text in texts) / 1024


def print_idle_cost(service, jobs):
    before = cpu_ns(service)
    time.sleep(IDLE_SECONDS)
    share = (cpu_ns(service) - before) / IDLE_SECONDS / 1e9
    print(f"jobs that sleep: {jobs}; {share:.2%} of a core, {mebibytes(service):.0f} MiB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        config = f"site: {{folder: {folder}/site, wait: 20s}}"
        with Service(config=config) as service, Tracer(folder, service.socket) as tracer:
            waits = spread(wait_on_idle_node(tracer) for _ in range(REPEATS))
            print(f"a job's wait on an idle node: {waits:.0f} ms")
            start_job(tracer)
            print_idle_cost(service, 1)
            waits = spread(wait_beside_others(tracer) for _ in range(REPEATS))
            print(f"a job's wait beside another: {waits:.0f} ms")
            for _ in range(JOBS - 1):
                start_job(tracer)
            print_idle_cost(service, JOBS)
            copy = "read go; cp -r /usr/include data; tar -cf data.tar data"
            path = end_job(tracer, start_job(tracer, copy)[0])
            print(f"the summary of copying and packing /usr/include: {path.stat().st_size} B")


if __name__ == "__main__":
    main()
