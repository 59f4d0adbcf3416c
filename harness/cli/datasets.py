"""`bench data list` and `bench data fetch`."""

from collections import defaultdict
from pathlib import Path

from harness.cli.console import format_table, print_status
from infra.system.files import get_cache_directory
from workloads.data.cache import compute_checksum
from workloads.data.datasets import BUILTIN_DATASETS
from workloads.data.datasets.catalog import CATALOG, ManualDataset, PublishedDataset
from workloads.data.datasets.downloads import get_download_directory
from workloads.errors import InputError, format_suggestion

HEADERS = ["name", "kind", "description", "state", "checksum"]


def print_datasets() -> None:
    """List the built-in and the downloadable data sets, with their credits."""
    cache_directory = get_cache_directory()
    rows = [
        [name, dataset.kind, dataset.description, "generated" if dataset.synthetic else "included", ""]
        for name, dataset in BUILTIN_DATASETS.items()
    ]
    rows += [_format_catalog_row(dataset, cache_directory) for dataset in CATALOG.values()]
    print(format_table(HEADERS, rows))
    names_by_credit = defaultdict(list)
    for name in (*BUILTIN_DATASETS, *CATALOG):
        if credit := (BUILTIN_DATASETS.get(name) or CATALOG[name]).credit:
            names_by_credit[credit].append(name)
    for credit, names in names_by_credit.items():
        print(f"\n{', '.join(names)}:\n  {credit}")
    print(f"\nbench data fetch NAME saves a set in {get_download_directory(cache_directory)}")


def fetch_dataset(name: str) -> None:
    """Download the data set `name`, and print its files' checksums. Raise InputError if it is unknown."""
    if name in BUILTIN_DATASETS:
        print(f"{name} needs no download. Use it with: --data {name}")
        return
    if name not in CATALOG:
        suggestion = format_suggestion(name, [*BUILTIN_DATASETS, *CATALOG])
        raise InputError(f"There is no data set '{name}'. {suggestion}")
    dataset = CATALOG[name]
    cache_directory = get_cache_directory()
    dataset.fetch(cache_directory, print_status)
    for file in dataset.files:
        path = get_download_directory(cache_directory) / file.name
        status = "verified" if file.sha256 else "not verified, since no checksum is known"
        print(f"{path}\n  SHA-256 {file.sha256 or compute_checksum(path)} ({status})")
    print(f"Credit: {dataset.credit}\nUse it with: --data {name}")


def _format_catalog_row(dataset: PublishedDataset | ManualDataset, cache_directory: Path) -> list[str]:
    if dataset.is_downloaded(cache_directory):
        state = "fetched"
    else:
        state = "manual download" if isinstance(dataset, ManualDataset) else "not fetched"
    has_checksums = dataset.files and all(file.sha256 for file in dataset.files)
    return [
        dataset.name,
        dataset.kind,
        dataset.description,
        state,
        "SHA-256" if has_checksums else "none known",
    ]
