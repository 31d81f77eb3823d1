"""The functions that the decorators put in place of the program's.

A wrapper is generated with the very parameters of its function. CPython then calls through it at a
third of the cost of `*args, **kwargs`, and Dynamo, which caches by code object, keeps them apart.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import types
from collections.abc import Generator
from inspect import Parameter
from typing import TYPE_CHECKING, Any, Callable

from . import _native
from ._tags import EXHAUSTED, LOADER_CAT, STANDARD_TAGS, Tags, add_standard_tag, make_tags

if TYPE_CHECKING:
    from ._regions import dft_fn

_FUNCTION = """
        if not _dft_recording():
            return _dft_function({arguments})
        _dft_call = _dft_site.begin({sources})
        try:
            return _dft_function({arguments})
        except _dft_site.stop:
            _dft_call.end(_dft_site.tracer._exhausted())
            raise
        finally:
            _dft_call.end()
"""
_GENERATOR = """
        if _dft_compiling():
            return (yield from _dft_function({arguments}))
        return (yield from _dft_site.generate(_dft_function({arguments}), ({sources})))
"""
_COROUTINE = """
        return await _dft_site.wait(_dft_function({arguments}), ({sources}))
"""
# An asynchronous generator has no `yield from`, so the delegation is spelled out.
_ASYNC_GENERATOR = """
        _dft_inner, _dft_sources = _dft_function({arguments}), ({sources})
        _dft_step, _dft_levels = _dft_inner.asend(None), []
        while True:
            try:
                _dft_item = await _dft_site.wait(_dft_step, _dft_sources, _dft_levels)
            except StopAsyncIteration:
                return
            try:
                _dft_step = _dft_inner.asend((yield _dft_item))
            except GeneratorExit:
                await _dft_inner.aclose()
                raise
            except BaseException as _dft_error:
                _dft_step = _dft_inner.athrow(_dft_error)
"""
_FACTORY = """
def make(_dft_function, _dft_site, _dft_recording, _dft_compiling, {shared}):
    {keyword} _dft_wrapper{signature}:
        nonlocal _dft_function{more}{body}
    return _dft_wrapper
"""
_generators = itertools.count(1)
_ANY_CALL = inspect.signature(lambda *args, **kwargs: None)
# The extension knows the sources of tags by these numbers.
_SOURCES = [*STANDARD_TAGS, "self"]


def _delegate(inner: Any, resume: Callable[..., Any]) -> Generator[Any, Any, Any]:
    """`yield from inner`, with each stretch of its running passed through `resume`."""
    step, value = inner.send, None
    while True:
        try:
            # A list, so that this frame does not keep the item alive: it may be a whole batch.
            item = [resume(step, value)]
        except StopIteration as stop:
            return stop.value
        try:
            step, value = inner.send, (yield item.pop())
        except GeneratorExit:
            resume(inner.close)
            raise
        except BaseException as error:
            step, value = inner.throw, error


class _Site:
    """One decorated function: its region's name, and where its tags come from."""

    # A wrapper has the program's globals, where this name may mean something else.
    stop = StopIteration

    def __init__(
        self,
        tracer: dft_fn,
        name: str,
        keys: list[str],
        declared: inspect.Signature | None,
        constructor: bool,
    ) -> None:
        """`declared` is for a function that is reached through `*args, **kwargs`."""
        self.tracer, self.keys, self.declared = tracer, keys, declared
        self.keeps_epoch = constructor and "epoch" in keys
        self.plan = tracer, name, bytes(map(_SOURCES.index, keys)), add_standard_tag
        self.begin: Callable[..., _native.Region] = functools.partial(_native.begin_call, self.plan)
        if declared is not None or self.keeps_epoch:
            self.begin = self.prepare_and_begin

    def prepare_and_begin(self, *sources: Any) -> _native.Region:
        if not self.tracer._enable:
            sources = ()
        elif self.declared is not None:
            sources = _bind(self.declared, self.keys, *sources)
        if sources and self.keeps_epoch:
            # DLIO tells a reader its epoch only here, and its later events are expected to have it.
            tags = make_tags(epoch=sources[self.keys.index("epoch")])
            if "epoch" in tags:
                self.tracer._apply(tags, {})
        return _native.begin_call(self.plan, *sources)

    def generate(self, generator: Any, sources: tuple[Any, ...]) -> Generator[Any, Any, Any]:
        # The levels that the generator has open, which count only while it runs.
        levels: list[_native.Level] = []
        loader: Tags = {"loader": (0, next(_generators))} if self.tracer._cat == LOADER_CAT else {}
        last = loader and {**loader, **EXHAUSTED}

        def resume(step: Callable[..., Any], *arguments: Any) -> Any:
            call = self.begin(*sources) if _native.recording() else None
            # Only `close` takes no argument.
            tags = loader if arguments else last
            try:
                return _native.resume(levels, step, *arguments)
            except StopIteration:
                tags = last
                raise
            finally:
                if call:
                    call.end(tags)

        return _delegate(generator, resume)

    @types.coroutine
    def wait(
        self, awaitable: Any, sources: tuple[Any, ...], levels: list[_native.Level] | None = None
    ) -> Generator[Any, Any, Any]:
        """`levels` is for an asynchronous generator, whose consumer shares its task."""
        if levels is not None:
            awaitable = _delegate(awaitable, functools.partial(_native.resume, levels))
        call = self.begin(*sources) if _native.recording() else None
        tags = None
        try:
            return (yield from awaitable)
        except StopAsyncIteration:
            tags = self.tracer._exhausted()
            raise
        finally:
            if call:
                call.end(tags)


def _bind(declared: inspect.Signature, keys: list[str], args: Any, kwargs: Any) -> tuple[Any, ...]:
    try:
        bound = declared.bind_partial(*args, **kwargs)
    except TypeError:
        return ()
    bound.apply_defaults()
    given = {**kwargs, **bound.arguments}
    return tuple(given.get(key) for key in keys)


def _own_signature(function: Any) -> inspect.Signature:
    """The parameters that the code really has, which `__signature__` may misstate."""
    if not inspect.isfunction(function) or hasattr(function, "__signature__"):
        return _ANY_CALL
    # From 3.14 on, signature() evaluates annotations, which may name what is not defined yet.
    bare = types.FunctionType(function.__code__, {}, closure=function.__closure__)
    return inspect.signature(bare)


def _argument(parameter: Parameter) -> str:
    if parameter.kind is Parameter.KEYWORD_ONLY:
        return f"{parameter.name}={parameter.name}"
    return str(parameter)


def _keys(signature: inspect.Signature, attributes: bool) -> list[str]:
    keys = ["self"] if attributes and next(iter(signature.parameters), "") == "self" else []
    return keys + [key for key in STANDARD_TAGS if key in signature.parameters]


def _plan(
    function: Any, signature: inspect.Signature, attributes: bool
) -> tuple[list[str], list[str], inspect.Signature | None]:
    """The tags' keys, the wrapper's expressions for them, and a signature if they need binding."""
    starred = {each.kind: each.name for each in signature.parameters.values()}
    positional, named = starred.get(Parameter.VAR_POSITIONAL), starred.get(Parameter.VAR_KEYWORD)
    if positional and named and len(signature.parameters) == 2:
        try:
            declared = inspect.signature(function)
        except Exception:
            declared = signature
        if keys := _keys(declared, attributes):
            return keys, [positional, named], declared
    keys = _keys(signature, attributes)
    others = [key for key in STANDARD_TAGS if named and key not in keys]
    return keys + others, keys + [f"{named}.get({key!r})" for key in others], None


def _template(function: Any) -> tuple[str, str]:
    if inspect.isasyncgenfunction(function):
        return "async def", _ASYNC_GENERATOR
    if inspect.iscoroutinefunction(function):
        return "async def", _COROUTINE
    return "def", _GENERATOR if inspect.isgeneratorfunction(function) else _FUNCTION


def _make_wrapper(
    function: Any, site: _Site, signature: inspect.Signature, sources: list[str]
) -> Any:
    """TorchScript compiles the source of `__wrapped__`, but looks its names up in the wrapper.

    So the wrapper has the globals and the closure of the function that it stands for.
    """
    original = inspect.unwrap(function) if inspect.isfunction(function) else function
    scope, cells = globals(), {}
    if inspect.isfunction(original):
        scope = original.__globals__
        cells = {
            name: cell
            for name, cell in zip(original.__code__.co_freevars, original.__closure__ or ())
            if name.isidentifier() and name not in signature.parameters
        }

    keyword, body = _template(function)
    text = _FACTORY.format(
        keyword=keyword,
        signature=signature,
        shared=", ".join(cells),
        more="".join(f", {name}" for name in cells),
        body=body.format(
            arguments=", ".join(map(_argument, signature.parameters.values())),
            sources="".join(f"{source}, " for source in sources),
        ),
    )
    made: dict[str, Any] = {}
    exec(compile(text, "<dftracer>", "exec"), made)
    draft = made["make"](function, site, _native.recording, _native.compiling, *cells)
    own = zip(draft.__code__.co_freevars, draft.__closure__)
    closure = tuple(cells.get(name, cell) for name, cell in own)
    return types.FunctionType(draft.__code__, scope, closure=closure)


def decorate(
    function: Any,
    tracer: dft_fn,
    name: str | None,
    *,
    attributes: bool = False,
    parameters: bool = False,
) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        inner = function.__func__
        return type(function)(
            decorate(inner, tracer, name, attributes=attributes, parameters=parameters)
        )
    if not callable(function):
        raise TypeError(f"dftracer can decorate only a callable, not {type(function).__name__}")

    name = name or getattr(function, "__qualname__", None) or type(function).__qualname__
    signature = _own_signature(function)
    keys, sources, declared = (
        _plan(function, signature, attributes) if parameters else ([], [], None)
    )
    site = _Site(tracer, name, keys, declared, constructor=parameters and not attributes)
    wrapper = _make_wrapper(function, site, signature, sources)
    if signature is not _ANY_CALL:
        wrapper.__defaults__ = function.__defaults__
        wrapper.__kwdefaults__ = function.__kwdefaults__
        wrapper.__code__ = wrapper.__code__.replace(co_name=function.__code__.co_name)
    # A class's or a module's attributes are not a function's to copy.
    copied = functools.WRAPPER_UPDATES if inspect.isroutine(function) else ()
    return functools.update_wrapper(wrapper, function, updated=copied)
