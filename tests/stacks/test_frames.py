"""The exact frames of programs that have no frame pointers."""

import pytest

from .frames import FLAGS, PROGRAMS, at, chain, frames, naps, own, sleeps, stack_of


def naps_of(tracer, program, *words):
    tracer.run(PROGRAMS / program, *words, flags=FLAGS)
    return naps(*tracer.traces())


def test_a_wait_has_its_stack_in_every_variant(each_tracer):
    assert naps_of(each_tracer, "chain", "nap", "thread", "signal", "buffer", 40000) == [
        chain("nap"),
        frames("chain", "in_thread", "nap"),
        chain("in_handler", "nap"),
        chain("with_buffer", "nap"),
    ]
    trace = each_tracer.trace()
    innermost = stack_of(trace, sleeps(trace, "clock_nanosleep")[0])[-1]
    assert innermost.startswith("clock_nanosleep (libc.so.6")


@pytest.mark.parametrize("program", ["chain-debug", "chain-clang", "chain-split"])
def test_debug_information_gives_lines_and_inlined_functions(tracer, program):
    def lines(*symbols):
        return [at(symbol, program, "chain.c") for symbol in symbols]

    plain, inlined = naps_of(tracer, program, "nap", "inline")
    assert plain == [f"_start ({program})", *lines("main", "outer", "middle", "inner", "nap")]
    assert inlined[-3:] == lines("host", "inlined", "nap")


def test_a_frame_with_no_symbol_does_not_take_its_neighbours(tracer):
    expected = frames("chain-stripped", "??", "??", "??", "middle", "??", "??")
    assert naps_of(tracer, "chain-stripped", "nap") == [expected]


def test_a_static_program(tracer):
    (stack,) = naps_of(tracer, "chain-static", "nap")
    expected = chain("nap", program="chain-static")
    assert stack[0] == expected[0]
    assert [frame for frame in stack if frame in expected] == expected


def test_cpp_names_are_demangled(tracer):
    assert naps_of(tracer, "shapes") == [
        frames(
            "shapes",
            "_start",
            "main",
            "main::{lambda#1}::operator()",
            "io::Cache<...>::Cache",
            "io::load<int>",
            "io::Reader::operator<",
            "io::Reader::operator()",
            "(anonymous namespace)::nap",
        )
    ]


def test_fortran_names_are_demangled(tracer):
    marks = {"main": "solver", "MAIN__": "solver", "step_": "step", "grid::relax": "relax"}
    (stack,) = naps_of(tracer, "solver")
    assert stack[0] == "_start (solver)"
    assert [frame.split()[0] for frame in stack[1:]] == list(marks)
    assert stack[2:] == [at(name, "solver", "solver.f90", marks[name]) for name in marks][1:]


def test_a_corrupt_or_endless_chain_is_cut_and_flagged(tracer):
    words = ("corrupt", "endless", "deep", "buffer", 100000, "nap")
    corrupt, endless, deep, large, after = naps_of(tracer, "chain", *words)
    assert corrupt == ["...", *frames("chain", "corrupt", "nap")]
    assert endless == ["...", *frames("chain", "endless", "looped", "nap")]
    assert deep == ["...", *frames("chain", *["recurse"] * (len(deep) - 2), "nap")]
    assert 500 < len(deep) <= 513
    assert large == ["...", *frames("chain", "with_buffer", "nap")]
    assert after == chain("nap")


def test_a_library_whose_code_has_been_patched(tracer):
    assert naps_of(tracer, "chain", "patch") == [chain("patch", "nap")]


def test_each_stack_is_written_once(tracer):
    assert naps_of(tracer, "chain", *["nap"] * 20) == [chain("nap")] * 20
    hashes = [note["value"] for note in tracer.trace().notes("SH")]
    assert len(hashes) == len(set(hashes))


@pytest.mark.parametrize("layers", ["stacks", "waits,stacks"])
def test_only_slow_file_calls_have_stacks(tracer, layers):
    tracer.run(PROGRAMS / "chain", "save", flags=(*FLAGS[:-1], layers))
    trace = tracer.trace()
    (slow,) = trace.named("write")
    assert own(stack_of(trace, slow)) == chain("save")
    assert (slow["path"], slow["args"]["ret"]) == (f"{tracer.data}/saved", 64 << 20)
    quick = [event for event in trace.named("pwrite") if event["dur"] < 999]
    assert len(trace.named("pwrite")) == 1000
    assert len(quick) > 900
    assert not [event for event in quick if {"stack_hash", "stack_missing"} & set(event["args"])]
