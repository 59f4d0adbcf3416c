"""Reading a cluster file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.config.yaml_loader import MAX_FILE_BYTES, parse_yaml, translate_validation_errors
from infra.registry import PROVIDERS, load_spec_class
from infra.spec import ClusterSpec
from workloads.data.locations import resolve_path
from workloads.errors import InputError, format_suggestion

OTHER_FILE_KEYS = {"cases", "clouds"}  # they identify a plan or a clouds.yaml that was passed by mistake
NULL_VALUES = (None, "", "null", "~")

ClusterSource = Path | Mapping[str, Any]  # a cluster file, or its content


def read_cluster_file(source: ClusterSource) -> ClusterSpec:
    """Return the validated spec of the file's provider. Raises InputError, which lists the invalid keys."""
    if isinstance(source, Mapping):
        return _parse_spec(dict(source), "cluster spec", Path.cwd())
    return _parse_spec(_load_content(source), str(source), source.absolute().parent)


def _load_content(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no cluster file {path}. `bench doctor` prints one for your cloud.")
    content = None
    if path.stat().st_size <= MAX_FILE_BYTES:
        content = parse_yaml(path.read_bytes(), str(path), as_text=True)
    if not isinstance(content, dict) or OTHER_FILE_KEYS & content.keys():
        raise InputError(
            f"{path}: a cluster file is a YAML mapping of at most 1 MB, with `name` and `provider`."
        )
    return content


def _parse_spec(content: dict[str, Any], source_name: str, base_directory: Path) -> ClusterSpec:
    settings = _drop_null_values(content)
    provider = str(settings.get("provider", "")).strip().lower()
    if provider not in PROVIDERS:
        problem = f"provider: '{provider}' is unknown" if provider else "provider is missing"
        raise InputError(f"{source_name}: {problem}. {format_suggestion(provider, PROVIDERS)}")
    spec_class = load_spec_class(provider)
    with translate_validation_errors(f"{source_name}: ", spec_class):
        spec = spec_class.model_validate(settings | {"provider": provider})
    return spec.model_copy(update={"key": spec.key and str(resolve_path(spec.key, base_directory))})


def _drop_null_values(content: Any) -> Any:
    """Treat a key without a value as omitted."""
    if not isinstance(content, dict):
        return content
    return {key: _drop_null_values(value) for key, value in content.items() if value not in NULL_VALUES}
