from itertools import count

import numpy as np
import pytest

from workloads.data.prepare import prepare_dataset
from workloads.data.selection import Selection
from workloads.data.sources import open_source


@pytest.fixture(scope="session")
def open_dataset(tmp_path_factory):
    """Return a function that prepares a built-in data set or a file."""
    home = tmp_path_factory.mktemp("home")
    return lambda spec, view, **options: prepare_dataset(open_source(str(spec), **options), view, home)


@pytest.fixture(scope="session")
def make_dataset(tmp_path_factory, open_dataset):
    """Return a function that prepares an array: as a table if it is 2-D, or else as `kind` or images."""
    directory = tmp_path_factory.mktemp("arrays")
    file_numbers = count()

    def save_array(values):
        path = directory / f"{next(file_numbers)}.npy"
        np.save(path, values)
        return str(path)

    def prepare_array(values, per_block=None, labels=None, kind=None, view=None):
        values = np.asarray(values, getattr(values, "dtype", float))
        view = view or ("rows" if values.ndim == 2 else "images")
        with pytest.MonkeyPatch.context() as patch:
            # These files are never rewritten, so there is no need to wait for the file system's clock.
            patch.setattr("workloads.data.files.time.sleep", lambda _: None)
            if per_block:
                patch.setattr("workloads.data.prepare.BLOCK_BYTES", per_block * values[0].nbytes)
            labels = None if labels is None else save_array(labels)
            selection = Selection(nodata="none")  # extreme values are test input here
            return open_dataset(
                save_array(values), view, labels=labels, kind=kind, default_kind="images", selection=selection
            )

    return prepare_array


@pytest.fixture(
    params=[
        ("cryoem/empiar_10076_7.mrc", "images"),
        ("cryoem/ribosome_tilt_particles_220.mrcs", "images"),
        ("formats/mrc/mode6_Custom_movie.mrc", "images"),
        ("scenes/SalinasA_corrected.mat", "scene"),
    ],
    ids=lambda param: param[0],
)
def real_stack(request, open_dataset, real_data):
    name, kind = request.param
    return open_dataset(real_data / name, "images", kind=kind)
