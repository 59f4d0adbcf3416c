"""Which files beside a user's file are uploaded with it."""

import pytest

from tests.workloads.custom.files import write_files
from workloads.custom.sources import read_sources
from workloads.errors import InputError


def list_sources(directory, main_source, files):
    write_files(directory, files | {"main.py": main_source})
    return set(read_sources(directory / "main.py").sources) - {"main.py"}


@pytest.mark.parametrize(
    "source",
    [
        "import helper",
        "import os, helper as other",
        "from helper import *",
        "def task():\n    from helper import value",
        "try:\n    import helper\nexcept ImportError: ...",
        "importlib.import_module('helper')",
        "EngineSpec('helper:Mine')",
        "\ufeffimport helper\r\n",
    ],
)
def test_imports_are_followed_transitively(tmp_path, source):
    files = {"helper.py": "import inner", "inner.py": "import helper, main", "unused.py": "", "notes.txt": ""}
    assert list_sources(tmp_path, source, files) == {"helper.py", "inner.py"}


def test_package_is_uploaded_whole_without_hidden_files_and_bytecode(tmp_path):
    expected = {
        "lab/__init__.py": "",
        "lab/io.py": "import inner",
        "lab/old.py": "print 1",
        "lab/a/b.csv": "",
    }
    omitted = dict.fromkeys(["lab/.env", "lab/.git/HEAD", "lab/__pycache__/io.pyc", "lab.py"], "")
    files = expected | omitted | {"inner.py": ""}
    assert list_sources(tmp_path, "from lab import x", files) == {*expected, "inner.py"}


def test_directory_without_init_contributes_only_imported_modules(tmp_path):
    expected = {"lab/a/b.py": "from . import c\nfrom ..d import x", "lab/a/c.py": "", "lab/d.py": ""}
    files = expected | dict.fromkeys(
        ["lab/unused.py", "lab/large.npy", "numpy/linalg.py", "json/tool.py"], ""
    )
    assert list_sources(tmp_path, "from lab.a import b\nimport numpy.linalg, json.tool", files) == set(
        expected
    )


@pytest.mark.parametrize("name", ["statistics", "numpy", "joblib", "harness", "workloads"])
def test_helper_cannot_replace_a_module_that_the_harness_needs(tmp_path, name):
    assert list_sources(tmp_path, "", {f"{name}.py": ""}) == set()
    with pytest.raises(InputError, match=f"{name}.py would replace the module '{name}'"):
        list_sources(tmp_path, f"import {name}", {})


def test_helper_takes_precedence_over_an_unrelated_installed_package(tmp_path):
    assert list_sources(tmp_path, "import hypothesis", {"hypothesis.py": ""}) == {"hypothesis.py"}


def test_checkout_of_the_project_is_not_uploaded(tmp_path):
    files = {"workloads/__init__.py": "", "workloads/contract.py": ""}
    assert list_sources(tmp_path, "from workloads.contract import Engine", files) == set()


def test_main_file_may_have_the_name_of_a_module_that_it_imports(tmp_path):
    write_files(tmp_path, {"statistics.py": "import statistics"})
    assert list(read_sources(tmp_path / "statistics.py").sources) == ["statistics.py"]


def test_checksum_covers_helper_names_and_contents(tmp_path):
    checksums = set()
    for index, files in enumerate([{}, {"a.py": "1"}, {"a.py": "2"}, {"b.py": "2"}]):
        write_files(tmp_path / str(index), files | {"main.py": "import a, b"})
        checksums.add(read_sources(tmp_path / str(index) / "main.py").checksum)
    assert len(checksums) == 4


def test_large_package_is_rejected_before_it_is_read(tmp_path):
    write_files(tmp_path, {"lab/__init__.py": ""})
    with (tmp_path / "lab/scene.npy").open("wb") as file:
        file.truncate(2**36)  # sparse
    with pytest.raises(InputError, match=r"scene\.npy, main\.py and the code that it imports exceed 20 MB"):
        list_sources(tmp_path, "import lab", {})


def test_package_with_too_many_files_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("workloads.custom.sources.MAX_SOURCE_FILES", 3)
    assert len(list_sources(tmp_path, "import lab", {"lab/__init__.py": "", "lab/a": ""})) == 2
    with pytest.raises(InputError, match="or 3 files"):
        list_sources(tmp_path, "import lab", {"lab/b": ""})
