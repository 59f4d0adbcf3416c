"""File formats and their detection.

To add a format, write a module that opens a path as a `LazyArray`, and add a `Format` to `FORMATS`.
Import the format's library inside a function, because the nodes of a cluster do not have it.
"""

from functools import partial
from pathlib import Path

from workloads.data.dataset import Kind
from workloads.data.locations import path_exists
from workloads.data.readers import containers, envi, erdas, geotiff, libsvm, mat, npy, tables
from workloads.data.readers.base import Format, translate_read_errors
from workloads.data.readers.images.decoders import MRC_DECODER, PNG_DECODER, TIFF_DECODER
from workloads.data.readers.tables.parquet_parts import is_parquet_directory, list_parquet_parts
from workloads.errors import InputError

IMAGE_OPTIONS = ("size", "dtype")
TABLE_OPTIONS = ("label", "drop", "keep", "missing", "decimal")

_image_format = partial(Format, options=IMAGE_OPTIONS, fixed_kind="images", takes_cache=True)
_container_format = partial(_image_format, options=("files", *IMAGE_OPTIONS), takes_kind=True)

ENVI = Format(
    "ENVI",
    (".hdr", ".bsq", ".bil", ".bip"),
    envi.open_envi,
    fixed_kind="scene",
    list_files=envi.list_envi_files,
)
GEOTIFF = Format(
    "GeoTIFF",
    (".tif", ".tiff"),
    geotiff.open_geotiff,
    fixed_kind="scene",
    list_files=geotiff.list_geotiff_files,
)
# Directories and glob patterns, which have no suffix.
IMAGE_SET = _container_format("images", (), containers.open_directory, list_files=containers.list_image_files)
CSV = Format(
    "CSV",
    (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".txt.gz", ".data", ".data.gz"),
    tables.open_csv,
    options=(*TABLE_OPTIONS, "header", "start", "delimiter", "encoding"),
    fixed_kind="table",
    takes_cache=True,
)
PARQUET = Format(
    "Parquet",
    (".parquet",),
    tables.open_parquet,
    options=TABLE_OPTIONS,
    fixed_kind="table",
    list_files=list_parquet_parts,
    takes_cache=True,
)
LIBSVM = Format("LIBSVM", (".libsvm", ".svm", ".svmlight"), libsvm.open_libsvm, fixed_kind="table")

FORMATS = (
    Format("NumPy", (".npy",), npy.open_npy),
    Format(
        "MAT", (".mat",), mat.open_mat, options=("variable", "size"), default_kind="scene", takes_kind=True
    ),
    ENVI,
    GEOTIFF,
    Format(
        "ERDAS", (".lan", ".gis"), erdas.open_erdas, fixed_kind="scene", list_files=erdas.list_erdas_files
    ),
    *(
        _image_format(decoder.name, decoder.suffixes, partial(containers.open_image_file, decoder))
        for decoder in (MRC_DECODER, PNG_DECODER, TIFF_DECODER)
    ),
    _container_format("zip", (".zip",), containers.open_zip),
    _container_format("tar", (".tar", ".tar.gz", ".tgz"), containers.open_tar),
    CSV,
    PARQUET,
    LIBSVM,
)
# If two formats share a suffix, the later one is the default: a .tif holds images unless it is a scene.
FORMATS_BY_SUFFIX = {suffix: file_format for file_format in FORMATS for suffix in file_format.suffixes}


def detect_format(path: Path, kind: Kind | None = None) -> Format:
    """Return the format of a file, directory or glob pattern, or raise `InputError` if none applies.

    `kind` is the user's `--kind`, if given.
    """
    if not path_exists(path):  # `resolve_location` returns a nonexistent path only for a glob pattern
        return IMAGE_SET
    if path.is_dir():
        with translate_read_errors(path, "a directory"):
            return PARQUET if is_parquet_directory(path) else IMAGE_SET
    if not path.is_file():
        raise InputError(f"{path} is not a regular file or a directory.")

    suffix = max(filter(path.name.lower().endswith, FORMATS_BY_SUFFIX), key=len, default="")
    if suffix in GEOTIFF.suffixes:
        with translate_read_errors(path, TIFF_DECODER.name):
            if geotiff.is_scene(path, kind):
                return GEOTIFF
    if suffix in envi.DATA_SUFFIXES:  # includes unknown suffixes: an ENVI data file may have any name
        with translate_read_errors(path, ENVI.name):
            if envi.find_header(path):
                return ENVI
    if not suffix or suffix in CSV.suffixes:
        with translate_read_errors(path, CSV.name if suffix else "text"):
            if libsvm.is_libsvm(path):
                return LIBSVM
    if suffix:
        return FORMATS_BY_SUFFIX[suffix]
    problem = f"'{path.suffix}' files are not supported" if path.suffix else "the file has no extension"
    raise InputError(
        f"{path}: {problem}, and its directory has no ENVI header ({path.stem}.hdr). "
        f"Supported formats: {', '.join(FORMATS_BY_SUFFIX)} and directories of images."
    )
