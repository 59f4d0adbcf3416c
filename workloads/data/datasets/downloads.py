"""Published files in the download directory: downloaded or copied there, and verified before each use."""

import os
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZipFile

from workloads.data.cache import compute_checksum, open_atomic
from workloads.data.limits import validate_unpacked_size
from workloads.data.readers.base import translate_read_errors
from workloads.errors import InputError

MIRROR_VARIABLE = "BENCH_DATA_MIRROR"


class DownloadError(OSError):
    """A download failed. This is not an `InputError`, because the same command may succeed later."""


@dataclass(frozen=True)
class Download:
    """A file that is available at a URL."""

    name: str
    sha256: str | None  # None if no checksum is known
    url: str

    @property
    def download(self) -> "Download":
        """The download that provides this file, as for `ZipMember`."""
        return self

    @property
    def effective_url(self) -> str:
        """The file's URL on the mirror if one is configured, and otherwise `url`."""
        mirror = os.environ.get(MIRROR_VARIABLE)
        return f"{mirror.rstrip('/')}/{self.name}" if mirror else self.url

    def fetch_into(self, directory: Path) -> None:
        """Download the file. Raises `OSError` on a transfer error, and `ValueError` on a wrong checksum."""
        import pooch

        pooch.get_logger().setLevel("WARNING")  # its INFO messages are for developers
        downloader = pooch.HTTPDownloader(chunk_size=2**20)
        pooch.retrieve(self.effective_url, self.sha256, self.name, directory, downloader=downloader)


@dataclass(frozen=True)
class ZipMember:
    """A file inside a downloaded zip file."""

    name: str
    sha256: str | None
    download: Download
    nested_archives: tuple[
        str, ...
    ] = ()  # the zip files inside the download that contain it, outermost first


PublishedFile = Download | ZipMember


def get_download_directory(home: Path) -> Path:
    """Return the directory for downloads under the cache directory `home`."""
    return home.absolute() / "downloads"


def is_valid(file: PublishedFile, directory: Path) -> bool:
    """Return whether the file exists and matches its checksum, if one is known."""
    path = directory / file.name
    return path.is_file() and (file.sha256 is None or file.sha256 == compute_checksum(path))


def is_present(file: PublishedFile, directory: Path) -> bool:
    """Return whether the file, or the zip file that contains it, exists."""
    return any((directory / name).is_file() for name in (file.name, file.download.name))


def get_verified_path(file: PublishedFile, directory: Path, hint: str) -> Path:
    """Return the path of a present file, extracting it if necessary.

    Raises an `InputError` that ends in `hint` if the file or its zip file is corrupt.
    """
    path = directory / file.name
    if isinstance(file, ZipMember) and not path.is_file():
        archive = get_verified_path(file.download, directory, hint)
        try:
            _extract_member(archive, file, path)
        except InputError as error:
            raise InputError(f"{error} {hint}") from error
    if not is_valid(file, directory):
        raise InputError(
            f"{path} is not the published file: its SHA-256 is {compute_checksum(path)}, not {file.sha256}. "
            f"{hint}"
        )
    return path


def _extract_member(archive: Path, member: ZipMember, destination: Path) -> None:
    with translate_read_errors(archive, "zip"), ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(archive.open("rb"))
        for name in (*member.nested_archives, member.name):
            zip_file = stack.enter_context(ZipFile(stream))
            entries = [entry for entry in zip_file.infolist() if PurePosixPath(entry.filename).name == name]
            if len(entries) != 1:
                raise InputError(f"{archive} should hold one {name}, but holds {len(entries)}.")
            validate_unpacked_size(archive, entries[0].file_size, entries[0].compress_size)
            stream = stack.enter_context(zip_file.open(entries[0]))
        with open_atomic(destination) as output:
            shutil.copyfileobj(stream, output)
