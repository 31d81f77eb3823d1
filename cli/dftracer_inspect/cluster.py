"""Has the workers of a Dask cluster read the trace files."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from . import InspectError, how_to_install, shares
from .inputs import is_stream
from .loader import Numbered
from .sources import Source

CONNECT_S = 10
# Slurm may take a while to start a worker, or to replace one.
WORKERS_S = 30
FETCH_S = 120
POLL_S = 0.02
SHARE_BYTES = 16 << 20
SHARES_PER_THREAD = 2


def _task() -> Callable[[dict[str, Any]], dict[str, Any]]:
    """An inner function is sent as code, so it runs on a worker that lacks this package too."""

    def read_traces(request: dict[str, Any]) -> dict[str, Any]:
        from importlib import import_module

        try:
            found = import_module("dftracer_inspect.shares").answer(request)
        except ImportError as error:
            found = {"fault": f"lacks dftracer-inspect ({error}). Install it in that environment"}
        if "fault" in found and not request["only_check"]:
            found["worker"] = import_module("distributed").get_worker().address
        return dict(found)

    return read_traces


def _checked(found: dict[str, Any]) -> dict[str, Any]:
    if "fault" in found:
        raise InspectError(f"the Dask worker {found['worker']} {found['fault']}")
    if "error" in found:
        raise InspectError(found["error"])
    return found


def split(sources: list[Source], threads: int) -> list[list[Numbered]]:
    """Shares of about SHARE_BYTES, or smaller ones if a thread would else have nothing to do."""
    most = min(SHARE_BYTES, sum(source.size for source in sources) / (SHARES_PER_THREAD * threads))
    found: list[list[Numbered]] = []
    size = 0
    for number, source in enumerate(sources):
        if not found or size >= most:
            found.append([])
            size = 0
        found[-1].append((number, source))
        size += source.size
    return found


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise InspectError(f"--scheduler needs Dask. {how_to_install('dask')}") from None
    # It would print a traceback for what is reported here in a line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        raise InspectError(f"no Dask scheduler answers at {address}: {error}") from None
    try:
        yield client
    except distributed.KilledWorker:
        raise InspectError(
            "Dask workers died again and again on the same traces. Give each thread 2 GB of memory"
        ) from None
    except (
        CancelledError,
        distributed.comm.core.CommClosedError,
        distributed.client.ClosedClientError,
    ):
        raise _lost(address) from None
    except (OSError, RuntimeError):
        if client.status != "running":
            raise _lost(address) from None
        raise
    finally:
        client.close(timeout=CONNECT_S)


def _lost(address: str) -> InspectError:
    return InspectError(f"lost the connection to the Dask scheduler at {address}")


def _threads(client: Any, address: str) -> int:
    """Those of all workers, once there are any."""
    deadline = time.monotonic() + WORKERS_S
    while True:
        if client.status != "running":
            raise _lost(address)
        if threads := sum(client.nthreads().values()):
            return int(threads)
        if time.monotonic() > deadline:
            raise InspectError(
                f"the Dask scheduler at {address} has had no worker for {WORKERS_S} s. "
                f"Start some with: dask worker {address}"
            )
        time.sleep(10 * POLL_S)


def read(
    address: str, sources: list[Source], keep_args: bool, take: Callable[[dict[str, Any]], None]
) -> None:
    """Passes each share's tables to `take`, in order. Dask reads anew what a lost worker had."""
    for source in sources:
        if is_stream(source.path):
            raise InspectError(f"{source.path}: Dask workers cannot read a pipe. Save it as a file")
    with _connected(address) as client:
        threads, task, next_look = _threads(client, address), _task(), 0.0
        check = shares.request([(0, sources[0])], keep_args, only_check=True)
        for worker, found in sorted(client.run(task, check, on_error="ignore").items()):
            _checked({"worker": worker, **found})
        waiting, running = split(sources, threads)[::-1], list[Any]()
        while waiting or running:
            # A worker holds its results in memory until they are fetched.
            while waiting and len(running) < SHARES_PER_THREAD * threads:
                request = shares.request(waiting.pop(), keep_args)
                running.append(client.submit(task, request, pure=False))
            if not running[0].done():
                time.sleep(POLL_S)
                if time.monotonic() > next_look:
                    threads, next_look = _threads(client, address), time.monotonic() + 1
                continue
            try:
                found = running[0].result(timeout=FETCH_S)
            except (TimeoutError, asyncio.TimeoutError):
                # Its worker was lost just now, and no other has read the share yet.
                continue
            running.pop(0).release()
            take(_checked(found))
