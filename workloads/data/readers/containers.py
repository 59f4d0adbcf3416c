"""Image files, directories, glob patterns and archives, opened as an image set or as a scene's bands.

The name of an archive member is only compared and displayed. It is never used as a path.
"""

import tarfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from posixpath import dirname, normpath
from typing import IO, TypeVar, cast
from weakref import finalize
from zipfile import ZipFile, ZipInfo

from workloads.data.dataset import Kind
from workloads.data.lazy_array import WINDOW_BYTES, LazyArray
from workloads.data.limits import validate_unpacked_size
from workloads.data.locations import expand_glob, path_exists
from workloads.data.readers.band_files import open_band_files
from workloads.data.readers.base import translate_read_errors
from workloads.data.readers.images.base import ImageFile
from workloads.data.readers.images.decoders import TIFF_DECODER, Decoder, find_decoder
from workloads.data.readers.images.file_selection import is_hidden, require_single_directory, select_files
from workloads.data.readers.images.stack import stack_images
from workloads.data.readers.unpack import get_unpacked_path, unpack_gzip, unpack_member
from workloads.errors import InputError

Entry = TypeVar("Entry")

# Files that can hold the georeferencing, no-data value or mask of a band file.
SIDECAR_SUFFIXES = (".aux.xml", ".tfw", ".tifw", ".tiffw", ".wld", ".msk", ".hdr")
ZIP_ENTRY_SIGNATURE = b"PK\x01\x02"
ZIP_ENCRYPTED_FLAG = 1
UNPACK_HINT = "Unpack it yourself, and pass the directory."


def open_image_file(decoder: Decoder, path: Path, cache: Path, **image_filters: str) -> LazyArray:
    """Open the images in one file. `image_filters` are the options `size` and `dtype`."""
    return stack_images(path, decoder, [_locate_file(path.parent, path.name, cache)], (), **image_filters)


def open_directory(
    path: Path, cache: Path, kind: Kind | None, files: str | None = None, **image_filters: str
) -> LazyArray:
    """Open the image files in a directory, or those that a glob pattern matches, filtered by `files`."""
    root, names = _list_names(path)
    if path.is_dir() and not any(map(find_decoder, names)):
        _reject_nested_images(path)
    decoder, selected_names, notes = select_files(path, names, files)
    image_files = [_locate_file(root, name, cache) for name in selected_names]
    return _open_files(path, decoder, image_files, notes, cache, kind, **image_filters)


def list_image_files(path: Path) -> list[Path]:
    """Return the image files of a directory or glob pattern, and the sidecar files that may apply to them."""
    root, names = _list_names(path)
    selected_names = {name for name in names if find_decoder(name) or _is_sidecar(name)}
    if not path_exists(path):  # a pattern such as *.tif does not match the sidecars
        for directory in {dirname(name) for name in names if find_decoder(name) is TIFF_DECODER}:
            selected_names.update(
                str(Path(directory, entry.name))
                for entry in (root / directory).iterdir()
                if _is_sidecar(entry.name) and entry.is_file()
            )
    return [root / name for name in sorted(selected_names)]


def open_zip(path: Path, cache: Path, kind: Kind | None, **options: str) -> LazyArray:
    """Open the images in a zip file. Raises `InputError` if it is corrupt, encrypted or over a limit."""
    archive = ZipFile(path)  # stays open, because opening reads the entire central directory
    entries = [(entry.filename, entry) for entry in archive.infolist() if not entry.is_dir()]
    # zipfile does not verify the entry count, so a corrupt comment length hides the entries that follow.
    if any(ZIP_ENTRY_SIGNATURE in entry.comment for entry in archive.infolist()):
        raise InputError(f"{path} is damaged: its list of files is incomplete. Copy it again.")
    validate_unpacked_size(path, sum(entry.file_size for _, entry in entries), path.stat().st_size)

    def open_stream(entry: ZipInfo) -> IO[bytes]:
        if entry.flag_bits & ZIP_ENCRYPTED_FLAG:
            raise InputError(f"{path} needs a password. {UNPACK_HINT}")
        try:
            return archive.open(entry)
        except NotImplementedError as error:  # Windows compresses large files with Deflate64
            raise InputError(f"{path}: {error}. {UNPACK_HINT}") from error

    @lru_cache(maxsize=1)
    def read_entry(entry: ZipInfo) -> bytes:
        with open_stream(entry) as stream:
            return stream.read(entry.file_size + 1)  # an unbounded read ignores the declared size

    def open_entry(entry: ZipInfo) -> IO[bytes]:
        """Decompress it entirely: a backward seek restarts decompression, and the CRC is checked last."""
        if entry.file_size <= WINDOW_BYTES:
            return BytesIO(read_entry(entry))
        unpacked_path = get_unpacked_path(path, cache, entry.header_offset)
        if not unpacked_path.exists():
            with open_stream(entry) as stream:
                unpack_member(path, stream, entry.file_size, unpacked_path)
        return unpacked_path.open("rb")

    return _open_archive(path, entries, open_entry, cache, kind, **options)


def open_tar(path: Path, cache: Path, kind: Kind | None, **options: str) -> LazyArray:
    """Open the images in a tar or tar.gz file. Raises `InputError` if it is corrupt or over a limit."""
    tar_path = path if path.name.lower().endswith(".tar") else unpack_gzip(path, cache)
    archive = tarfile.TarFile(tar_path)  # stays open, because opening parses a header
    tar_file = archive.fileobj
    finalize(archive, tar_file.close)
    entries = [(entry.name, entry) for entry in archive if not entry.isdir()]
    # tarfile treats a corrupt or missing header as the end of the archive.
    tar_file.seek(archive.offset)
    if tar_file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise InputError(f"{path} is truncated or damaged after {len(entries):,} files. Copy it again.")
    # Sparse members can be far larger than the tar file.
    validate_unpacked_size(path, sum(entry.size for _, entry in entries), tar_path.stat().st_size)

    def open_entry(entry: tarfile.TarInfo) -> IO[bytes]:
        if not entry.isfile():
            raise InputError(
                f"{entry.name} in {path} is a link or a device, not a file. "
                "Pack it again with: tar --dereference --hard-dereference"
            )
        return cast(IO[bytes], archive.extractfile(entry))

    return _open_archive(path, entries, open_entry, cache, kind, **options)


def _open_archive(
    path: Path,
    entries: Sequence[tuple[str, Entry]],
    open_entry: Callable[[Entry], AbstractContextManager[IO[bytes]]],
    cache: Path,
    kind: Kind | None,
    files: str | None = None,
    **image_filters: str,
) -> LazyArray:
    names = [normpath(name.replace("\\", "/")) for name, _ in entries]  # some Windows tools write backslashes
    decoder, selected_names, notes = select_files(path, names, files)
    if files is None:
        require_single_directory(path, selected_names)
    entries_by_name = {name: entry for name, (_, entry) in zip(names, entries, strict=True)}

    def create_file(name: str) -> ImageFile:
        open_file = partial(open_entry, entries_by_name[name])
        return ImageFile(f"{name} in {path}", name, open_file, find_in_archive=find_file)

    def find_file(name: str) -> ImageFile | None:
        return create_file(name) if name in entries_by_name else None

    image_files: list[ImageFile] = []
    for name in selected_names:
        if image_files and image_files[-1].name == name:
            raise InputError(f"{path} holds {name} twice. {UNPACK_HINT}")
        if name.lower().endswith(".gz"):
            raise InputError(f"{path} holds {name}, but nested compression is not supported. {UNPACK_HINT}")
        image_files.append(create_file(name))
    return _open_files(path, decoder, image_files, notes, cache, kind, **image_filters)


def _open_files(
    path: Path,
    decoder: Decoder,
    image_files: Sequence[ImageFile],
    notes: Sequence[str],
    cache: Path,
    kind: Kind | None,
    **image_filters: str,
) -> LazyArray:
    """Open the selected files as the bands of a scene if they are that, and otherwise as an image set."""
    scene = open_band_files(path, image_files, cache, kind) if decoder is TIFF_DECODER else None
    if not scene:
        return stack_images(path, decoder, image_files, notes, **image_filters)
    if image_filters:
        raise InputError(
            f"{path} holds the bands of a scene, but the option {next(iter(image_filters))} applies to "
            "images. Choose bands with files=PATTERN, or pass --kind images."
        )
    return replace(scene, notes=(*scene.notes, *notes))


def _list_names(path: Path) -> tuple[Path, list[str]]:
    """Return a root directory and relative names. A directory's name ends in /, so no suffix matches it."""
    if path_exists(path):
        root = path
        names = [entry.name for entry in path.iterdir()]
    else:
        root, names = expand_glob(path)
    return root, [f"{name}/" if (root / name).is_dir() else name for name in names if not is_hidden(name)]


def _is_sidecar(name: str) -> bool:
    return name.lower().endswith(SIDECAR_SUFFIXES)


def _reject_nested_images(directory: Path) -> None:
    """Raise an `InputError` that suggests a subdirectory, if any holds images."""
    _, names = expand_glob(directory / "*" / "*")
    subdirectories = sorted(
        {(directory / name).parent for name in names if find_decoder(name) and not is_hidden(name)}
    )
    if not subdirectories:
        return
    message = (
        f"{directory} has no PNG, TIFF or MRC images at its top level. Did you mean '{subdirectories[0]}'?"
    )
    if len(subdirectories) > 1:
        message += f" Or read all {len(subdirectories)} directories with '{directory}/*/*'."
    raise InputError(message)


def _locate_file(root: Path, name: str, cache: Path) -> ImageFile:
    """Return a local file, decompressed into the cache if it is gzipped."""
    path = root / name
    if not path.is_file():  # opening a FIFO would block
        raise InputError(f"{path} is not a regular file.")
    content_path = path
    if name.lower().endswith(".gz"):
        with translate_read_errors(path, "gzip"):
            content_path = unpack_gzip(path, cache)
    return ImageFile(str(path), name, lambda: content_path.open("rb"), content_path)
