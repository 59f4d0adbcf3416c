"""The master writes its count of unfetched jobs to its console, which a teardown can read without SSH."""

import re

from infra.remote import paths

# Masters that are already provisioned have written this text, so it must not change.
CONSOLE_MARKER = "sparksweep: sweeps on this master that have not been fetched:"
WRITE_MARKER_COMMAND = f'echo "{CONSOLE_MARKER} $(ls {paths.JOBS_DIRECTORY} | wc -l)" >/dev/console'


def parse_unfetched_count(console: str) -> int | None:
    """Return the last count in a `console` log, or None if it has no marker."""
    counts = re.findall(rf"{CONSOLE_MARKER} (\d+)", console)
    return int(counts[-1]) if counts else None
