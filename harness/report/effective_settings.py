"""The engines' effective settings, for the provenance section. Shared settings are shown once."""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from harness.paths import strip_directories
from harness.results.manifest import EngineSettings, Manifest

LABELS = {
    "driver_heap_mb": "driver heap (MiB)",
    "executor_heap_mb": "executor heap (MiB)",
    "driver_jvm_options": "driver JVM options",
    "executor_jvm_options": "executor JVM options",
    "sql_overrides": "SQL settings changed at run time",
}


@dataclass(frozen=True)
class SettingsSection:
    """A list of settings, and a table of those that differ by size."""

    heading: str
    values: dict[str, str]
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)


def build_settings_sections(manifest: Manifest) -> list[SettingsSection]:
    """Return a section for each group of engines with equal settings, and one for the settings of all."""
    case_labels = {case.name: case.display_name for case in manifest.plan.cases}
    engine_labels = manifest.plan.engine_names or {}
    entries = {
        f"{case_labels.get(case) or case}, {engine_labels.get(engine, engine)}": entry
        for case, engines in manifest.effective_settings.items()
        for engine, entry in engines.items()
    }
    if not entries:
        return []
    first, *others = (entry.common for entry in entries.values())
    shared = {
        key: value
        for key, value in first.items()
        if key not in LABELS and all(common.get(key) == value for common in others)
    }
    names_by_entry = defaultdict(list)  # the cases of a grid usually have identical settings
    for name, entry in entries.items():
        names_by_entry[entry.model_dump_json()].append(name)
    sections = [
        _build_section(f"Effective settings of {'; '.join(names)}", entries[names[0]], shared)
        for names in names_by_entry.values()
    ]
    shared_values = {key: _format_value(shared, key) for key in shared}
    return [*sections, SettingsSection("Effective settings of every engine", shared_values)]


def _format_value(settings: dict[str, Any], key: str) -> str:
    value = settings.get(key, "not set")
    if not isinstance(value, list):
        return "unknown" if value is None else _shorten_paths(str(value))
    parts = []
    # Spark opens the same Java packages in every JVM.
    for is_add_opens, group in groupby(value, lambda option: option.startswith("--add-opens=")):
        options = list(map(_shorten_paths, group))
        parts.append(f"[{len(options)} x --add-opens]" if is_add_opens else shlex.join(options))
    return " ".join(parts)


def _shorten_paths(text: str) -> str:
    """In a class path or in `-javaagent:/x.jar`, a path also starts after a colon."""
    return "".join(map(strip_directories, re.split(r"(?<=:)(?=/[^/])", text)))


def _build_section(heading: str, entry: EngineSettings, shared: dict[str, Any]) -> SettingsSection:
    common = entry.common
    values = {LABELS.get(key, key): _format_value(common, key) for key in common if key not in shared}
    keys = list(dict.fromkeys(key for size in entry.by_size for key in size.settings))
    if not keys:
        return SettingsSection(heading, values)
    rows = [
        [str(size.nodes), str(size.cores), *(_format_value(size.settings, key) for key in keys)]
        for size in entry.by_size
    ]
    return SettingsSection(heading, values, ["nodes", "cores", *(LABELS.get(key, key) for key in keys)], rows)
