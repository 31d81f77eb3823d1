"""Users with bare uids, and the programs that they steer."""

import json
import os
import socket
import subprocess

from support.tracer import Tracer
from support.traces import writes

ALICE, BOB, TEAM = 61001, 61002, 61900


class Puppet:
    """service/programs/puppet.c. `pid` is the one that it sees."""

    def __init__(self, process):
        self.process = process
        self.pid = self.answer()

    def begin(self, command, number=0, path=""):
        print(command, number, path, file=self.process.stdin, flush=True)

    def answer(self):
        return int(self.process.stdout.readline())

    def do(self, command, number=0, path=""):
        self.begin(command, number, path)
        result = self.answer()
        assert result >= 0, os.strerror(-result)
        return result

    def keep_writing(self, path, pause_us):
        self.do("open", os.O_WRONLY, self._created(path))
        self.do("busy", pause_us)

    def _created(self, path):
        self.do("write", 0, path)
        return path

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait(30) == 0


class User(Tracer):
    """Runs everything as `uid`, behind `launcher` if one is set, in a folder of their own."""

    def __init__(self, folder, programs, service, uid, groups=(), umask=0o022):
        folder.mkdir()
        super().__init__(folder, service.socket, HOME=str(folder))
        self.uid, self.programs, self.socket, self.launcher = uid, programs, service.socket, ()
        self.identity = {"user": uid, "group": uid, "extra_groups": list(groups), "umask": umask}
        for path in (self.folder, self.data):
            os.chown(path, uid, uid)

    def _options(self, env, options):
        return super()._options(env, {**self.identity, **options})

    def enter(self, *launcher):
        """From now on, root runs `launcher`, which then becomes the user."""
        self.launcher, self.identity = (*launcher, *become(self.uid)), {}

    def ctl(self, *arguments, **options):
        return self.call(*self.launcher, self.programs / "dftracer-ctl", *arguments, **options)

    def begin_ctl(self, *arguments):
        ctl = self.programs / "dftracer-ctl"
        return self.spawn(*self.launcher, ctl, *arguments, stderr=subprocess.PIPE)

    def puppet(self, program="puppet", **options):
        return Puppet(self.spawn(*self.launcher, self.programs / program, **options))

    def recorded_puppet(self, *flags):
        puppet = self.puppet()
        return puppet, self.start(puppet.pid, ("-o", "out/t", "-d", "data", *flags))

    def refused(self, *arguments, **options):
        result = self.ctl(*arguments, status=1, **options)
        assert result.stdout == ""
        return result.stderr

    def status(self):
        return json.loads(self.ctl("status", "--json").stdout)

    def recordings(self):
        return self.status()["recordings"]

    def in_flight(self):
        return [call for recording in self.recordings() for call in recording["in_flight"]]

    def connections(self, count):
        """Sockets that a process of this user has connected."""
        sockets = [socket.socket(socket.AF_UNIX) for _ in range(count)]
        puppet = self.puppet(pass_fds=[each.fileno() for each in sockets])
        for each in sockets:
            puppet.do("connect", each.fileno(), self.socket)
            each.settimeout(30)
        return sockets

    def connection(self):
        return self.connections(1)[0]

    def can_trace(self):
        """Records three writes, in a folder of their own, and checks the trace."""
        name = f"check{len(self._children)}"
        puppet = self.puppet()
        recording = self.start(puppet.pid, ("-o", f"{name}/t", "-d", "data"))
        puppet.do("write", 3, "data/check")
        self.ctl("stop", recording)
        self.out, out = self.folder / name, self.out
        trace, self.out = self.trace(), out
        return writes(trace) == {"check": 3} and not trace.lost


def become(uid):
    return ("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups")


def recorded_load(user, *flags):
    """faults/programs/load.c, and its recording."""
    load = user.puppet("load")
    return load, user.start(load.pid, ("-o", "out/t", "-d", "data", *flags))


def problems(user):
    (recording,) = user.recordings()
    return "\n".join(recording["problems"])
