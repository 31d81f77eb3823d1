"""The environment, as it was at import."""

import os

from . import _native

DFTRACER_ENABLE_ENV = "DFTRACER_ENABLE"
DFTRACER_INIT_ENV = "DFTRACER_INIT"
DFTRACER_LOG_LEVEL_ENV = "DFTRACER_LOG_LEVEL"
DFTRACER_TIME_METRIC_ENV = "DFTRACER_TIME_METRIC"


def _setting(name: str, default: str) -> str:
    return os.environ.get(name, "").strip().upper() or default


DFTRACER_ENABLE: bool = _native.is_on(os.fsencode(os.environ.get(DFTRACER_ENABLE_ENV, "")))
DFTRACER_INIT_PRELOAD: bool = _setting(DFTRACER_INIT_ENV, "PRELOAD") == "PRELOAD"
DFTRACER_LOG_LEVEL: str = _setting(DFTRACER_LOG_LEVEL_ENV, "ERROR")
TIME_METRIC: str = _setting(DFTRACER_TIME_METRIC_ENV, "US")
