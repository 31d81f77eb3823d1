"""The cache beside the traces gives the answers of the traces, or is not used."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from dftracer_inspect import cache, loader
from job_summaries import Summary
from pfw import Process, reader, training_job


def kept(folder):
    return sorted(folder.glob(cache.PREFIX + "*"))


def settle(*paths):
    """Until the clock by which the kernel dates files has moved on."""
    while time.time_ns() < max(path.stat().st_ctime_ns for path in paths) + 20_000_000:
        time.sleep(0.005)


class Entry:
    """One entry for one trace, with a new Cache for each use, as each command has."""

    def __init__(self, folder):
        self.folder, self.trace, self.warnings = folder, reader().save(folder), []

    def open(self):
        return cache.Cache([self.folder], sorted(self.folder.glob("*.gz")), self.warnings.append)

    def write(self, facts="answer"):
        settle(self.trace)
        self.open().write("entry", "options", facts)
        return next(iter(kept(self.folder)), None)

    def read(self):
        return self.open().read("entry", "options")


@pytest.fixture
def entry(tmp_path, as_large):
    return Entry(tmp_path)


@pytest.fixture
def loads(monkeypatch):
    """Gets an item each time that traces are read."""
    done, load = [], loader.Loader.load
    monkeypatch.setattr(loader.Loader, "load", lambda *given: done.append(load(*given)))
    return done


def test_later_commands_read_no_trace_and_give_the_same(tmp_path, cli, loads, request):
    training_job(tmp_path)
    (tmp_path / "cut.pfw").write_bytes(reader(77).text()[:-30])
    commands = [
        ["summary", "--json", "--top", "2"],
        ["validate", "--json"],
        ["sql", "SELECT op, sum(size) FROM events GROUP BY op ORDER BY op"],
    ]

    def answers(*more):
        return [
            cli(*words, *more, "-q", tmp_path, status="validate" in words).out for words in commands
        ]

    expected = answers("--no-cache")
    request.getfixturevalue("as_large")
    loads.clear()
    assert answers() == expected
    assert cli(*commands[0], tmp_path).out == expected[0]
    assert len(loads) == 1
    assert [path.stat().st_mode & 0o777 for path in kept(tmp_path)] == [0o600] * 3


def test_a_command_that_is_repeated_opens_no_database(tmp_path, cli, as_large, monkeypatch):
    (traces := tmp_path / "traces").mkdir()
    (traces / "cut.pfw").write_bytes(reader().text()[:-30])
    settle(*traces.iterdir())

    def answers():
        report = cli("report", traces, "-o", tmp_path / "page.html")
        return report, (tmp_path / "page.html").read_text(), cli("why", traces)

    monkeypatch.setenv("COLUMNS", "100")
    expected = answers()
    assert "Warning: " in expected[0].err
    monkeypatch.setattr("dftracer_inspect.commands.open_trace", None)
    assert answers() == expected
    assert json.loads(cli("why", "--json", traces).out)["headline"] in expected[2].out
    # Whatever changes an answer needs the traces again.
    for words in (["why", "--to", "0.0001"], ["report", "--top", "1", "-o", tmp_path / "other"]):
        with pytest.raises(TypeError):
            cli(*words, traces)
    monkeypatch.setenv("COLUMNS", "60")
    with pytest.raises(TypeError):
        cli("why", traces)


def test_the_off_switches(tmp_path, cli, as_large, monkeypatch):
    cli("validate", "--no-cache", reader().save(tmp_path))
    monkeypatch.setenv("DFTRACER_INSPECT_CACHE", "0")
    cli("validate", tmp_path)
    assert kept(tmp_path) == []


def test_a_descriptor_gets_no_cache(tmp_path, cli, as_large):
    with reader().save(tmp_path).open() as file:
        settle(*tmp_path.iterdir())
        assert "cache" not in cli("validate", f"/dev/fd/{file.fileno()}").err


def test_summaries_get_no_cache(tmp_path, cli, as_large):
    Summary().io("read", 10, 1, 4096).save(tmp_path)
    settle(*tmp_path.rglob("*"))
    cli("sql", "SELECT count(*) FROM events", tmp_path)
    assert kept(tmp_path) == []


def rewrite_in_place(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"\0")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_by_a_copy(path):
    os.replace(shutil.copy2(path, path.with_name("copy")), path)


CHANGES = {
    "grown": lambda path: path.write_bytes(path.read_bytes() * 2),
    "rewritten with its size and time": rewrite_in_place,
    "replaced": replace_by_a_copy,
    "joined by another": lambda path: reader(2).save(path.parent),
    "given other rights": lambda path: path.chmod(0o400),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_trace_that_changed_is_read_anew(entry, change):
    entry.write()
    assert entry.read() == "answer"
    CHANGES[change](entry.trace)
    assert entry.read() is None


def test_a_trace_that_is_changing_gets_no_cache(entry, monkeypatch):
    opened = entry.open()
    CHANGES["grown"](entry.trace)
    opened.write("entry", "options", "answer")
    monkeypatch.setattr(cache, "SETTLED_S", 3600)
    assert entry.write() is None


@pytest.mark.parametrize("change", ["removed", "grown"])
def test_an_entry_does_not_outlive_its_traces(entry, change):
    stale, other = entry.write(), reader(2).save(entry.folder)
    settle(other)
    cache.Cache([other], [other], print).write("entry", "options", "of the other")
    {**CHANGES, "removed": os.unlink}[change](entry.trace)
    before = kept(entry.folder)
    cache.prune([other])
    assert kept(entry.folder) == [path for path in before if path != stale] != []


def test_any_command_prunes_unless_the_cache_is_off(entry, cli):
    path = entry.write()
    entry.trace.unlink()
    cli("summary", "--no-cache", entry.folder, status=1)
    assert path.exists()
    assert "holds no .pfw" in cli("summary", entry.folder, status=1).err
    assert kept(entry.folder) == []


def test_a_draft_that_a_killed_command_left_is_pruned_after_a_day(entry):
    old, new = (entry.folder / f"{cache.PREFIX}{os.geteuid()}-{name}.part" for name in "ab")
    for draft in (old, new):
        draft.touch(0o600)
    os.utime(old, (0, time.time() - cache.ABANDONED_S - 60))
    cache.prune([entry.folder])
    assert kept(entry.folder) == [new]


def test_validate_does_not_need_the_stacks_beside_the_traces(entry, cli):
    (entry.folder / "job.stacks.json").symlink_to("gone")
    settle(entry.trace)
    assert cli("validate", entry.folder).out.endswith("valid.\n")


def test_damage_to_any_column_makes_a_command_read_the_traces(tmp_path, cli, as_large, loads):
    settle(reader().save(tmp_path))
    query = ("sql", "SELECT sum(size), max(ts), max(id) FROM events", tmp_path)
    expected = cli(*query).out
    (path,) = kept(tmp_path)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert cli(*query).out == cli(*query).out == expected
    assert len(loads) == 2


def test_other_options_and_another_version_do_not_match(entry, monkeypatch):
    entry.write()
    assert entry.open().read("entry", "others") is None
    monkeypatch.setattr(cache, "code_version", lambda: "another")
    assert entry.read() is None


def test_a_damaged_cache_is_never_believed(entry):
    rng = random.Random(0)
    facts = [rng.random() for _ in range(300)]
    path = entry.write(facts)
    whole = path.read_bytes()
    for at in [
        *range(120),
        *rng.sample(range(len(whole)), 100),
        *range(len(whole) - 9, len(whole)),
    ]:
        path.write_bytes(whole[:at])
        assert entry.read() is None
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        assert entry.read() in (None, facts)


def as_link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


def as_pipe(path):
    path.unlink()
    os.mkfifo(path, 0o600)


PLANTS = {
    "another user's": lambda path: os.chown(path, 65534, 65534),
    "writable by others": lambda path: path.chmod(0o660),
    "a hard link": lambda path: os.link(path, path.with_name("elsewhere")),
    "a symbolic link": as_link,
    "a pipe": as_pipe,
}


@pytest.mark.parametrize("plant", PLANTS)
def test_only_a_private_file_is_read_and_nothing_is_written_through_another(entry, plant):
    if plant == "another user's" and os.geteuid():
        pytest.skip("only root can give a file away")
    PLANTS[plant](entry.write())
    assert entry.read() is None
    cache.prune([entry.folder])
    assert len(kept(entry.folder)) == 1
    others = {path: path.read_bytes() for path in entry.folder.glob("elsewhere")}
    entry.write("new")
    assert entry.read() == "new"
    assert {path: path.read_bytes() for path in others} == others


def test_writers_at_once_leave_one_whole_entry(entry):
    answers = [[number] * 20_000 for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda facts: (entry.write(facts), entry.read())[1], answers * 3)
        assert all(found in answers for found in read)
    assert (len(kept(entry.folder)), entry.warnings) == (1, [])


def test_old_entries_make_room(entry):
    abandoned = entry.write().with_suffix(".part")
    abandoned.touch(0o600)
    os.utime(abandoned, (0, 0))
    for number in range(2 * cache.MOST_FILES):
        entry.open().write(f"entry{number}", None, number)
    assert len(kept(entry.folder)) == cache.MOST_FILES
    assert not abandoned.exists()


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A trace of over 1 MiB that has been left alone for long enough."""
    process, rng = Process(), random.Random(0)
    for n in range(60_000):
        process.io("read", f"/data/{rng.randrange(20_000)}", n * 10, 5, ret=rng.randrange(10**6))
    path = process.save(tmp_path_factory.mktemp("large"))
    time.sleep(cache.SETTLED_S)
    return path


def inspect(*words):
    return [sys.executable, "-m", "dftracer_inspect", *map(str, words)]


@pytest.mark.soak
@pytest.mark.parametrize(
    "spoil, cause",
    [
        ("mount -o remount,ro .", "Read-only file system"),
        ("{ cat /dev/zero >.filler || true; } 2>&-", "No space left on device"),
        ("head -c 4M /dev/zero >.filler", "nearly full"),
    ],
)
def test_a_folder_that_takes_no_cache_costs_only_a_note(tmp_path, large, spoil, cause):
    script = f"""mount -t tmpfs -o size=8m none {tmp_path} && cd {tmp_path} && cp {large} . &&
        {spoil} && sleep 3 && "$@" && ls -A"""
    command = ["unshare", "-rm", "sh", "-c", script, "sh", *inspect("validate", ".")]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("60,000 events in 1 file: valid.")
    assert cache.PREFIX not in result.stdout
    assert "No cache was kept in .: " in result.stderr
    assert cause in result.stderr


@pytest.mark.soak
def test_commands_at_once_and_after_damage_agree(large):
    def answer(*more):
        return subprocess.check_output(inspect("summary", "--json", large.parent, *more))

    expected = answer("--no-cache")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: answer(), range(3))) == [expected] * 3
    assert len(kept(large.parent)) == 2
    for path in kept(large.parent):
        with path.open("r+b") as file:
            file.seek(path.stat().st_size // 2)
            file.write(bytes(64))
    assert answer() == answer() == expected
    assert answer("--from", "0.1") == answer("--from", "0.1", "--no-cache") != expected


@pytest.mark.soak
def test_dftracers_readers_see_the_same_beside_a_cache(large, venvs, tmp_path):
    def seen(folder):
        shutil.rmtree(folder / ".dftindex", ignore_errors=True)
        counts = [
            subprocess.check_output([venvs / venv / "bin/dftracer_event_count", "-d", folder])
            for venv in ("core", "upstream")
            if not shutil.rmtree(folder / ".dftindex", ignore_errors=True)
        ]
        settings = [f"trace_path={folder}", "analyzer/preset=posix", "cluster.host=127.0.0.1"]
        settings += ["cluster.n_workers=1", "analyzer.checkpoint=false"]
        settings += ["output=json", "output.file_path=found.json"]
        shutil.rmtree(folder / ".dftindex", ignore_errors=True)
        environment = {"USER": "test", "PATH": os.environ["PATH"]}
        analyzer = venvs / "core/bin/dfanalyzer"
        subprocess.run([analyzer, *settings], cwd=tmp_path, env=environment, check=True)
        view = next(iter(json.loads((tmp_path / "found.json").read_text())["views"].values()))
        return counts, view["summary"]["layers"]["posix"]["count"]

    (tmp_path / "bare").mkdir()
    shutil.copy(large, tmp_path / "bare")
    subprocess.run(inspect("summary", large.parent), check=True, stdout=subprocess.DEVNULL)
    assert kept(large.parent)
    counts, calls = seen(large.parent)
    assert (counts, calls) == seen(tmp_path / "bare")
    assert calls == 60_000
