"""The site's recording of every job: a service that has it on, and the summaries that it leaves."""

import gzip
import json
import os
from collections import Counter
from pathlib import Path

from support.tracer import wait_until


class Summary:
    """One job's summary on one node."""

    def __init__(self, packed):
        self.text = gzip.decompress(packed).decode()
        self.records = [json.loads(line) for line in self.text.splitlines()]
        (self.header,) = self.lines("summary")
        self.gaps = [(r["ts"], r["ts"] + r["dur"]) for r in self.records if r["name"] == "gap"]

    def lines(self, kind):
        return [record["args"] for record in self.records if record["name"] == kind]

    @property
    def written(self):
        """{file name: bytes}"""
        totals = Counter()
        for line in self.lines("summary_file"):
            totals[Path(line["name"]).name] += line["bytes_written"]
        return dict(+totals)


class Site:
    """`serve` and `user` are the fixtures. The socket stays the same when the service restarts."""

    def __init__(self, serve, user, folder, settings="", summaries=None, wait="20s"):
        self.summaries = summaries or folder / "summaries"
        self.socket, self.notes = folder / "socket", folder / "socket.jobs"
        self.config = f"ring_size: 1M\nsite:\n  folder: {self.summaries}\n  wait: {wait}\n"
        self.config += "  interval: 1s\n"
        self.config += "".join(f"  {line}\n" for line in settings.splitlines())
        self._serve, self._user, self._last_job = serve, user, 0
        self.start()
        self.root = self.user(0)

    def start(self):
        self.service = self._serve(self.config, arguments=("--socket", self.socket))

    def end(self, signal):
        self.service.process.send_signal(signal)
        self.service.process.wait(60)

    def user(self, uid):
        return self._user(self, uid)

    def announce(self, user, pid, *words, number=None):
        """Returns the job's id, and what its stderr would have."""
        self._last_job += not number
        number = number or self._last_job
        facts = (f"job={number}", f"uid={user.uid}", f"gid={user.uid}", f"pid={pid}")
        return number, self.root.ctl("announce", *facts, *words).stderr

    def job(self, user, *words):
        puppet = user.puppet()
        puppet.uid = user.uid
        puppet.job, puppet.warnings = self.announce(user, puppet.pid, *words)
        return puppet

    def recordings(self):
        """{job id: its status}"""
        own = (each for each in self.root.recordings() if "site_job_uid" in each)
        return {int(each["target"].split()[1]): each for each in own}

    def path(self, job):
        name = f"summary-{os.uname().nodename}.pfw.gz"
        return self.summaries / f"uid-{job.uid}" / f"job-{job.job}" / name

    def read(self, job):
        return Summary(self.path(job).read_bytes())

    def finish(self, job):
        job.process.kill()
        job.process.wait()
        wait_until(lambda: job.job not in self.recordings())
        summary = self.read(job)
        assert (summary.header["complete"], summary.header["lost_events"]) == (1, 0)
        assert os.listdir(self.path(job).parent) == [self.path(job).name]
        return summary
