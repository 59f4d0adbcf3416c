"""Rewording the messages of `bench run` for a Python caller."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from harness.results import CorruptResultsError
from infra.errors import PreconditionError
from workloads.data.dataset import Kind
from workloads.errors import InputError

# The flags of `bench run` whose keyword is their name with underscores.
SAME_NAME_FLAGS = (
    "cluster cores data detach drop-bands dry-run estimate every fill first kind labelled-only labels nodata "
    "nodes out precision provision resume rounds runs seed stand-in standardise timeout warmups workload"
)
KEYWORDS_BY_FLAG = {f"--{name}": name.replace("-", "_") for name in SAME_NAME_FLAGS.split()} | {
    "--engine": "engines",
    "--require": "requirements",
    "-p": "params",
}
FLAG_PATTERN = re.compile(
    rf"""
    (?<!\w)'[^'\n]*' | `[^`\n]*` | \bbench\ .*   # the user's text and shell commands stay as they are
    | (?<!\S) (?P<flag>{"|".join(KEYWORDS_BY_FLAG)}) (?![\w/-]|\.\w)
      (?:\ (?:
          (?P<literal>-?\d+(?:\.\d+)?(?:e[+-]\d+)? | [A-Z]{{2,}}(?:\.yaml)?) (?![\w=-])
          | (?P<text>\d+-\d+ | {"|".join(get_args(Kind))} | tuned | none) \b
      ))?
    """,
    re.VERBOSE,
)


def reword_flags(message: str) -> str:
    """Replace the flags of `bench run` in `message` with the keyword arguments of `run_sweep`."""

    def format_keyword(match: re.Match[str]) -> str:
        if not match["flag"]:
            return match[0]
        keyword = KEYWORDS_BY_FLAG[match["flag"]]
        if match["literal"]:
            return f"{keyword}={match['literal']}"
        if match["text"]:
            return f'{keyword}="{match["text"]}"'
        is_label = match.start() == 0 and message.startswith(":", match.end())
        return keyword if is_label else f"`{keyword}`"

    return FLAG_PATTERN.sub(format_keyword, message)


@contextmanager
def reword_errors() -> Iterator[None]:
    """Apply `reword_flags` to the message of a rejected request. The exception object stays the same."""
    try:
        yield
    except (InputError, PreconditionError, CorruptResultsError) as error:
        error.args = (reword_flags(str(error)),)
        raise
