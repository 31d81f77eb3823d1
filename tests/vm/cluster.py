"""Slurm in the guest, as start-slurm.sh lays it out, and the jobs that tests submit to it."""

import base64
import gzip
import shlex
from contextlib import contextmanager

from guest import PAYLOAD

NODES = ("guest", "second")
PLUGSTACK = "/etc/dftracer/plugstack.conf"
UNITS = "node-guest node-second controller second-dftracerd"
# For job scripts: `await FILE` holds a job still until the test lets it go on.
PRELUDE = "set -e\nawait() { until [[ -e $1 ]]; do sleep 0.3; done; }\n"


class Cluster:
    def __init__(self, guest):
        self.guest = guest
        guest.call(f"systemctl reset-failed; {PAYLOAD}/tests/vm/start-slurm.sh")
        self.wait_until_idle()

    def close(self):
        if self.guest.running:
            self.guest.call(f"systemctl stop {UNITS}")

    def wait_for(self, condition):
        """More patient than the guest's, and lighter on its one CPU."""
        self.guest.call(
            f"SECONDS=0; until {condition}; do ((SECONDS < 160)) || exit 1; sleep 0.5; done"
        )

    def wait_until_idle(self):
        """So no job is left, and no node is drained."""
        self.wait_for("[[ $(sinfo --noheader --format '%D %t') == '2 idle' ]]")

    def submit(self, user, options, script):
        text = f"#!/bin/bash\n#SBATCH {options}\n{PRELUDE}{script}"
        user.shell(f"echo {shlex.quote(text)} >job.sh")
        return Job(self, user, user.call("sbatch --parsable -o log job.sh").stdout)

    @contextmanager
    def changed(self, change, undo):
        self.guest.call(change)
        try:
            yield
        finally:
            self.guest.call(undo)

    def with_plugin_setting(self, setting):
        return self.changed(
            f"sed -i.kept '/^optional/s|$| {setting}|' {PLUGSTACK}",
            f"mv {PLUGSTACK}.kept {PLUGSTACK}",
        )

    def with_other_plugin(self, library, first):
        packed = base64.b64encode(gzip.compress(library.read_bytes())).decode()
        line = f"{'1i' if first else '$a'} required /usr/local/lib/other.so"
        return self.changed(
            f"base64 -d <<<{packed} | gunzip >/usr/local/lib/other.so; "
            f"sed -i.kept '{line}' {PLUGSTACK}",
            f"mv {PLUGSTACK}.kept {PLUGSTACK}",
        )

    def without_services(self):
        return self.changed(
            "systemctl stop dftracerd.socket dftracerd second-dftracerd",
            "systemctl start dftracerd.socket second-dftracerd",
        )


class Job:
    def __init__(self, cluster, user, number):
        self.cluster, self.user, self.id = cluster, user, number

    def wait_for(self, *names):
        self.cluster.wait_for(" && ".join(f"[[ -e {self.user.folder}/{n} ]]" for n in names))

    def release(self, name):
        self.cluster.guest.call(f": >{self.user.folder}/{name}")

    def log(self):
        return self.cluster.guest.output(f"cat {self.user.folder}/log")

    def wait(self, state="COMPLETED"):
        """Returns as soon as Slurm calls the job over."""
        show = f"squeue --noheader --states all --jobs {self.id} --format %T"
        self.cluster.wait_for(f"state=$({show}); [[ $state != *ING ]] && echo $state >/run/state")
        assert self.cluster.guest.output("cat /run/state") == state, self.log()

    def on_every_node(self, command, **options):
        """The manual's recipe."""
        return self.user.call(
            f"srun --jobid {self.id} --overlap --nodes 2 --ntasks-per-node 1 {command}", **options
        )
