"""The header, the libraries and their packages, as a compiler and a linker meet them."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.c_jobs import INCLUDE, LIB, PRELOAD, PROGRAMS, SHARED, SOURCES, tool
from support.tracer import BUILD, ROOT

STRICT = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Wcast-qual -Wcast-align -Werror"
STRICT_C = f"{STRICT} -Wstrict-prototypes -Wwrite-strings".split()
STRICT_CXX = f"{STRICT} -Wold-style-cast -Wzero-as-null-pointer-constant".split()
LEVELS = ["-O0", "-O1", "-O2", "-O3", "-Os", "-O2 -flto"]
# Every standard and every level, though not every pair: a C++ compile takes most of a second.
CXX_BUILDS = [(11, "-O0"), (14, "-O1"), (17, "-O2 -flto"), (20, "-O3")]
EXAMPLE = ROOT / "docs/examples/regions.c"


def in_parallel(commands):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda command: tool(*command), commands))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c_compiles_without_warnings(compiler):
    in_parallel(
        [
            compiler,
            f"-std=c{year}",
            *level.split(),
            *STRICT_C,
            INCLUDE,
            "-S",
            SOURCES / "api.c",
            "-o-",
        ]
        for year in (99, 11, 17)
        for level in LEVELS
    )


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx_compiles_without_warnings(compiler):
    common = [compiler, INCLUDE, "-S", "-o-"]
    in_parallel(
        [[*common, "-std=c++11", *STRICT.split(), "-xc++", SOURCES / "api.c"]]
        + [
            [*common, f"-std=c++{year}", *level.split(), *STRICT_CXX, SOURCES / "api.cpp"]
            for year, level in CXX_BUILDS
        ]
    )


def test_cxx_header_brings_the_headers_that_dftracer_programs_leave_out():
    source = """extern "C" {
        #include <dftracer/dftracer.h>
        }
        int main() { char s[2]; sprintf(s, "1"); return strcmp(s, "1") + sleep(0); }"""
    tool("g++", INCLUDE, "-fsyntax-only", "-xc++", "-", input=source)


@pytest.mark.parametrize("library", [LIB / "libdftracer.so", PRELOAD])
def test_library_needs_libc_alone_and_cannot_start_threads_or_handle_signals(library):
    needed = re.findall(r"NEEDED.*\[(.*)\]", tool("readelf", "-d", library))
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
    imports = set(re.findall(r" U (\w+)", tool("nm", "-D", library)))
    assert not imports & {"pthread_create", "sigaction", "signal", "fork", "fopen", "abort", "exit"}
    assert int(tool("size", library).splitlines()[1].split()[0]) < 64 << 10


def test_only_the_api_is_exported():
    def exports(library):
        return set(tool("nm", "-D", "--defined-only", "-j", library).split())

    headers = "".join(path.read_text() for path in (ROOT / "lib/include/dftracer").glob("*.h"))
    assert exports(LIB / "libdftracer.so") == set(
        re.findall(r"^DFTRACER_API [^(;]*?(\w+)[(;]", headers, re.MULTILINE)
    )
    assert exports(PRELOAD) == {"__asan_default_options"}


@pytest.mark.parametrize(
    "path", [LIB / "libdftracer.so", PROGRAMS / "puppet-static", PROGRAMS / "plugin-archive.so"]
)
def test_each_copy_has_one_probe_with_a_semaphore(path):
    notes = tool("readelf", "-n", path)
    (probe,) = re.findall(
        r"Provider: dftracer\s+Name: event\s+.*Semaphore: (\w+)\s+Arguments: (\S+)", notes
    )
    assert int(probe[0], 16) != 0
    assert probe[1] in ("8@%rdi", "8@x0")


def test_a_program_may_have_a_finalize_of_its_own(lone_job):
    (lone_job.folder / "own.c").write_text("int finalize(int code) { return code; }")
    program = lone_job.folder / "program"
    tool("gcc", INCLUDE, EXAMPLE, lone_job.folder / "own.c", LIB / "libdftracer.a", "-o", program)
    lone_job.run(program, env=lone_job.bare)


@pytest.mark.parametrize("name", ["dftracer_core", "dftracer_core_dbg", "dftracer_dbg"])
def test_dftracers_library_names_link(lone_job, name):
    program = lone_job.folder / "program"
    tool("gcc", INCLUDE, EXAMPLE, SHARED[0], f"-l{name}", SHARED[2], "-o", program)
    lone_job.run(program, env=lone_job.bare)


def make(job, *arguments):
    tool(
        "make", "-s", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments, env=job.bare
    )


def test_pkg_config_works_from_a_prefix_and_a_static_program_finds_its_daemon(lone_job):
    prefix, program = lone_job.folder / "prefix", lone_job.folder / "program"
    make(lone_job, "install-lib", f"PREFIX={prefix}")
    search = {**lone_job.bare, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = tool("pkg-config", "--cflags", "--libs", "dftracer", env=search).split()
    tool("gcc", EXAMPLE, *flags, "-o", program)
    lone_job.run(program, env=lone_job.bare, settings={"LD_LIBRARY_PATH": prefix / "lib"})

    (prefix / "bin").mkdir()
    shutil.copy(BUILD / "bin/dftracerd", prefix / "bin")
    tool("gcc", "-static", EXAMPLE, *flags, "-o", program)
    lone_job.run(program)
    assert lone_job.trace().story[-1] == "simulation"


def test_find_package_works_from_a_moved_prefix(lone_job):
    folder = lone_job.folder
    make(lone_job, "install-lib", f"DESTDIR={folder}", "PREFIX=/opt/elsewhere")
    targets = [
        "${DFTRACER_LIBRARIES}",
        "dftracer_core",
        "dftracer::dftracer_core",
        "dftracer_static",
    ]
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.10)\nproject(user C)\n"
        "find_package(dftracer REQUIRED)\nfind_package(dftracer 4.0.0 REQUIRED)\n"
        + "".join(
            f"add_executable(p{i} {EXAMPLE})\ntarget_link_libraries(p{i} {target})\n"
            for i, target in enumerate(targets)
        )
    )
    tool("cmake", "-S", folder, "-B", folder / "b", f"-DCMAKE_PREFIX_PATH={folder}/opt/elsewhere")
    tool("cmake", "--build", folder / "b", env=lone_job.bare)
    for i in range(len(targets)):
        lone_job.run(folder / f"b/p{i}", env=lone_job.bare)

    make(lone_job, "uninstall", f"DESTDIR={folder}", "PREFIX=/opt/elsewhere")
    assert [path for path in (folder / "opt").rglob("*") if not path.is_dir()] == []


def test_bpftrace_reads_the_probe(lone_job):
    steps = ["pause", "begin", "outer", "metadata", "k", "v", "region", "inner", "end", "pause"]
    puppet = lone_job.start(PROGRAMS / "puppet-archive", *steps, env=lone_job.bare)
    puppet.paused()
    script = (
        ROOT / "docs/examples/regions.bt"
    ).read_text() + 'interval:ms:20 { printf("tick\\n"); }'
    command = ["bpftrace", "-q", "-B", "line", "-p", puppet.pid, "-e", script]
    bpftrace = lone_job.start(*command, env=lone_job.bare, stderr=subprocess.DEVNULL)
    assert [bpftrace.stdout.readline() for _ in range(10)] == ["tick\n"] * 10
    puppet.resume()
    lines = (line.split() for line in bpftrace.stdout if line != "tick\n")
    inner, outer = next(lines), next(lines)
    assert [inner[:2], outer[:2]] == [["puppet", "inner"], ["puppet", "outer"]]
    assert 0 < int(inner[2]) < int(outer[2])
    puppet.paused()
    assert puppet.finish() == []
