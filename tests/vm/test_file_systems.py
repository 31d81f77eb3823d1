"""A real NFS mount that squashes root, and other file systems that only the guest has."""

import contextlib
from collections import Counter
from pathlib import Path

import pytest
from guest import PAYLOAD, Guest

pytestmark = pytest.mark.soak

SIZE = 2 << 20
MAPPED = f"{PAYLOAD}/tests/workloads/mapped"
# The guest is its own server. Only its own files are dropped from the cache.
SERVE = """
    install -d -m 1777 /srv/export /nfs
    echo '/srv/export 127.0.0.1(rw,fsid=0,no_subtree_check,root_squash)' >/etc/exports
    systemctl restart nfs-server
    echo Y >/proc/fs/nfsd/v4_end_grace || :
"""
MOUNTS = {"nfs4": "-o vers=4.2 127.0.0.1:/", "nfs": "-o vers=3,nolock 127.0.0.1:/srv/export"}
MAKE_COLD = f"""for name in read direct touch populate; do
    head -c {SIZE} /dev/urandom >data/$name; sync data/$name
    dd if=data/$name iflag=nocache count=0 status=none
done"""
JOB = f"""for flag in fullblock fullblock; do dd if=data/read of=/dev/null bs=64k iflag=$flag; done
    {MAPPED} touch data/touch; {MAPPED} populate data/populate; {MAPPED} touch data/touch"""


@pytest.fixture(scope="module")
def guest():
    with contextlib.closing(Guest(root="root-nfs.img")) as booted:
        booted.install().call(SERVE)
        yield booted


@pytest.fixture(params=MOUNTS)
def fstype(request, guest):
    guest.call(f"mount -t nfs {MOUNTS[request.param]} /nfs")
    yield request.param
    guest.wait_for("umount /nfs")


@pytest.fixture
def owner(guest, make_user, fstype):
    """A user at work in a folder on NFS, which root cannot enter."""
    user = make_user("user1", "/srv/export")
    user.served, user.folder = user.folder, user.folder.replace("/srv/export", "/nfs")
    assert "Permission denied" in guest.call(f"ls {user.folder}", status=2).stderr
    return user


def as_owner(user, script):
    """The user must be the one to enter the folder."""
    return user.guest.call(f"exec {user.become} bash -e <<'END'\ncd {user.folder}\n{script}\nEND")


def totals(traces, key="storage_bytes"):
    """For each process in turn: (file, call, the sum of that arg)."""
    found = []
    for trace in sorted(traces, key=lambda trace: trace.file_events[0]["ts"]):
        sums = Counter()
        for event in trace.named("read", "page_in"):
            sums[Path(event["path"]).name, event["name"]] += event["args"].get(key, -1)
        found += [(*what, total) for what, total in sums.items()]
        assert not trace.lost
    return found


EXPECTED = [
    ("read", "read", SIZE),
    ("read", "read", 0),
    ("touch", "page_in", SIZE),
    ("populate", "page_in", SIZE),
]


def served_bytes(guest):
    """What the server has read, by its own count."""
    return int(guest.output("awk '$1 == \"io\" { print $2 }' /proc/net/rpc/nfsd"))


def test_cache_and_server_are_told_apart_with_data_and_output_on_nfs(guest, owner, fstype):
    as_owner(owner, MAKE_COLD)
    before = served_bytes(guest)
    job = f"{JOB}; dd if=data/direct of=/dev/null bs=64k iflag=direct count={SIZE >> 16}"
    as_owner(owner, f"dftracer-ctl run -o out/t -d data -- bash -ec '{job}'")
    traces = guest.traces(f"{owner.served}/out")
    assert totals(traces) == [*EXPECTED, ("direct", "read", SIZE)]
    assert served_bytes(guest) - before == 4 * SIZE
    assert {(n["value"], n["fstype"]) for t in traces for n in t.notes("FM")} == {("/nfs", fstype)}
    assert set(guest.output(f"stat -c %U {owner.served}/out/*").split()) == {"user1"}


def test_an_attach_with_a_spool_ends_on_nfs(guest, owner):
    as_owner(
        owner,
        f"""{MAKE_COLD}
        coproc {{ exec {MAPPED} wait data/touch; }}
        job=$COPROC_PID; read -r <&"${{COPROC[0]}}"
        id=$(dftracer-ctl start --pid $job -o out/t -d data --spool /tmp)
        kill -USR1 $job; wait $job; dftracer-ctl stop $id""",
    )
    assert totals(guest.traces(f"{owner.served}/out")) == [("touch", "page_in", SIZE)]


def test_root_is_told_that_it_cannot_write_there(guest, owner):
    refused = guest.call(f"dftracer-ctl run -o {owner.folder}/out/t -- true", status=None)
    assert refused.status and "Permission denied" in refused.stderr


@pytest.mark.parametrize("kind", ["xfs", "btrfs", "vfat"])
def test_other_disks_count_bytes(guest, root, kind):
    guest.call(f"""cd {root.folder}; truncate -s 320M image; mkfs.{kind} image
        mount -o loop image data""")
    root.shell(MAKE_COLD)
    root.call(f"dftracer-ctl run -o out/t -d data -- bash -ec '{JOB}'")
    guest.wait_for(f"umount {root.folder}/data")
    guest.call(f"rm {root.folder}/image")
    # A read also counts the blocks that say where the file lies.
    assert [(*what, size >> 16 << 16) for *what, size in totals(root.traces())] == EXPECTED


def test_overlayfs_on_nfs_counts_as_nfs_does(guest, root, fstype):
    lower = f"/nfs/lower-{fstype}"
    root.shell(f"""mkdir -m 777 {lower} up work; mkdir {lower}/data; (cd {lower}; {MAKE_COLD})
        mount -t overlay -o lowerdir={lower}/data,upperdir=up,workdir=work none data""")
    root.call(f"dftracer-ctl run -o out/t -d data -- bash -ec '{JOB}'")
    guest.wait_for(f"umount {root.folder}/data")
    assert totals(root.traces()) == EXPECTED


def test_squashfs_says_that_reads_waited_and_gives_unpacked_pages(guest, root):
    root.shell(f"""mkdir packed; yes | head -c {SIZE} | tee packed/read >packed/touch || :
        mksquashfs packed image -no-duplicates; mount -o loop image data""")
    job = f"dd if=data/read of=/dev/null bs=2M count=1; {MAPPED} touch data/touch"
    root.call(f"dftracer-ctl run -o out/t -d data -- bash -ec '{job}'")
    guest.wait_for(f"umount {root.folder}/data")
    assert totals(root.traces(), "waited")[0] == ("read", "read", 1)
    # It drops some of the pages that readahead has made, and makes them again.
    assert totals(root.traces())[1] == ("touch", "page_in", pytest.approx(SIZE, rel=0.1))
