"""The Spark settings, JVM options and heap sizes that each engine ran with, read from a result set's logs."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any, TypeVar

from harness.execution import jvm_options
from harness.results.event_logs import find_event_logs, read_events
from harness.results.journal import Attempt
from infra.system.redaction import REDACTED, SECRET_NAME_PATTERN, Redactor

T = TypeVar("T")
Settings = dict[str, Any]
Size = tuple[int, int]  # nodes and cores

# Ids, times, addresses, paths of shipped files and the tags that select workers, which vary by application.
# The Java options are listed separately.
OMITTED_KEYS = re.compile(
    r"spark\.(app\..*|master|driver\.(host|port)|executor\.id|eventLog\.dir|executorEnv\.PYTHONPATH"
    r"|executor\.resource\..*|files|jars|submit\.pyFiles|repl\..*|sql\.warehouse\.dir|authenticate\.secret"
    r"|sparksweep\..*|job\.description|(driver|executor)\.(extra|default)JavaOptions)"
)
SECRET_KEYS = re.compile(SECRET_NAME_PATTERN, re.IGNORECASE)
EXECUTOR_LOG_HEADER = re.compile(r"^==> (?:work/(app-[^/]+)/\d+/stderr|.*) <==$", re.MULTILINE)


@dataclass(frozen=True)
class Environment:
    """The Spark and JVM system properties in one event log."""

    spark: dict[str, str]
    system: dict[str, str]

    @property
    def command(self) -> str:
        return self.system.get("sun.java.command", "")


def read_effective_settings(log_directory: Path, attempts: Iterable[Attempt]) -> dict[str, dict[str, Any]]:
    """Return the settings by case and engine, from the logs of every application that completed a run."""
    applications = {
        attempt.application: attempt for attempt in attempts if attempt.application and attempt.status == "ok"
    }
    executor_variables = _read_executor_variables(log_directory)
    # An executor's log can be lost or truncated, but it has the same environment in every application.
    default_variables = _remove_duplicates(chain.from_iterable(executor_variables.values())) or [{}]
    redactor = Redactor([])
    sql_overrides: dict[tuple[str, str, Size], list[str]] = {}
    variants: dict[tuple[str, str], list[tuple[Size, Settings]]] = defaultdict(list)
    for application, attempt in applications.items():
        driver_variables = jvm_options.parse_variables(
            _read_text(log_directory / f"{application}.driver.log")
        )
        size = (attempt.nodes, attempt.cores)
        cell = (attempt.case, attempt.engine, size)
        for path in find_event_logs(log_directory, attempt):
            if not (environment := _read_environment(path)):
                continue
            if cell not in sql_overrides:  # this reads the whole log, so only once for each cell
                sql_overrides[cell] = _sanitize_value(_read_sql_overrides(path), environment, redactor)
            application_id = environment.spark.get("spark.app.id", "")
            for variables in _remove_duplicates(executor_variables.get(application_id, default_variables)):
                settings = _sanitize_value(
                    _get_settings(environment, driver_variables, variables), environment, redactor
                )
                if sql_overrides[cell]:
                    settings["sql_overrides"] = sql_overrides[cell]
                variants[attempt.case, attempt.engine].append((size, settings))
    by_case: dict[str, dict[str, Any]] = defaultdict(dict)
    for (case, engine), engine_variants in sorted(variants.items()):
        by_case[case][engine] = _split_by_size(_remove_duplicates(engine_variants))
    return dict(by_case)


def _read_environment(path: Path) -> Environment | None:
    event = next(read_events(path, "EnvironmentUpdate"), None)
    return Environment(event["Spark Properties"], event["System Properties"]) if event else None


def _read_sql_overrides(path: Path) -> list[str]:
    """Return what `spark.conf.set` had changed when any SQL query started, as KEY=VALUE."""
    return sorted(
        {
            f"{key}={value}"
            for event in read_events(path, "SQLExecutionStart")
            for key, value in event.get("modifiedConfigs", {}).items()
            if not OMITTED_KEYS.fullmatch(key)
        }
    )


def _read_executor_variables(log_directory: Path) -> dict[str, list[dict[str, list[str]]]]:
    """Return the Java option variables of each executor with a fetched log, by Spark's application id."""
    by_application = defaultdict(list)
    for path in sorted(log_directory.glob("*.log")):
        if path.name.endswith(".driver.log"):
            continue
        sections = EXECUTOR_LOG_HEADER.split(_read_text(path))
        for application_id, text in zip(sections[1::2], sections[2::2], strict=True):
            if "Spark Executor Command:" in text:  # otherwise the start of the log was truncated
                by_application[application_id].append(jvm_options.parse_variables(text))
    return by_application


def _read_text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8", errors="replace")
    return ""


def _get_settings(
    environment: Environment,
    driver_variables: Mapping[str, list[str]],
    executor_variables: Mapping[str, list[str]],
) -> Settings:
    spark = environment.spark | jvm_options.get_driver_launch_settings(environment.command, environment.spark)
    settings: Settings = {}
    for role, variables in (("driver", driver_variables), ("executor", executor_variables)):
        options = jvm_options.list_options(role, spark, variables)
        settings[f"{role}_heap_mb"] = jvm_options.get_heap_mb(options)
        settings[f"{role}_jvm_options"] = list(filterfalse(jvm_options.HEAP_OPTION.match, options))
    return settings | {key: spark[key] for key in sorted(spark) if not OMITTED_KEYS.fullmatch(key)}


def _sanitize_value(value: Any, environment: Environment, redactor: Redactor) -> Any:
    """Remove secrets, and the name of the driver's temporary working directory."""
    if isinstance(value, dict):
        return {
            key: REDACTED if SECRET_KEYS.search(key) else _sanitize_value(item, environment, redactor)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_sanitize_value(item, environment, redactor) for item in value]
    if not isinstance(value, str):
        return value
    name, separator, _ = value.partition("=")
    if separator and SECRET_KEYS.search(name):  # a JVM option or SQL override, whose value may have spaces
        return f"{name}={REDACTED}"
    if working_directory := environment.system.get("user.dir"):
        value = value.replace(working_directory, "[working directory]")
    return redactor.redact(value.replace(jvm_options.SPARK_REDACTED, REDACTED))


def _remove_duplicates(items: Iterable[T]) -> list[T]:
    return list({json.dumps(item): item for item in items}.values())


def _split_by_size(variants: list[tuple[Size, Settings]]) -> dict[str, Any]:
    """A size is listed more than once if its applications or executors had different settings."""
    common = {
        key: value
        for key, value in variants[0][1].items()
        if all(key in settings and settings[key] == value for _, settings in variants)
    }
    by_size = [
        {
            "nodes": nodes,
            "cores": cores,
            "settings": {key: value for key, value in settings.items() if key not in common},
        }
        for (nodes, cores), settings in sorted(variants, key=lambda variant: variant[0])
    ]
    return {"common": common, "by_size": by_size}
