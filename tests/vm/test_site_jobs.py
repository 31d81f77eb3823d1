"""The site's recording of every job, under Slurm on two nodes, set up as docs/site.md says."""

import base64
import contextlib
import io
import json
import re
import shlex
import subprocess
import tarfile

import pytest
from cluster import NODES, Cluster
from guest import PAYLOAD, Guest
from support.site_jobs import Summary
from support.tracer import BIN
from test_slurm import DOOMED, TRACED, TWO_TASKS, mark, marks, written

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]

FOLDER = "/var/log/dftracer"
METRICS = "/var/lib/prometheus/node-exporter/dftracer.prom"
SERVICES = "dftracerd second-dftracerd"
UID = 1000
NO_NFS_AT_BOOT = " ".join(
    f"systemd.mask={unit}"
    for unit in (
        "nfs-server.service",
        "nfs-client.target",
        "nfs-blkmap.service",
        "rpcbind.service",
        "rpcbind.socket",
    )
)


@pytest.fixture(scope="module")
def guest():
    with contextlib.closing(Guest(options=NO_NFS_AT_BOOT, root="root-nfs.img")) as booted:
        yield booted.install()


class Site(Cluster):
    config = None

    def configure(self, folder=FOLDER, settings="", wait="20s"):
        """An emulated CPU needs far longer than the usual wait."""
        self.folder = folder
        config = "ring_size: 1M\n"
        config += f"site: {{folder: {folder}, wait: {wait}, interval: 5s, {settings}}}"
        if config != self.config:
            self.config = config
            self.guest.call(f"""
                echo {shlex.quote(config)} >/etc/dftracer/dftracerd.yaml
                systemctl restart {SERVICES}
            """)

    def pack(self, user, job):
        """As the user, so they must be able to read it."""
        command = f"tar -czC {self.folder} uid-{UID}/job-{job} --exclude '.*' | base64"
        packed = base64.b64decode(user.shell(command).stdout)
        return tarfile.open(fileobj=io.BytesIO(packed))

    def summaries(self, user, job):
        """{node: its summary}, once the job's recordings have ended."""
        self.wait_until_idle()
        for socket in ("dftracer", "second"):
            status = f"DFTRACER_SOCKET=/run/{socket}/dftracerd.sock dftracer-ctl status --json"
            self.wait_for(f"! [[ $({status}) =~ site_job_uid ]]")
        with self.pack(user, job) as tar:
            found = [Summary(tar.extractfile(each).read()) for each in tar if each.isfile()]
        for summary in found:
            facts = [summary.header[key] for key in ("value", "user", "complete", "lost_events")]
            assert facts == [str(job), user.name, 1, 0]
        by_node = {summary.header["host"]: summary for summary in found}
        assert len(by_node) == len(found)
        return by_node

    def has_summary(self, job):
        return not self.guest.call(f"test -e {self.folder}/uid-*/job-{job}", status=None).status

    def wait_for_recordings(self, job):
        for socket in ("dftracer", "second"):
            status = f"DFTRACER_SOCKET=/run/{socket}/dftracerd.sock dftracer-ctl status"
            self.wait_for(f"[[ $({status}) =~ 'job {job} ' ]]")


@pytest.fixture(scope="module")
def booted_site(guest):
    site = Site(guest)
    guest.call(f"""
        scontrol create PartitionName=debug Nodes=ALL
        mkdir -p {METRICS.rsplit("/", 1)[0]} /etc/systemd/system/dftracerd.service.d
        printf '%s\\n' '[Service]' ExecStart= \\
            'ExecStart=dftracerd serve --metrics-file {METRICS}' \\
            >/etc/systemd/system/dftracerd.service.d/metrics.conf
        systemctl enable dftracerd
    """)
    return site


@pytest.fixture
def site(booted_site, user):
    yield booted_site
    booted_site.guest.call("scancel --user user1; scancel --user root")
    booted_site.wait_until_idle()


def data_of(summary):
    """{name: bytes written} of the files in `data`."""
    names = {line["name"].split("/data/")[-1] for line in summary.lines("summary_file")}
    return {name: size for name, size in summary.written.items() if name in names}


def data_by_node(summaries):
    return {node: data_of(summary) for node, summary in summaries.items()}


def test_every_job_leaves_a_summary_on_each_node_and_is_read_by_its_id(site, user, other, tmp_path):
    site.configure()
    script = f"""
        printf abcd >data/script
        srun {mark("plain")}
        : >halfway; await go
        srun {TRACED} {mark("traced")}
    """
    job = site.submit(user, TWO_TASKS, script)
    job.wait_for("halfway")
    user.shell("printf abc >data/outside")
    assert user.recordings() == []
    user.call(f"dftracer-ctl stop --job {job.id}", status=1)
    job.release("go")
    job.wait()

    summaries = site.summaries(user, job.id)
    assert data_by_node(summaries) == {
        "guest": {"script": 4, "plain-0": 3, "traced-0": 3},
        "second": {"plain-1": 3, "traced-1": 3},
    }
    for summary in summaries.values():
        assert (summary.gaps, summary.header["partition"]) == ([], "all")
        assert "slurmstepd" not in {line["name"] for line in summary.lines("summary_program")}
    assert written(user.traces()) == marks("traced") and "warning" not in job.log()
    assert "Permission denied" in other.call(f"ls {FOLDER}/uid-{UID}", status=2).stderr
    assert user.call("dftracerd site-folder").stdout == FOLDER

    with site.pack(user, job.id) as tar:
        tar.extractall(tmp_path)
    answer = subprocess.check_output(
        [BIN / "dftracer-inspect", "summary", "--json", "--job", job.id, tmp_path]
    )
    totals = [line for summary in summaries.values() for line in summary.lines("summary_mount")]
    total = sum(line["bytes"] for line in totals if line["value"] == "write")
    assert json.loads(answer)["bytes_written"] == total


@pytest.mark.parametrize("end", ["TIMEOUT", "CANCELLED"])
def test_a_summary_survives_the_time_limit_and_sigkill(site, user, end):
    site.configure()
    job = site.submit(user, f"{TWO_TASKS} --time 1", DOOMED)
    job.wait_for("ready-0", "ready-1")
    if end == "CANCELLED":
        user.call(f"scancel --signal KILL {job.id}")
    job.wait(end)
    first, second = map(int, user.shell("stat -c %s data/task-[01]").stdout.split())
    assert data_by_node(site.summaries(user, job.id)) == {
        "guest": {"task-0": first},
        "second": {"task-1": second},
    }


STAGES = """
    srun bash -c 'for stage in before during after; do
        until [[ -e $stage ]]; do sleep 0.3; done
        printf abc >data/$stage-$SLURM_PROCID; : >$stage-done-$SLURM_PROCID; done'
"""


def run_stage(job, stage):
    job.release(stage)
    job.wait_for(f"{stage}-done-0", f"{stage}-done-1")


def test_a_restart_and_an_upgrade_take_up_the_running_jobs_and_mark_the_gap(site, user):
    site.configure()
    job = site.submit(user, TWO_TASKS, STAGES)
    run_stage(job, "before")
    site.wait_for(f"zgrep -q before-1 {FOLDER}/uid-{UID}/job-{job.id}/summary-second.pfw.gz")
    site.guest.call("systemctl kill -s KILL second-dftracerd")
    first = site.guest.service_property("MainPID")
    site.guest.call(f"dpkg --install {PAYLOAD}/*.deb")
    site.wait_for("systemctl --quiet is-active dftracerd")  # with no client to wake it
    assert site.guest.service_property("MainPID") != first
    site.wait_for(f"[[ $(dftracer-ctl status) =~ 'job {job.id} ' ]]")
    run_stage(job, "during")
    site.guest.call("systemctl restart second-dftracerd")
    site.wait_for_recordings(job.id)
    run_stage(job, "after")
    job.wait()

    summaries = site.summaries(user, job.id)
    assert data_by_node(summaries) == {
        "guest": {"before-0": 3, "during-0": 3, "after-0": 3},
        "second": {"before-1": 3, "after-1": 3},
    }
    assert [len(summaries[node].gaps) for node in NODES] == [1, 1] and job.log() == ""


def test_a_job_runs_in_silence_while_the_service_is_down_or_stopped(site, user):
    site.configure(wait="250ms")
    with site.changed(
        "systemctl stop dftracerd.socket dftracerd; systemctl kill -s STOP second-dftracerd",
        "systemctl kill -s CONT second-dftracerd; systemctl start dftracerd",
    ):
        short = user.call(f"srun {TWO_TASKS} {mark('short')}")
        job = site.submit(user, TWO_TASKS, STAGES)
        run_stage(job, "before")
        run_stage(job, "during")
    site.wait_for_recordings(job.id)
    run_stage(job, "after")
    job.wait()

    summaries = site.summaries(user, job.id)
    assert data_by_node(summaries) == {"guest": {"after-0": 3}, "second": {"after-1": 3}}
    assert [len(summaries[node].gaps) for node in NODES] == [1, 1]
    assert short.stderr == job.log() == ""


def test_the_metrics_and_roots_top_have_a_job_while_it_runs(site, user):
    site.configure()
    storm = "head -c 12345 /dev/zero >/dev/shm/f$SLURM_JOB_ID; : >ready; "
    storm += "until [[ -e go ]]; do sleep 0.05; done"
    job = site.submit(user, "--nodelist guest", storm)
    job.wait_for("ready")
    labels = f'job_id="{job.id}",user="user1",mount="/dev/shm",op="write"'
    site.wait_for(f"grep -qxF 'dftracer_io_bytes_total{{{labels}}} 12345' {METRICS}")
    assert re.search(rf"^user1 +{job.id} +[1-9]", site.guest.output("dftracer-ctl top"), re.M)
    job.release("go")
    job.wait()
    site.wait_for(f"! grep -qF 'job_id=\"{job.id}\"' {METRICS}")


def job_of(result):
    return result.stdout.split()[0]


def test_partitions_and_the_opt_out(site, user):
    say_id = "printenv SLURM_JOB_ID"
    site.configure()
    refused = user.call(f"srun --dftracer-summary=off {say_id}")
    assert "allows no opting out" in refused.stderr and site.has_summary(job_of(refused))
    assert (
        "takes on or off"
        in user.call("sbatch --dftracer-summary=no --wrap true", status=None).stderr
    )

    site.configure(settings="opt_out: true, leave: {partitions: [debug]}")
    assert not site.has_summary(job_of(user.call(f"srun --partition debug {say_id}")))
    options = f"{TWO_TASKS} --export NONE --dftracer-summary=off {TRACED}"
    job = site.submit(user, options, f"srun /bin/{mark('own')}")
    job.wait()
    assert not site.has_summary(job.id) and written(user.traces()) == marks("own")
    assert site.has_summary(job_of(user.call(f"srun {say_id}")))


def test_a_folder_on_nfs_that_squashes_root(site, user, other):
    site.guest.call("""
        mkdir -p /srv/export /shared; mkdir -m 755 /srv/export/roots; mkdir -m 1777 /srv/export/all
        echo '/srv/export 127.0.0.0/8(rw,root_squash,no_subtree_check,fsid=1)' >/etc/exports
        modprobe nfsd; mountpoint /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
        rpcbind; exportfs -r; rpc.mountd; rpc.nfsd --no-nfs-version 4
        mount -t nfs -o vers=3,nolock,noac 127.0.0.1:/srv/export /shared
    """)
    site.configure("/shared/roots")
    assert user.call("srun true").stderr == ""
    site.guest.wait_for_journal('"Permission denied; "[^:]*"give it mode 1777"')

    site.configure("/shared/all")
    task = "echo $SLURM_JOB_ID; printf abc >data/task-$SLURM_PROCID"
    job = job_of(user.call(f"srun {TWO_TASKS} sh -c '{task}'"))
    summaries = site.summaries(user, job)
    assert data_by_node(summaries) == {"guest": {"task-0": 3}, "second": {"task-1": 3}}
    other.call(f"ls /shared/all/uid-{UID}", status=2)

    site.guest.call(f"""
        touch -d '31 days ago' /srv/export/all/uid-{UID}/job-{job} /srv/export/all/.last-expiry
        systemctl restart dftracerd
    """)
    site.guest.wait_for_journal('"removed the summaries of 1 jobs"')
    assert site.guest.output(f"ls -A /srv/export/all/uid-{UID}") == ""
