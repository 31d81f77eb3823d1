"""A Debian guest under QEMU's software emulation, with no network, and what tests do in it."""

import base64
import io
import json
import os
import shlex
import socket
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.tracer import BUILD
from support.traces import byte_totals, load_traces

VM = BUILD / "vm"
KERNEL = os.environ.get("DFTRACER_VM_KERNEL", "6.1")
CGROUPS = os.environ.get("DFTRACER_VM_CGROUPS", "v2")
PAYLOAD = "/opt/payload"
SPARE_DISK = "/dev/nsid3"
BATCH = 1000  # the bytes that a worker writes for each signal
TIMEOUT = 300


@dataclass
class Result:
    stdout: str
    stderr: str
    status: int


class Machine:
    """QEMU, given as a command, with shell.sh at the other end of a port."""

    def __init__(self, command, console, timeout=TIMEOUT):
        self._console = console
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(timeout)
        with theirs:
            self._qemu = subprocess.Popen(
                [*command, "-nodefaults", "-display", "none", "-no-reboot"]
                + ["-serial", f"file:{console}"]
                + ["-device", "virtio-serial", "-device", "virtserialport,chardev=shell"]
                + ["-chardev", f"socket,id=shell,fd={theirs.fileno()}"],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def close(self):
        self._qemu.kill()
        self._qemu.wait()
        self._channel.close()

    @property
    def running(self):
        return self._qemu.poll() is None

    def call(self, script, status=0):
        """Runs a bash script as root, with errexit. `status=None` accepts any."""
        reply = b""
        try:
            self._channel.sendall(script.encode() + b"\0")
            while reply.count(b"\0") < 3:
                reply += (received := self._channel.recv(1 << 20))
                assert received, f"the guest is gone; see {self._console}"
        except BaseException:
            self.close()  # or the next script would get this one's answer
            raise
        stdout, stderr, code, _ = reply.decode(errors="replace").split("\0")
        assert status in (None, int(code)), f"{script}\nexited {code}:\n{stdout}\n{stderr}"
        return Result(stdout, stderr, int(code))

    def output(self, script):
        return self.call(script).stdout

    def wait_for(self, condition):
        self.call(
            f"SECONDS=0; until {condition}; do ((SECONDS < 90)) || exit 1; sleep 0.05; done",
        )


class Guest(Machine):
    def __init__(
        self, kernel=KERNEL, options="", cpus=1, root="root.img", payload="payload.tar", qemu=()
    ):
        disks = []
        linux = VM / f"linux-{kernel}"
        images = (root, payload, "spare.img", linux / "modules.img")
        for number, name in enumerate(images, 1):
            disks += ["-drive", f"file={VM / name},format=raw,if=none,snapshot=on,id=disk{number}"]
            disks += ["-device", f"nvme-ns,drive=disk{number},nsid={number}"]
        kernel_options = "root=PARTUUID=df000000-01 rootwait rw init=/usr/local/sbin/test-init"
        kernel_options += f" console=ttyS0 panic=-1 mitigations=off {options}"
        kernel_options += " systemd.unified_cgroup_hierarchy=0" * (CGROUPS == "v1")
        super().__init__(
            ["qemu-system-x86_64", *qemu]
            + ["-accel", "tcg", "-cpu", "max,la57=off", "-m", "1536", "-smp", str(cpus)]
            + ["-kernel", linux / "vmlinuz", "-append", f"{kernel_options} no_timer_check"]
            + ["-device", "nvme,serial=disks", *disks],
            VM / "console.log",
        )

    def install(self):
        """Waits for the boot, and installs the deb."""
        self.call("systemctl is-system-running --wait")
        self.call(f"""
            mkdir {PAYLOAD}
            tar -xf /dev/nsid2 -C {PAYLOAD}
            dpkg --install {PAYLOAD}/*.deb
        """)
        return self

    def service_property(self, name):
        return self.output(f"systemctl show --value --property {name} dftracerd.service")

    def wait_for_journal(self, pattern):
        self.wait_for(f"[[ $(journalctl -o cat -u dftracerd.service) =~ {pattern} ]]")

    def traces(self, folder, complete=True):
        packed = base64.b64decode(self.output(f"tar -czC {folder} . | base64"))
        with tempfile.TemporaryDirectory() as copy, tarfile.open(fileobj=io.BytesIO(packed)) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                Path(copy, Path(member.name).name).write_bytes(tar.extractfile(member).read())
            return load_traces(copy, complete)


class User:
    """One of the guest's accounts, at work in a folder of its own."""

    def __init__(self, guest, name, folder):
        self.guest, self.name, self.folder = guest, name, folder
        self.become = f"setpriv --reuid {name} --regid {name} --init-groups"
        self.workers = []
        guest.call(f"install -d -m 700 -o {name} -g {name} {folder} {folder}/data")

    def call(self, command, status=0, before=":"):
        """Runs one command as the user. Root runs `before` first, in the same process."""
        script = f"cd {self.folder}; {before}; exec {self.become} {command}"
        return self.guest.call(script, status)

    def shell(self, script, **options):
        return self.call(f"bash -ec {shlex.quote(script)}", **options)

    def worker(self, name="file", mode="", program="worker", **options):
        path = f"{self.folder}/data/{name}"
        ids = self.shell(f'echo "$({PAYLOAD}/{program} {path} {mode} 2>&-)"', **options).stdout
        self.workers.append(Worker(self.guest, path, *map(int, ids.split())))
        return self.workers[-1]

    def start(self, target, output="out", **options):
        return self.call(f"dftracer-ctl start {target} -o {output}/t -d data", **options)

    def stop(self, started):
        return self.call(f"dftracer-ctl stop {started.stdout}")

    def recordings(self):
        return json.loads(self.call("dftracer-ctl status --json").stdout)["recordings"]

    def traces(self, output="out", complete=True):
        return self.guest.traces(f"{self.folder}/{output}", complete)

    def written(self, output="out"):
        """{(pid, path): bytes} of the traces, which must be complete and without loss."""
        traces = self.traces(output)
        assert not any(trace.lost for trace in traces)
        return {key[:2]: size for key, size in byte_totals(traces).items() if key[2] == "write"}

    def clean_up(self):
        pids = " ".join(str(worker.pid) for worker in self.workers if worker.running)
        if pids and self.guest.running:
            self.guest.call(f"kill -KILL {pids}", status=None)


@dataclass
class Worker:
    """A running worker.c."""

    guest: Guest
    path: str
    pid: int
    thread: int
    size: int = 0
    running: bool = True

    @property
    def key(self):
        return self.pid, self.path

    def write(self, signal="USR1"):
        self.size += BATCH
        self.guest.call(f"kill -{signal} {self.pid}")
        self.guest.wait_for(f"(($(stat -c %s {self.path}) == {self.size}))")

    def write_in_child(self):
        self.write("USR2")

    def kill(self):
        self.running = False
        self.guest.call(f"kill -KILL {self.pid}")

    def finish(self):
        """Returns the bytes that it wrote, having seen no call fail."""
        self.running = False
        self.guest.call(f"kill {self.pid}")
        self.guest.wait_for(f"[[ -s {self.path}.done ]]")
        return int(self.guest.output(f"cat {self.path}.done"))
