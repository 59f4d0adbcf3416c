"""Reading and writing manifest.json."""

import json
from pathlib import Path

import pytest

from harness import load_results
from harness.results import CorruptResultsError
from harness.results.manifest import Manifest, parse_manifest, read_manifest
from tests.harness.simulated import make_cell, make_manifest_dict

ROOT = Path(__file__).parents[3]
RELEASED = ROOT / "tests/released/result_sets"
DIRECTORIES = [
    ROOT / "results/reference",
    *(RELEASED / name for name in ("finished", "interrupted", "unfetched")),
]


@pytest.fixture
def document():
    return make_manifest_dict([make_cell(1), make_cell(2)], run_count=10)


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_stored_manifest_round_trips_byte_for_byte(directory):
    content = (directory / "manifest.json").read_bytes()
    assert read_manifest(directory).to_json() == content
    assert load_results(directory).manifest == json.loads(content)


def test_unknown_keys_and_key_order_are_kept(document):
    document = {"added_later": [float("inf")], **document}
    document["plan"] = {"added_later": None, **document["plan"]}
    assert json.dumps(Manifest.model_validate(document).to_dict()) == json.dumps(document)


def test_replace_validates_and_leaves_the_original_unchanged(document):
    manifest = Manifest.model_validate(document)
    updated = manifest.replace(cluster=manifest.cluster.replace(name="other"), rebuilds=[{"hosts": {}}])
    assert updated.to_dict() == document | {
        "cluster": document["cluster"] | {"name": "other"},
        "rebuilds": [{"hosts": {}}],
    }
    assert updated.build_count == 2
    assert manifest.to_dict() == document
    with pytest.raises(ValueError, match="round_ends"):
        manifest.replace(round_ends=["ten"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "has format 2; upgrade sparksweep"),
        ({"format": "1"}, "format: Input should be a valid integer"),
        ({"data": {}}, "data.a is missing"),
        ({"fingerprints": [{}]}, "fingerprints.0.phase is missing"),
        ({"effective_settings": {"a": {"x": {}}}}, "effective_settings.a.x.common is missing"),
    ],
)
def test_invalid_manifest_error_names_the_key(document, changes, message):
    with pytest.raises(CorruptResultsError, match=message):
        parse_manifest(json.dumps(document | changes).encode(), Path("manifest.json"))


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"\xff"])
def test_content_that_is_no_manifest_is_rejected(content):
    with pytest.raises(CorruptResultsError, match="is damaged"):
        parse_manifest(content, Path("manifest.json"))


def test_newer_format_is_rejected_before_its_keys_are_validated(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(ValueError, match="upgrade"):
        load_results(tmp_path)
