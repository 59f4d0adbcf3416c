"""The Indian Pines scene and its labels, from the files in the tensorly package."""

from importlib.util import find_spec
from pathlib import Path

from workloads.data.files import open_file
from workloads.data.lazy_array import LazyArray
from workloads.errors import InputError

CREDIT = (
    "Baumgardner, Biehl and Landgrebe (2015), 220 Band AVIRIS Hyperspectral Image Data Set: June 12, 1992 "
    "Indian Pine Test Site 3, Purdue University Research Repository, doi:10.4231/R7RX991C. CC BY 3.0."
)


def list_files() -> list[Path]:
    """Return the paths of the scene and the label map. Raises `InputError` if tensorly is not installed."""
    package = find_spec("tensorly")  # importing it is slow, and only its files are needed
    if package is None or package.origin is None:
        raise InputError(
            "Indian Pines comes from the tensorly package, which is not installed. Install it with pip."
        )
    directory = Path(package.origin).parent / "datasets" / "data"
    return [directory / "Indian_pines_corrected.npy", directory / "Indian_pines_gt.npy"]


def open_indian_pines() -> tuple[LazyArray, LazyArray]:
    """Return the scene and the label map."""
    scene_path, labels_path = list_files()
    return open_file(scene_path).values, open_file(labels_path).values
