"""The nodes get the package versions that the tests run with."""

import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from infra.remote.wheels import PINS_DIRECTORY, build_index_options, list_node_requirements
from infra.system.pip_install import PINNED_PACKAGES

ROOT = Path(__file__).parents[3]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def get_node_pins(python, machine):
    facts = SimpleNamespace(python_version=python, architecture=machine)
    pins = [pin.split("==") for pin in list_node_requirements(facts)]
    assert len(dict(pins)) == len(pins)
    return dict(pins)


def get_locked_versions(python, machine):
    environment = {
        "sys_platform": "linux",
        "platform_machine": machine,
        "python_full_version": python,
        "python_version": ".".join(python.split(".")[:2]),
    }
    pins = map(Requirement, (ROOT / "requirements.lock").read_text().splitlines())
    return {
        pin.name: str(pin.specifier)[2:] for pin in pins if not pin.marker or pin.marker.evaluate(environment)
    }


@pytest.mark.parametrize(
    ("python", "machine", "expected"),
    [
        ("3.11.2", "x86_64", {"all": "1", "split": "1"}),
        ("3.11.0rc1", "x86_64", {"all": "1", "split": "1"}),  # Ubuntu 22.04's python3.11
        ("3.12.3", "aarch64", {"all": "1", "split": "2", "arm": "1"}),
        ("3.13.1+", "x86_64", {"all": "1", "split": "2", "minor": "1"}),  # built from a checkout
    ],
)
def test_markers_are_evaluated_for_the_node(tmp_path, monkeypatch, python, machine, expected):
    (tmp_path / "requirements.txt").write_text(
        "all==1\n"
        "split==1 ; python_full_version < '3.12'\n"
        "split==2 ; python_full_version >= '3.12'\n"
        "minor==1 ; python_version == '3.13'\n"
        "arm==1 ; platform_machine == 'aarch64' and sys_platform == 'linux'\n"
        "mac==1 ; sys_platform == 'darwin' or platform_system == 'Darwin'\n"
    )
    monkeypatch.setattr("infra.remote.wheels.PINS_DIRECTORY", tmp_path)
    assert get_node_pins(python, machine) == expected


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize("python", ["3.11.2", "3.12.3", "3.14.0"])
def test_node_pins_are_complete_and_match_the_lock_file(python, machine):
    pins = get_node_pins(python, machine)
    locked = get_locked_versions(python, machine)
    assert {Requirement(line).name for line in PROJECT["dependency-groups"]["node"]} <= pins.keys()
    assert pins.keys() - locked.keys() <= {"setuptools"}
    assert {name: locked.get(name, version) for name, version in pins.items()} == pins


def test_a_plan_cannot_change_the_version_of_a_node_package():
    node_packages = {Requirement(line).name for line in PROJECT["dependency-groups"]["node"]}
    # setuptools only builds Spark, which has its own pin. llvmlite is numba's compiler.
    assert node_packages - {"setuptools"} | {"llvmlite", "pyspark"} == PINNED_PACKAGES


def test_spark_pin_matches_the_project_and_has_a_checksum():
    pin, checksum = (PINS_DIRECTORY / "spark.txt").read_text().split()
    assert pin in PROJECT["project"]["dependencies"]
    assert pin == f"pyspark=={get_locked_versions('3.12.3', 'x86_64')['pyspark']}"
    assert len(bytes.fromhex(checksum.removeprefix("--hash=sha256:"))) == 32


def test_only_a_plain_http_index_is_marked_as_trusted():
    assert build_index_options(None) == []
    assert build_index_options("https://mirror.example/simple") == [
        "--index-url=https://mirror.example/simple"
    ]
    assert build_index_options("http://mirror.example:81/simple")[1:] == ["--trusted-host=mirror.example:81"]
