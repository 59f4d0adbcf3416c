"""ENVI scenes: a raw binary file and a text header. Either path opens the scene.

GDAL's header parser is not used. It skips an indented field, and everything after a line of 10,000
characters or a comment with a brace, and then silently uses defaults for the skipped fields.
"""

import re
from dataclasses import replace
from math import isfinite, prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from workloads.data.dataset import Georef
from workloads.data.lazy_array import UNSCALED_NOTE, LazyArray, permute_axes, wrap_memory_map
from workloads.data.readers.base import validate_file_size
from workloads.data.readers.gdal import find_sidecars, get_georef, open_raster
from workloads.data.selection import parse_number
from workloads.errors import InputError

HEADER_TEMPLATES = ("{name}.hdr", "{name}.HDR", "{stem}.hdr", "{stem}.HDR")
DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".envi", ".data")
DTYPES = {
    1: "u1",
    2: "i2",
    3: "i4",
    4: "f4",
    5: "f8",
    6: "c8",
    9: "c16",
    12: "u2",
    13: "u4",
    14: "i8",
    15: "u8",
}
# The file's axes, slowest first: 0 is the rows, 1 the columns, 2 the bands.
AXES_BY_INTERLEAVE = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
UNSUPPORTED_FILE_TYPES = ("tiff", "hdf", "jpeg", "nitf", "meta file", "mosaic", "spectral library", "fft")

MAX_HEADER_CHARACTERS = 2**24
COMMENT_PATTERN = re.compile(r"^[ \t]*;.*", re.MULTILINE)
FIELD_PATTERN = re.compile(r"^([^=\n]+)=(?:\s*\{((?:[^{}]|\{[^{}]*\})*)\}|(.*))", re.MULTILINE)
GEOREF_KEYS = ("map info", "projection info", "coordinate system string")


class EnviHeader:
    """A parsed ENVI header. The constructor and the getters raise `InputError` for invalid content."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fields: dict[str, list[str]] = {}
        with path.open(encoding="utf-8-sig", errors="replace") as file:  # only descriptions can be non-ASCII
            text = file.read(MAX_HEADER_CHARACTERS)
        if not text.lstrip().startswith("ENVI") or len(text) == MAX_HEADER_CHARACTERS:
            raise InputError(
                f"{path} is not an ENVI header: expected a short text file that starts with ENVI."
            )
        for name, braced_value, plain_value in FIELD_PATTERN.findall(COMMENT_PATTERN.sub("", text)):
            key = " ".join(name.replace("_", " ").lower().split())
            if plain_value.lstrip().startswith("{"):
                raise InputError(f"{path} is truncated or damaged: the brace after '{key}' is never closed.")
            self._fields.setdefault(key, []).append(" ".join((braced_value or plain_value).split()))

    def get_text(self, key: str) -> str:
        """Return the field in lower case, or "" if it is absent."""
        first, *others = dict.fromkeys(value.lower() for value in self._fields.get(key, [""]))
        if others:
            raise InputError(f"{self.path} gives '{key}' twice, as '{first}' and '{others[0]}'. Delete one.")
        return first

    def get_integer(self, key: str, default: int | None = None) -> int:
        """Return a non-negative integer field, which is required unless `default` is given."""
        text = self.get_text(key)
        if not text and default is not None:
            return default
        if not re.fullmatch(r"[0-9]{1,18}(\.0*)?", text):
            raise self.make_field_error(key, "a non-negative integer")
        return int(text.partition(".")[0])

    def get_numbers(self, key: str) -> list[float]:
        """Return a list field, or [] if it is absent."""
        tokens = self.get_text(key).replace(",", " ").split()
        try:
            return [parse_number(token) if isfinite(float(token)) else float(token) for token in tokens]
        except ValueError:
            raise self.make_field_error(key, "numbers") from None

    def make_field_error(self, key: str, expected: str) -> InputError:
        """Return an error that names a field, its value and the `expected` values."""
        text = self.get_text(key)
        problem = f"has '{key} = {text[:60]}'" if text else f"lacks '{key}'"
        return InputError(f"{self.path} {problem}. Set it to {expected}.")

    def annotate_scene(self, scene: LazyArray) -> LazyArray:
        """Return `scene` with the header's bad bands and no-data value, and a note on any gain or offset."""
        band_count = scene.shape[2]
        good_band_flags = self.get_numbers("bbl")
        nodata = self.get_numbers("data ignore value")
        if good_band_flags and (len(good_band_flags) != band_count or not set(good_band_flags) <= {0, 1}):
            raise self.make_field_error(
                "bbl", f"a 0 or a 1 for each of the {band_count} bands; it has {len(good_band_flags)} values"
            )
        if len(nodata) > 1:
            raise self.make_field_error(
                "data ignore value", "one number, with a decimal point if it needs one"
            )
        bad_bands = [band for band, is_good in enumerate(good_band_flags) if not is_good]
        notes = list(scene.notes)
        if set(self.get_numbers("data gain values")) - {1} or any(self.get_numbers("data offset values")):
            notes.append(UNSCALED_NOTE)
        return replace(
            scene,
            bad_bands=tuple(sorted({*scene.bad_bands, *bad_bands})),
            nodata=tuple(dict.fromkeys([*scene.nodata, *filter(isfinite, nodata)])),
            notes=tuple(dict.fromkeys(notes)),
        )

    def parse_georef(self) -> Georef | None:
        """Have GDAL interpret the projection fields, in the header of a two-pixel dummy scene."""
        if not self.get_text("map info"):
            return None
        lines = ["ENVI", "samples = 2", "lines = 1", "bands = 1"]
        lines += [f"{key} = {{{self._fields[key][0]}}}" for key in GEOREF_KEYS if self.get_text(key)]
        with TemporaryDirectory() as directory:
            data_path = Path(directory, "georef.img")
            data_path.write_bytes(bytes(2))
            header_path = data_path.with_suffix(".hdr")
            header_path.write_text("\n".join(lines), "utf-8")
            with open_raster(data_path, "ENVI", header_path) as raster:
                return get_georef(raster)


def find_header(data_path: Path) -> Path | None:
    """Return the header of a data file. For scene.img that is scene.img.hdr, or else scene.hdr."""
    return next(iter(find_sidecars(data_path, HEADER_TEMPLATES)), None)


def list_envi_files(path: Path) -> list[Path]:
    """Return the header and the data file, given either. Raises `InputError` if the other is not found."""
    if path.suffix.lower() == ".hdr":
        return [path, _find_data_file(path)]
    header_path = find_header(path)
    if not header_path:
        raise InputError(f"{path} has no ENVI header: neither {path.stem}.hdr nor {path.name}.hdr exists.")
    return [header_path, path]


def open_envi(path: Path) -> LazyArray:
    """Memory-map a scene as rows x columns x bands. Raises `InputError` if the header does not match it."""
    header_path, data_path = list_envi_files(path)
    header = EnviHeader(header_path)
    _require_raw_layout(header)
    shape = tuple(header.get_integer(key) for key in ("lines", "samples", "bands"))
    if not prod(shape):
        raise InputError(f"{header_path} describes an empty scene: its lines, samples or bands are 0.")
    interleave = header.get_text("interleave")
    if not interleave and shape[2] == 1:
        interleave = "bsq"
    if interleave not in AXES_BY_INTERLEAVE:
        raise header.make_field_error("interleave", "bsq, bil or bip")
    axes = AXES_BY_INTERLEAVE[interleave]
    dtype = _get_dtype(header)
    offset = header.get_integer("header offset", 0)
    hint = f"Check lines, samples, bands, data type and header offset in {header_path.name}."
    validate_file_size(
        data_path, data_path.stat().st_size, offset + prod(shape) * dtype.itemsize, shape, hint=hint
    )

    file_shape = tuple(shape[axis] for axis in axes)
    file_array = wrap_memory_map(lambda: np.memmap(data_path, dtype, "r", offset, file_shape))
    scene = permute_axes(file_array, tuple(map(axes.index, range(3))))
    notes = []
    if dtype.itemsize > 1 and not header.get_text("byte order"):
        notes.append(
            "The header gives no byte order, so the values are read as little-endian (byte order = 0)."
        )
    return header.annotate_scene(replace(scene, georef=header.parse_georef(), notes=tuple(notes)))


def _find_data_file(header_path: Path) -> Path:
    stem = header_path.stem
    files = sorted(
        file
        for file in header_path.parent.iterdir()
        if stem in (file.name, file.stem) and file != header_path and file.is_file()
    )
    exact_matches = [file for file in files if file.name == stem]
    described_files = [file for file in files if find_header(file) == header_path]
    conventional_files = [file for file in described_files if file.suffix.lower() in DATA_SUFFIXES]
    candidates = exact_matches or conventional_files or described_files
    if not candidates:
        raise InputError(f"{header_path} has no data file in its directory, such as {stem} or {stem}.img.")
    if len(candidates) > 1:
        names = ", ".join(file.name for file in candidates)
        raise InputError(f"{header_path} matches several data files. Pass one of them instead: {names}.")
    return candidates[0]


def _get_dtype(header: EnviHeader) -> np.dtype[Any]:
    type_code = header.get_integer("data type")
    if type_code not in DTYPES:
        raise header.make_field_error("data type", f"one of {', '.join(map(str, DTYPES))}")
    byte_order = header.get_integer("byte order", 0)
    if byte_order > 1:
        raise header.make_field_error("byte order", "0 for little-endian, or 1 for big-endian")
    return np.dtype("<>"[byte_order] + DTYPES[type_code])


def _require_raw_layout(header: EnviHeader) -> None:
    file_type = header.get_text("file type")
    if any(name in file_type for name in UNSUPPORTED_FILE_TYPES):
        raise InputError(
            f"{header.path} describes a file of type '{file_type}', not a raw ENVI scene. "
            "Pass the data file itself, or save it as ENVI Standard."
        )
    if header.get_integer("file compression", 0):
        raise header.make_field_error("file compression", "0, after decompressing the data file with gunzip")
    if any(header.get_numbers("major frame offsets") + header.get_numbers("minor frame offsets")):
        raise InputError(f"{header.path} has frame offsets. Save the scene without them, as ENVI Standard.")
