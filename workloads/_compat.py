"""Serialise calls of `ast.parse` on CPython 3.11, where it is not thread-safe.

That version keeps one recursion depth counter for all threads, and raises SystemError if two of them parse
concurrently (CPython gh-106905). A `ThreadTeam` triggers this: NumPy parses the header of each `.npy` file,
and numba parses while it compiles.
"""

import ast
import sys
from functools import wraps
from threading import RLock
from typing import Any

if sys.version_info < (3, 12):
    _original_parse = ast.parse
    _parse_lock = RLock()

    @wraps(_original_parse)
    def _parse_with_lock(*args: Any, **kwargs: Any) -> Any:
        with _parse_lock:
            return _original_parse(*args, **kwargs)

    ast.parse = _parse_with_lock
