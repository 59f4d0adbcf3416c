"""Shortening paths for display, so that published tables do not show the author's directories."""

import re
from collections import Counter
from collections.abc import Iterable

# The directories of an absolute path. Their names may contain spaces if the path is quoted or is the text.
DIRECTORIES_PATTERN = re.compile(
    r"""
    (?: (?<![^'"])        (?:file:/*)? / (?: [^/'":,\n]* [^/'":,\s] / )+
      | (?<![^\s=(\[,])   (?:file:/*)? / (?: [^/'":,\s]+ / )+
    ) (?=[^/'"\s])
    """,
    re.VERBOSE,
)
READER_OPTIONS_PATTERN = re.compile(r"(?=:\w+=)")  # as in scene.h5:variable=/group/cube


def strip_directories(text: str) -> str:
    """Return `text` with each absolute path in it reduced to `.../NAME`. Remote URLs are unchanged."""
    return DIRECTORIES_PATTERN.sub(".../", text)


def shorten_locations(locations: Iterable[str]) -> dict[str, str]:
    """Map each of `locations` to its file name and options, with only the directories that make it unique."""
    components = {location: _split_location(location) for location in locations}
    short_names: dict[str, str] = {}
    for depth in range(1, max(map(len, components.values()), default=0) + 1):
        suffixes = {location: "/".join(parts[-depth:]) for location, parts in components.items()}
        counts = Counter(suffixes.values())
        for location, suffix in suffixes.items():
            if counts[suffix] == 1:
                short_names.setdefault(location, suffix)
    return {location: short_names.get(location, parts[-1]) for location, parts in components.items()}


def _split_location(location: str) -> list[str]:
    path, *options = READER_OPTIONS_PATTERN.split(location, maxsplit=1)
    *directories, name = path.strip("/").split("/")
    return [*directories, "".join([name, *options])]
