"""Selection and ordering of the files in a directory or archive that form an image set."""

from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import basename, dirname, splitext

from workloads.data.readers.images.decoders import PNG_DECODER, Decoder, find_decoder
from workloads.errors import InputError

# Files that are skipped without a note.
IGNORED_PREFIXES = ("readme", "license", "licence", "thumbs.db", "desktop.ini")
MAX_LISTED_NAMES = 3


def is_hidden(name: str) -> bool:
    """Return whether any component of a relative path is a dotfile or macOS archive metadata."""
    return any(part == "__MACOSX" or (part[:1] == "." and part.strip(".")) for part in name.split("/"))


def select_files(
    path: Path, names: Iterable[str], pattern: str | None
) -> tuple[Decoder, list[str], list[str]]:
    """Return the set's decoder, its file names in natural order, and notes on the skipped files.

    `pattern` is the option `files`. Raises `InputError` if there are no images, or the format is ambiguous.
    """
    from natsort import natsorted

    # Sorted twice, because 1.png and 01.png are equal in natural order.
    visible_names = sorted(name for name in names if not is_hidden(name))
    visible_names = natsorted(visible_names, key=lambda name: name.split("/"))
    matching_names = [name for name in visible_names if pattern is None or _match_pattern(name, pattern)]
    file_counts = Counter(filter(None, map(find_decoder, matching_names)))
    if not file_counts:
        condition = f" that match files={pattern}" if pattern else ""
        contents = f"It holds {_format_names(visible_names)}." if visible_names else "It is empty."
        raise InputError(f"{path} has no PNG, TIFF or MRC images{condition}. {contents}")
    decoder = _select_decoder(path, file_counts, matching_names)
    selected_names = []
    skipped_names = []
    for name in matching_names:
        if find_decoder(name) is decoder:
            selected_names.append(name)
        elif not basename(name).lower().startswith(IGNORED_PREFIXES):
            skipped_names.append(name)
    notes = (
        [f"Only {decoder.name} files are read, not {_format_names(skipped_names)}."] if skipped_names else []
    )
    return decoder, selected_names, notes


def require_single_directory(archive: Path, names: list[str]) -> None:
    """Raise `InputError` if the images are in several directories: some may be masks or previews."""
    directories = list(dict.fromkeys(f"{dirname(name) or '.'}/" for name in names))
    if len(directories) > 1:
        example = next(directory for directory in directories if directory != "./")
        raise InputError(
            f"{archive} has images in {len(directories)} directories: {_format_names(directories)}. "
            f"Choose with '{archive}:files={example}*', or read them all with '{archive}:files=*'."
        )


def _match_pattern(name: str, pattern: str) -> bool:
    """Match at any depth, so that an archive's top directory can be omitted. ./ anchors at the root."""
    if pattern.startswith("./"):
        return name.count("/") == pattern.count("/") - 1 and fnmatchcase(name, pattern[2:])
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")


def _select_decoder(path: Path, file_counts: Counter[Decoder], names: list[str]) -> Decoder:
    if len(file_counts) == 1:
        return next(iter(file_counts))
    # PNGs are often stored with the files they were exported from. A few PNGs among stacks are previews.
    if file_counts[PNG_DECODER] > 1 and 2 * file_counts[PNG_DECODER] >= file_counts.total():
        return PNG_DECODER
    summary = " and ".join(f"{count:,} {decoder.name}" for decoder, count in file_counts.items())
    majority_decoder, _ = file_counts.most_common(1)[0]
    example = next(name for name in names if find_decoder(name) is majority_decoder)
    raise InputError(
        f"{path} holds {summary} files. Choose one format, as in '{path}:files=*{splitext(example)[1]}'."
    )


def _format_names(names: list[str]) -> str:
    text = ", ".join(names[:MAX_LISTED_NAMES])
    if len(names) > MAX_LISTED_NAMES:
        text += f" and {len(names) - MAX_LISTED_NAMES:,} more"
    return text
