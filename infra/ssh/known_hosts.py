"""The pinned host keys of a cluster's machines."""

from collections.abc import Iterable
from pathlib import Path

from infra.system.files import write_private


class KnownHosts:
    """A cluster's own known_hosts file. A key is a string "TYPE BASE64", as in OpenSSH."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._keys_by_alias: dict[str, list[str]] = {}
        if path.exists():
            for line in path.read_text().splitlines():
                alias, _, key = line.partition(" ")
                self._keys_by_alias.setdefault(alias, []).append(key)

    def get_keys(self, alias: str) -> list[str]:
        """Return the keys pinned for `alias`, if any."""
        return self._keys_by_alias.get(alias, [])

    def pin_keys(self, alias: str, keys: Iterable[str]) -> None:
        """Replace the keys of `alias` in memory. `save_keys` writes them to the file."""
        self._keys_by_alias[alias] = list(keys)

    def save_keys(self) -> None:
        """Replace the file atomically."""
        lines = (f"{alias} {key}\n" for alias, keys in self._keys_by_alias.items() for key in keys)
        write_private(self.path, "".join(lines).encode())
