"""Extracting the examples from the manual's Markdown."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)


def read_example_files():
    """Return the Python examples of own.md by the file name in their first line."""
    blocks = find_code_blocks((ROOT / "docs/own.md").read_text(), "python")
    return {match[1]: block for block in blocks if (match := re.match(r"# (\w+\.py)\n", block))}


def write_example_files(directory):
    for name, source in read_example_files().items():
        (directory / name).write_text(source)


def find_commands(markdown):
    """Return the arguments of each `bench` command in an indented code block."""
    lines = re.findall(r"^ {4}(?:\$ )?bench (.*)", markdown, re.MULTILINE)
    # A run of spaces separates a command from its comment or description.
    return [shlex.split(re.split(r" {2,}", line)[0], comments=True) for line in lines]


def read_tutorial_parts():
    """Return the Markdown of the tutorial's local part and of its OpenStack part."""
    _, local_part, cloud_part, _ = re.split(
        r"^## ", (ROOT / "docs/tutorial.md").read_text(), flags=re.MULTILINE
    )
    return local_part, cloud_part


def limit_warmups(arguments):
    """Add `--warmups 1` to a command that starts a sweep, since automatic warm-up takes minutes."""
    if arguments[0] == "run" and "--resume" not in arguments:
        return [*arguments, "--warmups", "1"]
    return arguments
