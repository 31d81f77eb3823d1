"""Exact bytes per file and process, where preloading gets them wrong."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter

import pytest
from support.tracer import WORKLOADS
from support.traces import byte_totals

HARD_CASES = WORKLOADS / "hard_cases"
PRELUDE = """
import fcntl, os, signal, socket, sys
def create(path, **more): return os.open(path, os.O_RDWR | os.O_CREAT, **more)
def put(fd, size): assert os.write(fd, b'x' * size) == size
"""


def run_python(tracer, script, **options):
    return tracer.run(sys.executable, "-S", "-c", PRELUDE + script, **options)


def written(tracer):
    """For each process, oldest first, the bytes written by relative path."""
    traces = sorted(tracer.traces(), key=lambda trace: trace.start["ts"])
    assert not any(trace.lost for trace in traces)
    return [
        {
            os.path.relpath(path, tracer.folder): size
            for (_, path, direction), size in byte_totals([trace]).items()
            if direction == "write"
        }
        for trace in traces
    ]


def names_seen(tracer):
    paths = [event["path"] for trace in tracer.traces() for event in trace.file_events]
    return {os.path.relpath(path, tracer.folder) for path in paths}


def test_duplicated_descriptors(each_tracer):
    run_python(
        each_tracer,
        """
a, b = create('data/a'), create('data/b')
put(os.dup(a), 1)
put(fcntl.fcntl(a, fcntl.F_DUPFD, 1030 if os.sysconf('SC_OPEN_MAX') > 1030 else 500), 2)
put(b, 4)
os.dup2(a, b)
os.close(a)
put(b, 8)
os.dup2(create('elsewhere'), b)
put(b, 16)
""",
    )
    assert written(each_tracer) == [{"data/a": 11, "data/b": 4}]


def test_a_descriptor_inherited_from_outside_the_recording(each_tracer):
    with open(each_tracer.data / "log", "w") as log:
        log.write("12345")
        log.flush()
        run_python(each_tracer, f"put({log.fileno()}, 3)", pass_fds=[log.fileno()])
    (event,) = each_tracer.trace().file_events
    assert (event["path"], event["args"]["offset"]) == (str(each_tracer.data / "log"), 5)


def test_inherited_and_passed_descriptors_keep_the_name_as_opened(each_tracer):
    (each_tracer.folder / "store").mkdir()
    for name in "ab":
        (each_tracer.data / name).symlink_to(f"../store/{name}")
    run_python(
        each_tracer,
        """
here, there = socket.socketpair()
a = create('data/a')
for size in 1, 2:  # the two children fall on different shards
    if os.fork() == 0:
        put(a, size)
        put(socket.recv_fds(there, 1, 1)[1][0], 10 * size)
        os._exit(0)
    b = create('data/b')
    socket.send_fds(here, [b'.'], [b])
    os.close(b)
    os.wait()
""",
    )
    assert written(each_tracer) == [{}, {"data/a": 1, "data/b": 10}, {"data/a": 2, "data/b": 20}]


def test_descriptor_numbers_reused_by_other_threads(each_tracer):
    each_tracer.run(HARD_CASES, "reuse_descriptors")
    trace = each_tracer.trace()
    assert Counter((e["path"][-1], e["args"]["ret"]) for e in trace.named("write")) == {
        (str(index), index + 1): 3000 for index in range(4)
    }
    assert len({(event["tid"], event["path"]) for event in trace.file_events}) == 4
    assert len(trace.file_events) == 4 * 3000 * 3


def test_successive_files_at_one_address_and_inode(each_tracer):
    run_python(
        each_tracer,
        """
for i in range(1, 1000):
    fd = create(f'data/{i}'); put(fd, i); os.close(fd); os.unlink(f'data/{i}')
""",
    )
    assert written(each_tracer) == [{f"data/{i}": i for i in range(1, 1000)}]


def test_an_offset_is_right_or_flagged_when_threads_share_a_position(each_tracer):
    offsets = range(0, 8 * 50000, 8)
    (each_tracer.data / "offsets").write_bytes(
        b"".join(n.to_bytes(8, sys.byteorder) for n in offsets)
    )

    def share_of_wrong_offsets():
        lines = each_tracer.run(HARD_CASES, "share_position").stdout.splitlines()
        true = sorted(tuple(map(int, line.split())) for line in lines)
        trace = each_tracer.trace()
        trace.path.unlink()
        reads = [event for event in trace.named("read") if event["args"]["ret"]]
        assert len(reads) == len(true) == len(offsets)
        wrong = 0
        for (tid, offset), event in zip(true, sorted(reads, key=lambda event: event["tid"])):
            assert event["tid"] == tid
            assert event["args"]["offset"] == offset or event["args"]["offset_uncertain"]
            wrong += event["args"]["offset"] != offset
        return wrong / len(reads)

    # Only a read that another overtakes on its way out of the kernel, which a busy machine makes
    # likelier. service/test_stalls.py has one that is overtaken on its way in.
    assert any(share_of_wrong_offsets() < 1 / 50 for _ in range(8))


def test_relative_dirfd_and_dotdot_paths(each_tracer):
    (each_tracer.data / "sub" / "deep").mkdir(parents=True)
    run_python(
        each_tracer,
        """
put(create('./data/../data//sub/./a'), 1)
folder = os.open('data/sub/deep', os.O_PATH)
put(create('b', dir_fd=folder), 2)
put(create('../../c', dir_fd=folder), 4)
put(create('../../../outside', dir_fd=folder), 8)
put(create('data/d', dir_fd=os.open('.', os.O_RDONLY)), 16)
os.chdir('data/sub')
put(create('e'), 32)
put(create('../f'), 64)
os.rename('../sub', '../moved')
put(create('g'), 128)
""",
    )
    assert written(each_tracer) == [
        {"data/sub/a": 1, "data/sub/deep/b": 2, "data/c": 4, "data/d": 16}
        | {"data/sub/e": 32, "data/f": 64, "data/moved/g": 128}
    ]


def test_every_kind_of_path_may_follow_every_other(each_tracer):
    """The hooks expect a path of the last one's kind, and begin again if it is not."""
    kinds = ["absolute", "relative", "in folder", "absolute beside folder", "empty", "unreadable"]
    seeded = random.Random(20)
    calls = [(seeded.choice(["stat", "open", "rename"]), seeded.choice(kinds)) for _ in range(400)]
    for index in range(len(calls)):
        (each_tracer.data / str(index)).touch()
    run_python(
        each_tracer,
        f"""
import ctypes
libc, folder, HERE = ctypes.CDLL(None), os.open('.', os.O_PATH), -100
def spelt(kind, name):
    whole = os.path.abspath(name)
    start, path = {{'absolute': (HERE, whole), 'relative': (HERE, name), 'empty': (HERE, ''),
                   'in folder': (folder, name), 'absolute beside folder': (folder, whole),
                   'unreadable': (HERE, None)}}[kind]
    return start, ctypes.c_void_p(8) if path is None else path.encode()
for index, (call, kind) in enumerate({calls}):
    path = spelt(kind, f'data/{{index}}')
    if call == 'stat':
        libc.fstatat(*path, ctypes.create_string_buffer(256), 0)
    elif call == 'open':
        libc.openat(*path, 0)
    else:
        libc.renameat(*path, *spelt('relative' if index % 2 else 'absolute', f'data/{{index}}.new'))
""",
    )
    (trace,) = each_tracer.traces()
    expected = []
    for index, (call, kind) in enumerate(calls):
        path = None if kind in ("empty", "unreadable") else f"{each_tracer.data}/{index}"
        new_path = f"{each_tracer.data}/{index}.new" if call == "rename" else None
        expected += [(call, path, new_path)] if path or new_path else []
    assert trace.lost == 0
    assert [
        (event["name"], event.get("path"), trace.files.get(event["args"].get("newpath_hash")))
        for event in trace.events
        if event["name"] in ("stat", "open", "rename")
    ] == expected


def test_dotdot_after_a_symlink_is_not_misnamed(each_tracer):
    (each_tracer.data / "x" / "y").mkdir(parents=True)
    (each_tracer.data / "link").symlink_to("x/y")
    run_python(
        each_tracer,
        """
put(create('data/link/../a'), 1)
put(create('../b', dir_fd=os.open('data/link', os.O_RDONLY)), 2)
""",
    )
    assert written(each_tracer) == [{"data/x/a": 1, "data/x/b": 2}]


def test_dotdot_that_leaves_the_data_dir_is_recorded_under_its_true_name(each_tracer):
    (each_tracer.folder / "store" / "train").mkdir(parents=True)
    (each_tracer.data / "train").symlink_to("../store/train")
    run_python(each_tracer, "put(create('data/train/../x'), 1)")
    assert written(each_tracer) == [{"store/x": 1}]


def test_a_working_directory_entered_through_a_symlink_in_the_data_dir(each_tracer):
    (each_tracer.folder / "store" / "train" / "sub").mkdir(parents=True)
    (each_tracer.data / "train").symlink_to("../store/train")
    script = """
home = os.getcwd()
os.chdir('data'); os.chdir('train'); put(create('a'), 1); put(create('../outside'), 1)
os.chdir('sub')
for size in 2, 4:
    if os.fork() == 0:
        put(create('b'), size); os.access('none', 0); os._exit(0)
    os.wait()
os.chdir(f'{home}/store/train'); put(create('c'), 1)
folder = os.open(f'{home}/data/train', 0); os.fchdir(folder); os.close(folder); put(create('d'), 8)
"""
    run_python(each_tracer, script)
    parent = {"data/train/a": 1, "data/train/d": 8}
    assert written(each_tracer) == [parent, {"data/train/sub/b": 2}, {"data/train/sub/b": 4}]
    assert "data/train/sub/none" in names_seen(each_tracer)


def test_a_folder_renamed_while_open(each_tracer):
    script = """
for name in 'data/current', 'stage': os.mkdir(name)
current, stage = os.open('data/current', 0), os.open('stage', 0)
os.rename('data/current', 'data/old'); os.rename('stage', 'data/public')
put(create('f', dir_fd=current), 1); os.mkdir('sub', dir_fd=stage)
"""
    run_python(each_tracer, script)
    assert written(each_tracer) == [{"data/old/f": 1}]
    assert "data/public/sub" in names_seen(each_tracer)


@pytest.mark.parametrize("data_dir", ["link", "real"])
def test_a_symlinked_data_dir(each_tracer, data_dir):
    (each_tracer.folder / "real" / "sub").mkdir(parents=True)
    (each_tracer.folder / "link").symlink_to("real")
    script = (
        "put(create('link/a'), 1); put(create('real/b'), 2); os.chdir('link'); put(create('c'), 4)"
    )
    run_python(each_tracer, script, flags=["-o", "out/t", "-d", data_dir])
    assert written(each_tracer) == [{"link/a": 1, "real/b": 2, "real/c": 4}]


def test_a_dataset_of_symlinks(each_tracer):
    (each_tracer.folder / "store").mkdir()
    (each_tracer.data / "a").symlink_to("../store/blob")
    run_python(each_tracer, "put(create('data/a'), 1); put(create('store/blob'), 2)")
    assert written(each_tracer) == [{"data/a": 1}]


def test_a_file_renamed_or_unlinked_while_open(each_tracer):
    run_python(
        each_tracer,
        """
a, b = create('data/a'), create('data/b')
os.rename('data/a', 'outside'); os.unlink('data/b')
put(a, 1); put(b, 2)
put(create('data/a'), 4)
if os.fork() == 0:
    put(a, 8); put(b, 16); os._exit(0)
os.wait()
""",
    )
    assert written(each_tracer) == [{"data/a": 5, "data/b": 2}, {"data/a": 8, "data/b": 16}]


def test_handles_and_nameless_files_get_the_kernels_path(each_tracer):
    run_python(
        each_tracer,
        """
put(os.open(f'/proc/self/fd/{create("data/a")}', os.O_WRONLY), 1)
nameless = os.open('data', os.O_TMPFILE | os.O_WRONLY)
put(nameless, 2)
os.symlink(os.readlink(f'/proc/self/fd/{nameless}').split()[0], 'nameless')
put(os.memfd_create('m'), 4)
""",
    )
    nameless = os.path.relpath(os.readlink(each_tracer.folder / "nameless"), each_tracer.folder)
    assert written(each_tracer) == [{"data/a": 1, nameless: 2}]


def test_a_data_dir_matches_whole_components(each_tracer):
    (each_tracer.folder / "data2").mkdir()
    run_python(
        each_tracer, "for name in 'data/a', 'data2/a', 'data.txt', 'dat': put(create(name), 1)"
    )
    assert names_seen(each_tracer) == {"data/a"}


def test_spawn_with_an_empty_environment(each_tracer):
    script = "os.waitpid(os.posix_spawn('/bin/sh', ['sh', '-c', 'printf abc > data/a'], {}), 0)"
    run_python(each_tracer, script)
    assert written(each_tracer) == [{"data/a": 3}]


def test_vfork(each_tracer):
    each_tracer.run(HARD_CASES, "vfork_and_exec")
    assert written(each_tracer) == [{"data/first": 1}, {"data/first": 25, "data/second": 30}]


def test_exec_from_a_thread_that_is_not_the_leader(each_tracer):
    each_tracer.run(HARD_CASES, "exec_from_thread")
    assert written(each_tracer) == [{"data/first": 30, "data/second": 30}]
    trace = each_tracer.trace()
    assert [(e["name"], e["tid"] == trace.pid) for e in trace.named("write", "exec")] == [
        ("exec", True), ("write", False), ("exec", False), ("write", True), ("write", True)
    ]  # fmt: skip


def test_the_leader_may_leave_before_its_threads(each_tracer):
    each_tracer.run(HARD_CASES, "leader_leaves_first")
    assert written(each_tracer) == [{"data/late": 42}]


@pytest.mark.parametrize(
    ("ending", "status", "exit_args"),
    [
        ("os._exit(3)", 3, {"status": 3}),
        ("os.kill(os.getpid(), signal.SIGKILL)", 137, {"signal": signal.SIGKILL}),
    ],
)
def test_an_abrupt_end_loses_nothing(each_tracer, ending, status, exit_args):
    run_python(
        each_tracer,
        f"a = create('data/a')\nfor _ in range(20000): put(a, 2)\n{ending}",
        status=status,
    )
    assert written(each_tracer) == [{"data/a": 40000}]
    last = each_tracer.trace().events[-1]
    assert (last["name"], last["args"]) == ("exit", {"hhash": last["args"]["hhash"], **exit_args})


def test_odd_names_stay_valid_and_distinct(each_tracer):
    names = [b'q"uote', b"back\\slash", b"new\nline", b"\x1b[31m\x7f", b"\xff", b"\xfe", b"\\xff"]
    names += [
        "\ufffd".encode(),
        "\ufffdff".encode(),
        "é😀\u2028".encode(),
        b"\xed\xa0\x80",
        b"x" * 255,
    ]
    result = run_python(
        each_tracer, f"for i, n in enumerate({names}): put(create(b'data/' + n), i + 1)"
    )
    assert written(each_tracer) == [
        {os.fsdecode(b"data/" + name): i + 1 for i, name in enumerate(names)}
    ]
    assert "\x1b" not in result.stderr


def test_the_longest_paths(each_tracer):
    folder = str(each_tracer.data)
    while len(folder) < 4095 - 250:
        folder += "/" + "d" * 200
    os.makedirs(folder)
    paths = [f"{folder}/".ljust(4094, "f") + last for last in "12"]
    with open(paths[1], "w") as inherited:
        script = f"put(create({paths[0]!r}), 1); put({inherited.fileno()}, 2)"
        run_python(each_tracer, script, pass_fds=[inherited.fileno()])
    trace = each_tracer.trace()
    assert byte_totals([trace]) == {
        (trace.pid, path, "write"): i + 1 for i, path in enumerate(paths)
    }


def test_deep_folders_are_named_whole_or_marked_as_cut(each_tracer):
    try:
        run_python(
            each_tracer,
            """
os.chdir('data')
for depth in range(1, 2801):
    os.mkdir('d'); os.chdir('d')
    if depth in (200, 2000, 2800): put(create('f'), depth)
""",
        )
        writes = {e["args"]["ret"]: e["path"] for e in each_tracer.trace().named("write")}
        for depth in 200, 2000:
            assert writes[depth] == f"{each_tracer.data}{'/d' * depth}/f"
        assert writes[2800].startswith(".../d/d/") and writes[2800].endswith("/d/f")
    finally:
        each_tracer.call("rm", "-r", "data")  # too deep for Python


def test_a_path_in_a_page_that_was_never_touched(each_tracer):
    (each_tracer.folder / "name").write_bytes(b"data/absent\0")
    each_tracer.run(HARD_CASES, "path_in_untouched_page")
    assert names_seen(each_tracer) == {"data/absent"}


def test_mounts_and_namespaces(each_tracer):
    (each_tracer.folder / "hidden").mkdir()
    script = """mkdir data/tmp data/bound && mount -t tmpfs none data/tmp
                mount --bind hidden data/bound
                cd data/tmp && printf a > f && cd ../bound && printf bc > g"""
    each_tracer.run("unshare", "--mount", "--pid", "--fork", "sh", "-c", script)
    (trace,) = [trace for trace in each_tracer.traces() if trace.named("write")]
    mounts = {trace.files[fhash]: mount for fhash, mount in trace.metadata("FM").items()}
    data = each_tracer.data
    assert mounts == {f"{data}/tmp/f": f"{data}/tmp", f"{data}/bound/g": f"{data}/bound"}
    assert (trace.start["args"]["ns_pid"], trace.start["args"]["host_pid"]) == (1, trace.pid)


def test_a_path_that_is_resolved_in_a_root_stays_in_it(each_tracer):
    (each_tracer.data / "etc").mkdir()
    (each_tracer.data / "etc/passwd").touch()
    each_tracer.run(HARD_CASES, "open_in_root")
    inside = ["", "etc/passwd", "etc/passwd", "missing", "etc/passwd"]
    opened = [event["path"] for event in each_tracer.trace().named("open")]
    assert opened == [str(each_tracer.data / name) for name in inside]


@pytest.mark.parametrize(("close", "end"), [("closerange(fd, fd + 1)", 140), ("close(fd)", 108)])
def test_a_file_that_another_process_puts_at_the_descriptor_gets_its_name(each_tracer, close, end):
    """The writer never opens or closes, and the kernel reuses every address at once.

    Only `close` is an event, which may be parked, and the next file's name behind it.
    """
    run_python(
        each_tracer,
        f"""
import ctypes
CLONE, CLONE_FILES = {{'x86_64': 56, 'aarch64': 220}}[os.uname().machine], 0x400
fd = create('data/100')
for size in range(101, {end + 1}):
    put(fd, size - 1)
    if not ctypes.CDLL(None).syscall(CLONE, CLONE_FILES | {int(signal.SIGCHLD)}, 0, 0, 0, 0):
        os.{close}
        os.unlink(f'data/{{size - 1}}')
        os._exit(create(f'data/{{size}}') != fd)
    assert os.wait()[1] == 0
""",
    )
    assert written(each_tracer)[0] == {f"data/{size}": size for size in range(100, end)}


def test_names_of_every_length_around_what_a_dentry_holds(each_tracer):
    """The first name is walked from the file, and the second from the working directory."""
    run_python(
        each_tracer,
        """
for size in range(1, 50):
    folder = os.path.abspath('data/' + 'd' * size)
    os.mkdir(folder)
    os.symlink(f'{folder}/{"f" * size}', f'link{size}')
    put(create(f'link{size}'), size)
    back = os.open('.', os.O_RDONLY)
    os.chdir(folder)
    put(create('g' * size), size)
    put(create(f'../{"h" * size}'), size)
    os.fchdir(back)
""",
    )
    expected = {}
    for size in range(1, 50):
        expected |= {f"link{size}": size, f"data/{'h' * size}": size}
        expected[f"data/{'d' * size}/{'g' * size}"] = size
    assert written(each_tracer) == [expected]


def test_a_file_of_the_same_name_at_the_same_addresses_is_another_file(each_tracer):
    """Only the inode's number and generation differ. Its memory is reused after a pause."""
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", each_tracer.data], text=True)
    if kind.strip() not in ("ext2/ext3", "xfs", "tmpfs"):
        pytest.skip("this file system may keep no generations")
    run_python(
        each_tracer,
        f"""
import ctypes, time
CLONE, CLONE_FILES = {{'x86_64': 56, 'aarch64': 220}}[os.uname().machine], 0x400
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.mkdir('data/100')
fd = create('data/100/part')
for size in range(101, 117):
    put(fd, size - 1)
    if not ctypes.CDLL(None).syscall(CLONE, CLONE_FILES | {int(signal.SIGCHLD)}, 0, 0, 0, 0):
        os.closerange(fd, fd + 1)
        os.unlink(f'data/{{size - 1}}/part')
        os.rename(f'data/{{size - 1}}', f'data/{{size}}')
        time.sleep(0.03)
        os._exit(create(f'data/{{size}}/part') != fd)
    assert os.wait()[1] == 0
""",
    )
    assert written(each_tracer)[0] == {f"data/{size}/part": size for size in range(100, 116)}
