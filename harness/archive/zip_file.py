"""An archive's container: a zip file whose SHA256SUMS lists every other member.

Reading treats the file as untrusted. Only regular files with safe, listed names are written.
"""

import re
import stat
import time
import unicodedata
import zlib
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from harness.results import CHECKSUMS_FILE
from harness.results.inputs import is_system_metadata
from workloads.data.cache import require_free_space
from workloads.data.limits import MAX_COMPRESSION_RATIO, RATIO_EXEMPT_BYTES
from workloads.errors import InputError

CHUNK_BYTES = 2**20
MAX_CHECKSUMS_BYTES = 2**27
MAX_NAME_BYTES = 255  # of one component of a path
MAX_PATH_BYTES = 800
ENCRYPTED_FLAG = 0x1
UTF8_FLAG = 0x800
CHECKSUM_LINE = re.compile(r"([0-9a-f]{64}) [ *](.+)")
# A drive letter, a backslash, a control character or an undecodable byte.
UNSAFE_TEXT = re.compile(r"^[A-Za-z]:|[\\\x00-\x1f\x7f\ud800-\udfff]")


class ArchiveError(InputError):
    """The archive is damaged, altered or unsafe. None of its code has run."""


def is_safe_name(name: str) -> bool:
    """Whether `name` is a normalised relative path that stays inside its directory."""
    if UNSAFE_TEXT.search(name) or len(name.encode()) > MAX_PATH_BYTES:
        return False
    return all(
        part not in ("", ".", "..") and len(part.encode()) <= MAX_NAME_BYTES for part in name.split("/")
    )


def format_checksums(checksums: Mapping[str, str]) -> str:
    """Return `checksums`, which are keyed by safe names, as `sha256sum` prints them."""
    return "".join(f"{checksum}  {name}\n" for name, checksum in sorted(checksums.items()))


def write_zip(path: Path, files: Mapping[str, Path], stored_names: Container[str]) -> dict[str, str]:
    """Write `files`, by member name, and return their checksums. `stored_names` are not compressed."""
    checksums = {}
    with ZipFile(path, "x") as zip_file:
        for name, source_path in sorted(files.items()):
            entry = _create_entry(name, ZIP_STORED if name in stored_names else ZIP_DEFLATED)
            entry.file_size = source_path.stat().st_size  # selects ZIP64 for a large file
            with source_path.open("rb") as source, zip_file.open(entry, "w") as target:
                checksums[name] = _copy_stream(source, target)
        zip_file.writestr(_create_entry(CHECKSUMS_FILE, ZIP_DEFLATED), format_checksums(checksums))
    return checksums


def read_checksums(path: Path) -> dict[str, str]:
    """Return the archive's list of checksums by name, without verifying them. Raises ArchiveError."""
    with _open_zip(path) as zip_file:
        return _parse_checksums(zip_file, _index_members(zip_file)[CHECKSUMS_FILE])


def extract_zip(path: Path, directory: Path) -> dict[str, str]:
    """Verify the archive while extracting it into the empty `directory`, and return its checksums by name.

    Raises ArchiveError, after which the caller must delete `directory`.
    """
    with _open_zip(path) as zip_file:
        members = _index_members(zip_file)
        checksums = _parse_checksums(zip_file, members.pop(CHECKSUMS_FILE))
        _validate_listing(members, checksums)
        entries = {name: members[_normalize_name(name)] for name in checksums}
        # zipfile never returns more than a member's declared size.
        unpacked_bytes = sum(entry.file_size for entry in entries.values())
        if unpacked_bytes > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size):
            raise ArchiveError(
                f"it would unpack to {unpacked_bytes / 1e6:,.0f} MB, "
                f"over {MAX_COMPRESSION_RATIO} times its size"
            )
        require_free_space(directory, unpacked_bytes, f"Unpacking '{path}'")
        for name, entry in entries.items():
            if _extract_member(zip_file, entry, directory / name) != checksums[name]:
                raise ArchiveError(f"{name!r} does not match its checksum in {CHECKSUMS_FILE}")
    (directory / CHECKSUMS_FILE).write_text(format_checksums(checksums), "utf-8")
    return checksums


def _create_entry(name: str, compression: int) -> ZipInfo:
    entry = ZipInfo(name, time.localtime()[:6])
    entry.compress_type = compression
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    return entry


def _copy_stream(source: IO[bytes], target: IO[bytes]) -> str:
    """Copy `source` to `target`, and return the SHA-256 of the bytes."""
    digest = sha256()
    while chunk := source.read(CHUNK_BYTES):
        digest.update(chunk)
        target.write(chunk)
    return digest.hexdigest()


@contextmanager
def _open_zip(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as zip_file:
            yield zip_file
    except (BadZipFile, EOFError, NotImplementedError, OverflowError, ValueError, zlib.error) as error:
        raise ArchiveError(f"it is truncated, damaged or not a zip file ({error})") from None


def _index_members(zip_file: ZipFile) -> dict[str, ZipInfo]:
    """Return the files by normalised name, without the directory that a new zip may have put around them."""
    members = {}
    for entry in zip_file.infolist():
        name = _normalize_name(_decode_name(entry))
        _validate_entry(entry, name)
        if name in members:
            raise ArchiveError(f"it has two members called {name!r}")
        if not name.endswith("/") and name and not is_system_metadata(name):
            members[name] = entry
    listings = [name for name in members if PurePosixPath(name).name == CHECKSUMS_FILE]
    if not listings:
        raise ArchiveError(f"it has no {CHECKSUMS_FILE}, so `bench archive` did not write it")
    prefix = min(listings, key=len).removesuffix(CHECKSUMS_FILE)
    for name in members:
        if not name.startswith(prefix):
            raise ArchiveError(f"{name!r} is not listed in {CHECKSUMS_FILE}")
    return {name.removeprefix(prefix): entry for name, entry in members.items()}


def _decode_name(entry: ZipInfo) -> str:
    """PowerShell separates with backslashes, and macOS writes UTF-8 without setting its flag."""
    name = entry.filename.replace("\\", "/").removeprefix("./")
    try:
        return name if entry.flag_bits & UTF8_FLAG else name.encode("cp437").decode()
    except UnicodeError:
        return name


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS decomposes accented letters


def _validate_entry(entry: ZipInfo, name: str) -> None:
    if name and not is_safe_name(name.removesuffix("/")):
        raise ArchiveError(f"the member name {name!r} is not a relative path inside the archive")
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise ArchiveError(f"{name!r} is a link or a special file")
    if entry.flag_bits & ENCRYPTED_FLAG:
        raise ArchiveError(f"{name!r} is encrypted")
    if entry.header_offset < 0:
        raise ArchiveError(f"it is truncated before {name!r}")
    # zipfile does not bound the memory that it uses for bzip2 and LZMA.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ArchiveError(f"{name!r} has compression method {entry.compress_type}. Zip it with Deflate")


def _parse_checksums(zip_file: ZipFile, entry: ZipInfo) -> dict[str, str]:
    if entry.file_size > MAX_CHECKSUMS_BYTES:
        raise ArchiveError(f"{CHECKSUMS_FILE} is over {MAX_CHECKSUMS_BYTES // 2**20} MB")
    with zip_file.open(entry) as file:
        text = file.read(entry.file_size).decode("utf-8-sig")
    checksums = {}
    for line in re.finditer(r"[^\r\n]+", text):
        match = CHECKSUM_LINE.fullmatch(line[0])
        if not match or not is_safe_name(match[2]) or match[2] in checksums:
            raise ArchiveError(f"{CHECKSUMS_FILE} has the invalid or repeated line {line[0][:200]!r}")
        checksums[match[2]] = match[1]
    return checksums


def _validate_listing(members: Mapping[str, ZipInfo], checksums: Mapping[str, str]) -> None:
    listed_names = set(map(_normalize_name, checksums))
    if unlisted_names := members.keys() - listed_names:
        raise ArchiveError(f"{min(unlisted_names)!r} is not listed in {CHECKSUMS_FILE}")
    if missing_names := listed_names - members.keys():
        raise ArchiveError(f"{min(missing_names)!r} is listed in {CHECKSUMS_FILE}, but is missing")
    if any(name.casefold().split("/")[0] == CHECKSUMS_FILE.casefold() for name in checksums):
        raise ArchiveError(f"a member's name collides with {CHECKSUMS_FILE}")


def _extract_member(zip_file: ZipFile, entry: ZipInfo, path: Path) -> str:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with zip_file.open(entry) as source, path.open("xb") as target:
            return _copy_stream(source, target)
    except (FileExistsError, NotADirectoryError):
        raise ArchiveError(f"the name {entry.filename!r} collides with that of another member") from None
