"""Rules that turn the measurements into findings. docs/inspect-reference.md has each threshold."""

from __future__ import annotations

from ..sweep import Sweep
from ..trace import Row, Trace
from ..why import Explanation
from . import balance, blocking, chunks, lookups, shared_files, sizes
from .case import Case
from .ranks import starved_loader, straggler

LEAST_SHARE = 0.02
# What `why` calls the time that a finding about calls could explain.
WAITS_FOR_CALLS = {"read", "metadata", "write", "checkpoint", "lock", "imports", "unknown"}

# The first three set aside the files whose small pieces, re-reads and locks they explain.
OF_CALLS = (
    chunks.chunk_shapes,
    shared_files.data_sieving,
    shared_files.independent_writes,
    shared_files.misaligned_writes,
    balance.between_ranks,
    blocking.slow_mounts,
    blocking.sync_storm,
    blocking.lock_waits,
    blocking.page_faults,
    sizes.small_transfers,
    sizes.random_transfers,
    sizes.rereads,
    lookups.metadata_storm,
    lookups.imports,
)
OF_BALANCE = ("rank_imbalance", "one_rank", "one_aggregator")
OF_THE_JOB = (blocking.unfinished_calls, blocking.checkpoints, starved_loader, straggler)


def diagnose(
    trace: Trace, sweep: Sweep, ranks: list[Row], explanation: Explanation | None
) -> list[Row]:
    """The findings, costliest first."""
    trace.progress.stage("looking for causes")
    case = Case(trace, sweep, ranks)
    waited = _waited_for_calls(case, explanation)
    of_calls = [found for rule in OF_CALLS for found in rule(case)]
    for found in of_calls:
        found["cost_s"] = min(found["cost_s"], waited)
    findings = [found for rule in OF_THE_JOB for found in rule(case)] + of_calls
    # Where a rank is slow for moving more, the finding that says so has the better advice.
    told = {found["data"]["process"] for found in of_calls if found["kind"] in OF_BALANCE}
    findings = [f for f in findings if f["kind"] != "straggler" or f["data"]["process"] not in told]
    for found in findings:
        found["share"] = min(found["cost_s"] / case.run_s, 1) if case.run_s else 0
    return sorted(findings, key=lambda found: -found["cost_s"])


def _waited_for_calls(case: Case, explanation: Explanation | None) -> float:
    """Calls that nobody waited for cost nothing, as far as the trace shows which those are."""
    if explanation and explanation.conclusive:
        return sum(s.end_s - s.start_s for s in explanation.path if s.kind in WAITS_FOR_CALLS)
    # Time in a library is more than that of its system calls.
    if case.trace.has_libraries:
        return case.sweep.span / 1e9
    unhidden = case.sweep.io_time_s()["unhidden_io_time_s"]
    if unhidden is None:
        return case.sweep.span / 1e9
    return float(max([unhidden, *(rank["unhidden_at_most_s"] for rank in case.ranks)]))
