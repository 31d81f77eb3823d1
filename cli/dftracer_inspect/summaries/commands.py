"""What `jobs` does, and what the other commands do when their input is summaries."""

from __future__ import annotations

import json
from argparse import Namespace

from .. import InspectError, terminal, why
from ..inputs import Inputs, find_inputs
from ..progress import Progress
from . import ranking, verdict
from .folders import Skipped, find_job, read_parts, site_folder
from .job import Job


def rank_jobs(options: Namespace) -> int:
    progress, top = Progress(not options.quiet), options.top or (1000 if options.json else 10)
    try:
        found = ranking.rank(options.folder or site_folder(), options.user, top, progress)
    finally:
        progress.clear()
    print(json.dumps(found, indent=2) if options.json else ranking.format_text(found))
    return 0


def _of_inputs(inputs: Inputs) -> Job:
    skipped = Skipped()
    for reason, paths in inputs.skipped.items():
        for path in paths:
            skipped.add(str(path), reason)
    sources = (str(source.path) for source in inputs.sources)
    if not (parts := list(read_parts(sources, skipped, in_full=True, follow=True))):
        raise InspectError(" ".join(["no summary can be used.", *skipped.describe()]))
    return Job(parts, skipped)


def _by_id(folders: list[str], job: str, user: int | None) -> Job:
    skipped = Skipped()
    return Job(find_job(folders or [site_folder()], job, user, skipped), skipped)


def chosen_job(options: Namespace) -> Job | None:
    """None if the command's input is traces."""
    if options.job:
        job = _by_id(options.paths, options.job, options.user)
    elif (inputs := find_inputs(options.paths)).are_summaries:
        job = _of_inputs(inputs)
    else:
        return None
    if options.since is not None or options.until is not None:
        raise InspectError(
            "a summary's files, threads and histograms are of the whole job, so --from and --to "
            "cannot cut it. `report` shows its totals over time"
        )
    if getattr(options, "compute", None) or options.dump is not None:
        raise InspectError("a summary has no regions for --compute, and no dumps for --dump")
    return job


def print_answer(job: Job, options: Namespace) -> int:
    if options.command == "why":
        found = verdict.explain(job)
        print(json.dumps(found.as_json(), indent=2) if options.json else why.format_text(found))
        return 0
    from .summary import headline, summarize, tables

    top = options.top or (1000 if options.json else 10)
    summary, _ = summarize(job, top, options.all_findings)
    if options.json:
        print(json.dumps(summary, indent=2))
    else:
        print(terminal.format_summary(summary, headline(summary), tables(summary)))
    return 0


def render_report(job: Job, options: Namespace) -> str:
    from .report import render

    title = f"Job {job.id}" if job.id else ", ".join(options.paths)
    return render(job, title, options.top or 20, options.all_findings)


def compared_jobs(options: Namespace) -> tuple[Job, Job] | None:
    """None if both are traces."""
    if options.jobs:
        return _by_id([], options.before, options.user), _by_id([], options.after, options.user)
    before, after = find_inputs([options.before]), find_inputs([options.after])
    if before.are_summaries != after.are_summaries:
        raise InspectError(
            "a summary cannot be compared with a trace, since they hold different calls. "
            "Record both runs in the same way"
        )
    return (_of_inputs(before), _of_inputs(after)) if before.are_summaries else None
