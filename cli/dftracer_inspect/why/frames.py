"""What a stack says. All knowledge of well-known libraries' frames is in this file."""

from __future__ import annotations

import re
from functools import cached_property
from posixpath import basename
from typing import NamedTuple

_PYTHON = re.compile(r"(\S+) \(((?:[/<].*|.*\.py\w?|\S+)):(-?\d{1,10})\)", re.DOTALL)
_NATIVE = re.compile(r"(.*) \(([^ ()]*)(?: (.*):(\d{1,10}))?\)", re.DOTALL)
_INSTALLED = re.compile(
    r".*/(?:site|dist)-packages/|.*/lib(?:64)?/python\d[\d.]*t?/|.*\.zip/|<frozen "
)
_INTERPRETER = ("python", "libpython")
_SYSTEM_LIBRARY = re.compile(r"lib|ld[-.]|python|\[|\?|$|.*\.so\b")

_PAUSE = re.compile(r"!lib(c|pthread)[-.].*:(__libc_)?pause")


class Frame(NamedTuple):
    function: str
    # A Python frame's file, or a native one's library.
    place: str
    line: int
    is_python: bool
    source: str = ""

    @property
    def name(self) -> tuple[str, str]:
        """The same for all lines of a function."""
        return self.function, self.place

    @property
    def module(self) -> str | None:
        """The file of an installed Python module, from its package on."""
        found = _INSTALLED.match(self.place) if self.is_python else None
        return self.place[found.end() :] if found else None

    @property
    def key(self) -> str:
        """What the patterns below match: `file:function`, or `!library:symbol`."""
        if not self.is_python:
            return f"!{self.place}:{self.function}"
        # A library may also be used from its source tree.
        return f"/{self.module or self.place}:{self.function.rpartition('.')[2]}"

    def __str__(self) -> str:
        where = basename(self.place) if self.is_python else self.source or self.place
        return (
            f"{self.function} ({where}:{self.line})" if self.line else f"{self.function} ({where})"
        )


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# The library in a frame that stands for a recorded MPI call, where no stack shows one.
MPI_LIBRARY = "libmpi"

# What a thread is at. An inner frame overrides an outer one, but see `Stack.activity`.
IMPORT, LOAD, SAVE, START, EXIT = "import", "load", "save", "start", "exit"

_LOADER = _any(
    r"/torch/utils/data/dataloader\.py:(__next__|_next_data|__iter__|_reset)$",
    # Not the bodies of these modules and their classes, which run as PyTorch is imported.
    r"/torch/utils/data/_utils/(worker|fetch|collate|pin_memory)\.py:_?[a-z]",
    r"/torch/utils/data/datapipes/.*:(__next__|__iter__|wrap_generator|wrap_next)$",
    r"/(torchdata|webdataset|litdata|streaming|grain|ffcv|nvidia/dali|ray/data)/.*:(__next__|__iter__)$",
    r"/tensorflow/python/data/ops/iterator_ops\.py:",
    r"/datasets/(arrow|iterable)_dataset\.py:(__getitems?__|__iter__)$",
)
_ACTIVITIES = {
    EXIT: _any(r"^!.*:(Py_FinalizeEx|Py_Exit|__run_exit_handlers)$"),
    IMPORT: _any(
        r"^/importlib[./]_bootstrap",
        r"^!.*:(PyImport_ImportModuleLevelObject|pymain_init|Py_InitializeFromConfig)$",
    ),
    START: _any(
        r"/multiprocessing/(process\.py:start|spawn\.py:(spawn_main|_main)|forkserver\.py:main)$",
        r"/multiprocessing/pool\.py:(__init__|_terminate_pool)$",
        r"/torch/utils/data/dataloader\.py:(_get_iterator|_shutdown_workers)$",
    ),
    SAVE: _any(
        r"/torch/serialization\.py:(save|_save|_legacy_save)$",
        r"/torch/distributed/checkpoint/state_dict_saver\.py:",
        r"/safetensors/\w+\.py:save(_file|_model)?$",
        r"/(transformers|diffusers|peft|accelerate|deepspeed|(pytorch_)?lightning|keras|flax|orbax)/"
        r".*:_?save_(pretrained|checkpoint|model|state|weights)$",
    ),
    LOAD: _any(
        _LOADER.pattern,
        r"/torch/serialization\.py:load$",
        r"/safetensors/\w+\.py:load(_file|_model)?$",
        r"/transformers/modeling_utils\.py:from_pretrained$",
        r"/torchvision/(datasets|io)/",
        r"/datasets/load\.py:",
        r"/numpy/lib/_?npyio(_impl)?\.py:(load|loadtxt|genfromtxt)$",
        r"/pandas/io/.*:read_\w+$",
        r"/pyarrow/.*:read(_table|_row_groups?)?$",
        r"/h5py/_hl/dataset\.py:(__getitem__|read_direct)$",
        r"^!.*:H5Dread$",
    ),
}
# A forked child still has its parent's frames above this one.
_CHILD_BEGINS = _any(r"/multiprocessing/process\.py:_bootstrap$")
_WORKER_LOOP = _any(
    r"/torch/utils/data/_utils/worker\.py:_worker_loop$",
    r"/multiprocessing/pool\.py:worker$",
    r"/concurrent/futures/(process\.py:_process_worker|thread\.py:_worker)$",
)
_TRAITS = {
    "loader": _LOADER,
    "torch_loader": _any(r"/torch/utils/data/(dataloader\.py|_utils/)"),
    "importing": _ACTIVITIES[IMPORT],
    "gc": _any(
        r"^!python:garbage collection$",
        r"^!.*:(gc_collect_main|_PyGC_Collect\w*|PyGC_Collect|gc_collect_(young|increment|full))\b",
    ),
    "gil": _any(r"^!.*:(take_gil|PyEval_RestoreThread|PyEval_AcquireThread|PyGILState_Ensure)\b"),
    "collective": _any(
        r"^!.*:P?MPI_(?!Wtime|Wtick|Comm_rank|Comm_size|Type_|Pack|Unpack|File_)[A-Z]",
        r"^!.*:P?MPI_File_(open|close|sync|set_view|\w+_all)$",
        rf"^!{MPI_LIBRARY}:",
        r"^!.*:(\w+ )?(c10d::.*(Work|Store|ProcessGroup|finalize_backward)|gloo::|nccl[A-Z])",
        r"/torch/distributed/(distributed_c10d|rendezvous)\.py:(?!get_|_get_|is_)",
    ),
    # Most of these libraries' frames have no symbol, and a stack may be cut before `MPI_Wait`.
    "in_mpi": _any(r"^!lib(mpi|mpich|mpi_cray\w*|open-pal|ucp|uct|fabric|psm2)[._]"),
    "mpi_call": _any(r"^!.*:P?MPI_[A-Z]"),
    "joining": _any(
        r"^!.*:P?MPI_Init", r"/torch/distributed/distributed_c10d\.py:init_process_group$"
    ),
    "accelerator": _any(
        r"^!lib(cuda|cudart|amdhip64|hsa-runtime64|ze_\w+|OpenCL|tpu)[.-]",
        r"^!.*:(cuda|cu|hip)(Stream|Device|Event|Ctx)Synchronize",
        r"/torch/(cuda|xpu|mps|accelerator)/\w+\.py:synchronize$",
    ),
    # The threads of these runtimes do the caller's own computing.
    "parallel": _any(
        r"^!lib(gomp|i?omp5?|tbb|(scipy_)?openblas\w*|mkl_\w+|blis)[.-]",
        r"^!.*:(.*torch::autograd::(Engine|ReadyQueue)|pthreadpool_|Eigen::ThreadPool)",
        r"/torch/autograd/\w+\.py:(backward|_engine_run_backward|grad)$",
    ),
    "file_lock": _any(
        r"/(filelock|fasteners|portalocker|lockfile)/", r"^!.*:sqliteDefaultBusyCall"
    ),
    "supervising": _any(
        r"/subprocess\.py:_?wait$",
        r"/torch/distributed/elastic/",
        r"/multiprocessing/(process\.py:join|popen_\w+\.py:(wait|poll))$",
    ),
    "pool": _any(r"/multiprocessing/pool\.py:(get|wait|next|map|starmap)$"),
    "from_process": _any(r"/multiprocessing/(queues\.py:get|connection\.py:recv(_bytes)?)$"),
    "hand_off": _any(
        r"/(queue|multiprocessing/(queues|pool|connection)|concurrent/futures/\w+)\.py:"
    ),
    "fetching": _any(r"/torch/utils/data/_utils/fetch\.py:"),
    "receiving": _any(r"/multiprocessing/(reductions?|resource_sharer)\.py:"),
    "taking": _any(r"/(queue|multiprocessing/queues)\.py:get$"),
    "shared_lock": _any(r"/multiprocessing/synchronize\.py:", r"^!_multiprocessing\."),
    "serialising": _any(
        r"^!_pickle\.|^!.*:(_pickle_(Pickler_)?dump|marshal_dump|zlib_compress|array_tobytes)",
        r"^/(pickle|json/encoder|gzip|lzma|bz2|copy)\.py:|/(cloudpickle|dill|msgpack|yaml)/",
    ),
    "hdf5": _any(r"/h5py/_hl/dataset\.py:", r"^!.*:H5Dread$"),
    "sqlite": _any(r"^!(libsqlite3|_sqlite3)[.-]", r"^!.*:sqlite3_step$"),
    "compiling": _any(r"^/importlib[./]_bootstrap_external.*:source_to_code$"),
    "putting": _any(r"/(queue|multiprocessing/queues)\.py:put$"),
    "network": _any(r"/(socket|ssl|http/client)\.py:", r"/(urllib3|requests|botocore|grpc)/"),
}
# The library code around file calls.
_FILE_WORK = {
    "metadata": _any(
        r"^/(os|glob|fnmatch|pathlib(/\w+)?|genericpath|posixpath)(\.py|>):",
        r"^!.*:(posix_do_stat|os_(l?stat|scandir|listdir|access|open|close)|_io_open)(_impl)?$",
        r"^!.*:(ScandirIterator_|(os_)?DirEntry_)",
    ),
    "read": _any(r"^!.*:(os_p?readv?|_io_FileIO_read\w*|_io__Buffered_read\w*|(_IO_)?fread)$"),
    "write": _any(r"^!.*:(os_(p?writev?|f(data)?sync)|_io_\w+_write|(_IO_)?fwrite)$"),
}
_NAMELESS = re.compile(r"\?\?|(.*\.)?(_[a-z]\w*|wrapper|wrapped|inner|decorate_\w+|<\w+>)")
RANK_THREADS = _any(r"(pt_)?(gloo|nccl)_")
_OPENMP = _any(r"^!lib(gomp|i?omp5?)[.-]")
_MUTEX = _any(r"^!.*:_*(GI_+)?(pthread_(mutex|rwlock)_\w*lock|lll_lock_wait)")
_CONDITION = _any(r"^!.*:(_*(GI_+)?pthread_cond_|.*_queue_SimpleQueue_get)", r"^!_queue\.")
_MUTEX_WRAPPER = _any(
    r"/(multiprocessing/synchronize|threading)\.py:(__enter__|acquire)$", r"/logging/__init__\.py:"
)
_PLUMBING = _any(
    r"^/(multiprocessing/|concurrent/|asyncio/|(threading|queue|selectors|subprocess|socket)\.py)",
    r"^/torch/(multiprocessing|distributed/(elastic|launcher))/",
)


def _parse(text: str) -> Frame:
    if found := _PYTHON.fullmatch(text):
        return Frame(found[1], found[2], int(found[3]), True)
    if found := _NATIVE.fullmatch(text):
        return Frame(found[1], found[2], int(found[4] or 0), False, found[3] or "")
    return Frame(text, "", 0, False)


class _Known(NamedTuple):
    frame: Frame
    key: str
    activity: str | None
    traits: frozenset[str]
    file_work: str | None
    begins_child: bool


class Stacks:
    """Makes stacks. Thousands of them share a few hundred frames, so each is matched once."""

    def __init__(self) -> None:
        self._frames: dict[str, _Known] = {}
        self._stacks: dict[str, Stack] = {}

    def of(self, text: str | None) -> Stack:
        if not text:
            return NO_STACK
        if text not in self._stacks:
            self._stacks[text] = Stack(text, self)
        return self._stacks[text]

    def know(self, text: str) -> _Known:
        if text not in self._frames:
            frame = _parse(text)
            key = frame.key
            self._frames[text] = _Known(
                frame,
                key,
                next((name for name, found in _ACTIVITIES.items() if found.search(key)), None),
                frozenset(name for name, found in _TRAITS.items() if found.search(key)),
                next((kind for kind, found in _FILE_WORK.items() if found.search(key)), None),
                bool(_CHILD_BEGINS.search(key)),
            )
        return self._frames[text]


class Stack:
    def __init__(self, text: str, stacks: Stacks):
        self.text = text
        self._stacks = stacks

    def __bool__(self) -> bool:
        return bool(self.text)

    @cached_property
    def _known(self) -> list[_Known]:
        known = [self._stacks.know(text) for text in self.text.split(";") if text]
        return known[max((n for n, k in enumerate(known) if k.begins_child), default=0) :]

    @property
    def frames(self) -> list[Frame]:
        return [known.frame for known in self._known]

    @cached_property
    def _python(self) -> list[_Known]:
        return [known for known in self._known if known.frame.is_python]

    @cached_property
    def traits(self) -> frozenset[str]:
        found: frozenset[str] = frozenset().union(*(known.traits for known in self._known))
        return found | {"collective"} if "in_mpi" in found and "mpi_call" not in found else found

    @cached_property
    def activity(self) -> str | None:
        """What a module or a new worker loads as it starts is part of that start."""
        found = None
        for known in self._known:
            if known.activity and (
                found not in (IMPORT, START, EXIT, SAVE)
                or (found == IMPORT and "loader" in known.traits)
            ):
                found = known.activity
        return found

    @cached_property
    def own_frames(self) -> list[Frame]:
        """The user's: Python that is not installed, or else the program's own native code."""
        if self._python:
            return [
                known.frame
                for known in self._python
                if known.frame.module is None
                and not (known.activity or known.traits)
                and (known.frame.place, known.frame.line) != ("<string>", 1)
            ]
        return [
            frame
            for frame, *_ in self._known
            if not _SYSTEM_LIBRARY.match(frame.place) and frame.function not in ("??", "_start")
        ]

    @property
    def code(self) -> Frame | None:
        return self.own_frames[-1] if self.own_frames else None

    @cached_property
    def callee(self) -> Frame | None:
        """The library function that the user's code called."""
        frames = [known.frame for known in self._python or self._known]
        if self.code not in frames:
            return frames[-1] if frames and frames[-1].place == MPI_LIBRARY else None
        inner = frames[len(frames) - frames[::-1].index(self.code) :]
        return next((frame for frame in inner if not _NAMELESS.fullmatch(frame.function)), None)

    @cached_property
    def package(self) -> str | None:
        """The outermost package that is being imported."""
        importing = False
        for known in self._python:
            if known.activity == IMPORT:
                importing = True
            elif importing and known.frame.function == "<module>":
                place = known.frame.module or known.frame.place.removesuffix("/__init__.py")
                name = place.split("/")[0 if known.frame.module else -1]
                return name.removesuffix(".py").removesuffix(">")
        return None

    @cached_property
    def is_plumbing(self) -> bool:
        """It only passes work or results on."""
        return bool(self._python and _PLUMBING.search(self._python[-1].key))

    @property
    def has_python(self) -> bool:
        return bool(self._python)

    @cached_property
    def is_in_interpreter(self) -> bool:
        frame = self._known[-1].frame if self._known else None
        return bool(frame and (frame.is_python or frame.place.startswith(_INTERPRETER)))

    @cached_property
    def file_work(self) -> str | None:
        """The kind of file call that it is preparing, or whose result it is handing back."""
        inner = max((n for n, k in enumerate(self._known) if k.frame.is_python), default=0)
        works = (known.file_work for known in reversed(self._known[inner:]))
        return next(filter(None, works), None)

    @cached_property
    def spins_for_threads(self) -> bool:
        """It is in the OpenMP runtime itself, and not in a region that the runtime called."""
        inner = [k.key for k in self._known[-3:] if not k.key.startswith(("!libc.", "![vdso"))]
        return bool(inner and _OPENMP.search(inner[-1]))

    @cached_property
    def is_in_pause(self) -> bool:
        return any(_PAUSE.fullmatch(known.key) for known in self._known[-4:])

    @cached_property
    def takes_mutex(self) -> bool:
        """For a wait in `futex`: it wants a lock, and not news from another thread."""
        native = [known.key for known in self._known[-8:] if not known.frame.is_python]
        if any(map(_CONDITION.search, native)):
            return False
        if any(map(_MUTEX.search, native)):
            return True
        callers = [known for known in self._python if not _MUTEX_WRAPPER.search(known.key)]
        if not callers or _PLUMBING.search(callers[-1].key):
            return False
        # Python's own locks have no frame. A wait in an extension has that extension's.
        last = max(n for n, known in enumerate(self._known) if known.frame.is_python)
        return all(
            known.frame.place.startswith(
                (*_INTERPRETER, "libc.", "libc-", "libpthread", "_multiprocessing")
            )
            for known in self._known[last + 1 :]
        )

    @cached_property
    def worker_loop(self) -> tuple[Frame, str] | None:
        """The frame of a pool's or a loader's worker loop, and the function that it calls."""
        for n, known in enumerate(self._python):
            if _WORKER_LOOP.search(known.key):
                called = self._python[n + 1 : n + 2]
                return known.frame, called[0].key.rpartition(":")[2] if called else ""
        return None

    @cached_property
    def site(self) -> tuple[Frame, ...]:
        """The same for two waits at one place in the program."""
        return tuple(self.own_frames)


NO_STACK = Stack("", Stacks())
