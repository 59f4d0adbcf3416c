"""Logs when a script creates a `SparkSession`. That is part of Spark's start-up, but has no event.

Python imports this module before the script. PySpark is patched only when the script imports it, because the
script may first set variables that NumPy reads on import.
"""

import os
import sys
import time
from collections.abc import Sequence
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

LOG_VARIABLE = "BENCH_SESSION_LOG"  # names a file for one line per session: its start and end, in epoch ms
SESSION_MODULE = "pyspark.sql.session"


class SessionHook:
    """A finder and loader for `sys.meta_path`, which patches SESSION_MODULE when it is imported."""

    def __init__(self, log_path: Path) -> None:
        self._log_path = log_path
        self._loader: Any = None
        self._last_session: object = None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == SESSION_MODULE else None
        if spec:
            self._loader = spec.loader
            spec.loader = self
        return spec  # type: ignore[no-any-return]

    def create_module(self, spec: ModuleSpec) -> None:
        """Request the default module object."""

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader  # tracebacks read the source through it
        self._loader.exec_module(module)
        builder_class = module.SparkSession.Builder
        create_session = builder_class.getOrCreate

        @wraps(create_session)
        def create_and_log_session(builder: object) -> object:
            start_s = time.time()
            session = create_session(builder)
            if session is not self._last_session:
                self._last_session = session
                with self._log_path.open("a") as log:
                    print(1000 * start_s, 1000 * time.time(), file=log)
            return session

        builder_class.getOrCreate = create_and_log_session


if log_name := os.environ.pop(LOG_VARIABLE, None):  # the script's subprocesses are not patched
    sys.meta_path.insert(0, SessionHook(Path(log_name)))
