"""The manual's links resolve, and its examples are valid."""

import re

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

from harness.cli import app
from harness.config.cluster_file import read_cluster_file
from harness.config.plan import Plan
from tests.docs.manual import (
    PAGES,
    ROOT,
    find_code_blocks,
    find_commands,
    read_example_files,
    write_example_files,
)
from workloads.registry import find_workload

LINKED_PAGES = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "results/reference/README.md"]
COMMANDS = [arguments for page in PAGES for arguments in find_commands(page.read_text())]
YAML_BLOCKS = [block for page in PAGES for block in find_code_blocks(page.read_text(), "yaml")]
CLUSTER_FILES = [block for block in YAML_BLOCKS if "provider:" in block]
# The remaining block is an example of OpenStack's clouds.yaml.
PLANS = [block for block in YAML_BLOCKS if block not in CLUSTER_FILES and "clouds:" not in block]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def read_python_blocks(page_name):
    return find_code_blocks((ROOT / "docs" / page_name).read_text(), "python")


def test_examples_of_every_kind_are_found():
    assert len(COMMANDS) > 30
    assert len(PLANS) > 5
    assert len(CLUSTER_FILES) > 2


@pytest.mark.parametrize("page", LINKED_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


@pytest.mark.parametrize("arguments", COMMANDS, ids=" ".join)
def test_command_parses(arguments):
    command = get_command(app)
    while hasattr(command, "commands"):
        name, *arguments = arguments
        command = command.commands[name]
    with command.make_context("bench", arguments) as context:
        assert context.args == []


@pytest.mark.parametrize("block", CLUSTER_FILES, ids=range(len(CLUSTER_FILES)))
def test_cluster_file_is_valid(block, tmp_path):
    path = tmp_path / "cluster.yaml"
    path.write_text(block)
    assert f"name: {read_cluster_file(path).name}\n" in block


@pytest.mark.parametrize("block", PLANS, ids=range(len(PLANS)))
def test_plan_is_valid(block, tmp_path, monkeypatch):
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    content = YAML(typ="safe").load(block)
    minimal_case = {"workload": "kmeans", "data": "indian-pines"}
    if block.startswith(" "):  # an indented fragment holds keys of a case
        content = {"cases": [minimal_case | content]}
    plan = Plan.model_validate({"cases": [minimal_case]} | content)
    for case in plan.cases:
        assert find_workload(case.workload).params.model_fields.keys() >= case.params.keys()


def test_reading_the_reference_results(monkeypatch):
    monkeypatch.chdir(ROOT)
    namespace = {}
    exec(read_python_blocks("results.md")[0], namespace)
    assert len(namespace["results"].summary) == 12


def test_declaring_the_engines_of_a_custom_workload(tmp_path):
    engine_source = read_example_files()["rx.py"]
    [declaration] = [block for block in read_python_blocks("own.md") if "WORKLOAD =" in block]
    path = tmp_path / "mine.py"
    path.write_text(engine_source.replace("class RX", "class Mine") + declaration)
    engines = find_workload(str(path)).engines
    assert {name: engine.on_cluster for name, engine in engines.items()} == {"spark": True, "threads": False}
