"""Has the workers of a Dask cluster read the trace files."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

from . import InspectError, how_to_install, shares
from .inputs import is_stream
from .loader import Numbered
from .sources import Source

CONNECT_S = 10
# Slurm may take a while to start a worker, or to replace one.
WORKERS_S = 30
# Workers report to the scheduler every few seconds, also while they work.
SILENT_S = 60
LOOK_S = 1.0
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
        wait([_started(client.close)], CONNECT_S)


def _lost(address: str) -> InspectError:
    return InspectError(f"lost the connection to the Dask scheduler at {address}")


def _started(call: Callable[[], Any]) -> Future[Any]:
    """Dask waits for ever for a process that is stopped, so only a thread that may be left does."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class _Watch:
    """Waits for the cluster only as long as it shows signs of life."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        # For each worker: its last report by the scheduler's clock, and when we first saw that.
        self._reports: dict[str, tuple[float, float]] = {}
        self.threads = 0
        self._look()

    def result(self, call: Callable[[], Any]) -> Any:
        future, began = _started(call), time.monotonic()
        while not wait([future], LOOK_S).done:
            self._look()
            for worker, (_, since) in sorted(self._reports.items()):
                if time.monotonic() > max(since, began) + SILENT_S and not future.done():
                    raise InspectError(
                        f"the Dask worker {worker} has been stopped, paused or out of reach for "
                        f"{SILENT_S} s. End it or let it go on, and run the command again"
                    )
        return future.result()

    def _look(self) -> None:
        deadline = time.monotonic() + WORKERS_S
        while not (workers := self._workers()):
            if time.monotonic() > deadline:
                raise InspectError(
                    f"the Dask scheduler at {self._address} has had no worker for {WORKERS_S} s. "
                    f"Start some with: dask worker {self._address}"
                )
            time.sleep(LOOK_S / 5)
        before, self._reports = self._reports, {}
        for name, worker in workers.items():
            # Dask pauses a worker that is short of memory, which still reports.
            report = 0 if worker.get("status") == "paused" else worker["last_seen"]
            is_same = name in before and before[name][0] == report
            self._reports[name] = before[name] if is_same else (report, time.monotonic())
        self.threads = sum(worker["nthreads"] for worker in workers.values())

    def _workers(self) -> dict[str, Any]:
        asked = _started(partial(self._client.scheduler_info, n_workers=-1))
        if not wait([asked], max(SILENT_S, CONNECT_S)).done:
            raise InspectError(f"the Dask scheduler at {self._address} has stopped answering")
        if self._client.status != "running":
            raise _lost(self._address)
        return dict(asked.result().get("workers", {}))


def read(
    address: str, sources: list[Source], keep_args: bool, take: Callable[[dict[str, Any]], None]
) -> None:
    """Passes each share's tables to `take`, in order. Dask reads anew what a lost worker had."""
    for source in sources:
        if is_stream(source.path):
            raise InspectError(f"{source.path}: Dask workers cannot read a pipe. Save it as a file")
    with _connected(address) as client:
        watch, task = _Watch(client, address), _task()
        check = shares.request([(0, sources[0])], keep_args, only_check=True)
        checks = watch.result(partial(client.run, task, check, on_error="ignore"))
        for worker, found in sorted(checks.items()):
            _checked({"worker": worker, **found})
        waiting, running = split(sources, watch.threads)[::-1], list[Any]()
        while waiting or running:
            # A worker holds its results in memory until they are fetched.
            while waiting and len(running) < SHARES_PER_THREAD * watch.threads:
                request = shares.request(waiting.pop(), keep_args)
                running.append(client.submit(task, request, pure=False))
            found = watch.result(running[0].result)
            running.pop(0).release()
            take(_checked(found))
