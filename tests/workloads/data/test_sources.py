import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import savemat

from workloads.data.cleaning import describe_source
from workloads.data.sources import open_source, read_table
from workloads.errors import InputError

CUBE = np.arange(24, dtype=np.int16).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("cube.npy", CUBE)
    np.save("table.npy", CUBE[0])
    savemat("cube.mat", {"cube": CUBE})


@pytest.mark.parametrize(
    ("spec", "kind", "default_kind", "expected", "shape"),
    [
        ("cube.npy", None, "scene", "scene", (2, 3, 4)),
        ("cube.npy", None, "images", "images", (2, 3, 4)),
        ("cube.npy", "images", "scene", "images", (2, 3, 4)),
        ("cube.mat", None, "images", "scene", (2, 3, 4)),
        ("cube.mat", "images", None, "images", (2, 3, 4)),
        ("table.npy", None, "images", "table", (3, 4)),
        ("table.npy", "images", None, "images", (1, 3, 4)),
        ("indian-pines", None, "images", "scene", (145, 145, 200)),
    ],
)
def test_kind_precedence_is_user_then_format_then_workload(spec, kind, default_kind, expected, shape):
    info = describe_source(open_source(spec, kind=kind, default_kind=default_kind), "rows")
    assert (info.kind, info.shape) == (expected, shape)


@pytest.mark.parametrize(
    ("spec", "kind", "message"),
    [
        ("cube.npy", None, "--kind scene .* --kind images"),
        ("cube.npy", "table", r"3-D \(2 x 3 x 4\), but kind 'table'"),
        ("table.npy", "scene", "2-D .* rows x columns x bands"),
        ("cube.npy", "image", "Did you mean 'images'"),
        ("indian-pines", "images", "is of kind 'scene'"),
        ("indian_pines", None, "'indian_pines' was not found.*Did you mean 'indian-pines'"),
        ("synthetic-scenes:rows=3", None, "Did you mean 'synthetic-scene'"),
        ("Cube.npz", None, r"Did you mean '.*/cube\.npy'"),
        ("cub.mat:variable=cube", None, r"'cub\.mat' was not found.*/cube\.mat'"),
        ("cube.npy/inner.npy", None, "Not a directory"),
        ("~nobody-at-all/x.npy", None, "was not found"),
        pytest.param("x" * 5000, None, "was not found", id="overlong"),
        ("", None, "empty"),
        ("cube.mat:varible=cube", None, "Did you mean 'variable'"),
        ("cube.npy:variable=cube", None, "has no option 'variable'"),
        ("indian-pines:rows=3", None, "takes no options"),
        ("synthetic-scene:cols=3", None, "Did you mean 'columns'"),
        ("synthetic-scene:rows", None, "needs a value"),
        ("synthetic-scene:rows=2,rows=3", None, "twice"),
        ("synthetic-scene:rows=2.5", None, "an integer, .* '2.5'"),
        ("synthetic-scene:rows=0", None, "from 1 to 1,000,000, not 0"),
        ("synthetic-particles:seed=-1", None, "seed must be from 0"),
        ("synthetic-particles:count=10000000", None, "limit is 1,000 GB"),
    ],
)
def test_invalid_spec_error_suggests_a_fix(spec, kind, message):
    with pytest.raises(InputError, match=message):
        open_source(spec, kind=kind)


def test_misspelt_directory_gets_a_suggestion(tmp_path):
    (tmp_path / "scenes").mkdir()
    with pytest.raises(InputError, match=r"Did you mean '.*/scenes/cube\.npy'"):
        open_source("scense/cube.npy")


def test_table_cannot_be_viewed_as_images():
    with pytest.raises(InputError, match=r"table\.npy is a table"):
        describe_source(open_source("table.npy"), "images")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((2, 2), complex), "complex"),
        (np.array([[None]]), "Python objects"),
        (np.array([["a"]]), "strings"),
        (np.zeros((2, 2), "i4,f4"), "structured"),
        (np.zeros((2, 2), "datetime64[s]"), "datetime64"),
        pytest.param(
            np.ones((2, 2), np.longdouble),
            "long doubles",
            marks=pytest.mark.skipif(np.longdouble().itemsize == 8, reason="a long double is a double here"),
        ),
        (np.ones((0, 3)), "empty"),
        (np.array(1.0), "0-D"),
        (np.ones(3), "1-D"),
        (np.ones((2, 2, 2, 2)), "4-D"),
    ],
)
def test_unsupported_arrays_are_rejected(array, cause):
    np.save("bad.npy", array)
    with pytest.raises(InputError, match=rf"bad\.npy.*{cause}"):
        open_source("bad.npy", default_kind="scene")


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".mrc", ".png", ".hdr", ".tif", ".lan"])
@pytest.mark.parametrize("content", ["empty", "text", "zeros", "pickle", "npz"])
def test_content_that_does_not_match_the_extension_is_rejected(tmp_path, suffix, content):
    np.savez("real.npz", CUBE)
    contents = {
        "empty": b"",
        "text": b"1,2,3\n" * 50,
        "zeros": bytes(2048),
        "pickle": pickle.dumps(CUBE),
        "npz": (tmp_path / "real.npz").read_bytes(),
    }
    (tmp_path / f"bad{suffix}").write_bytes(contents[content])
    with pytest.raises(InputError, match=f"bad{suffix}"):
        open_source(f"bad{suffix}")


def test_unknown_extensions_and_special_files_are_rejected(tmp_path):
    (tmp_path / "scene.he5").touch()
    with pytest.raises(InputError, match=r"'\.he5' files .*scene\.hdr.* \.npy, \.mat, \.hdr, .*\.mrc"):
        open_source("scene.he5")
    os.mkfifo("pipe.npy")
    with pytest.raises(InputError, match="not a regular file"):
        open_source("pipe.npy")
    (tmp_path / "link.npy").symlink_to("missing.npy")
    with pytest.raises(InputError, match="broken symbolic link"):
        open_source("link.npy")


@pytest.mark.parametrize(
    "name", ["A.NPY", "a: b,c=é.npy", "cube.mat:variable=x.npy", "synthetic-scene:a=1.npy"]
)
def test_existing_path_takes_precedence_over_options(tmp_path, name):
    (tmp_path / "table.npy").rename(name)
    source = open_source(name)
    assert (describe_source(source, "rows").name, source.location) == (name, str(tmp_path / name))


def test_unrelated_directory_does_not_shadow_a_named_dataset(tmp_path):
    (tmp_path / "indian-pines").mkdir()
    assert open_source("indian-pines").location == "indian-pines"


def test_location_is_independent_of_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir("/")
    for spec in ("~/cube.mat:variable=cube", "cube.mat:variable=cube"):
        assert open_source(spec, base=tmp_path).location == f"{tmp_path}/cube.mat:variable=cube"
    source = open_source("synthetic-scene:seed=3, rows=800")
    assert source.location == "synthetic-scene:rows=800,columns=500,seed=3"
    assert describe_source(open_source(source.location), "rows").name == "synthetic-scene:seed=3"


def test_symlink_format_is_detected_from_the_link_name(tmp_path):
    (tmp_path / "link.npy").symlink_to((tmp_path / "table.npy").rename("blob"))
    assert describe_source(open_source("link.npy"), "rows").shape == (3, 4)


def test_builtin_datasets_open_without_heavy_imports():
    code = "import sys, workloads.data.sources as s; s.open_source('synthetic-scene'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tensorly", "scipy", "h5py", "mrcfile", "PIL", "rasterio", "sklearn"} & set(modules)


def test_read_table(tmp_path):
    savemat("centers.mat", {"centers": np.array([[1, 2], [3, 4]], np.uint8)})
    table = read_table(tmp_path / "centers.mat")
    assert (table.dtype, table.tolist()) == (np.float64, [[1, 2], [3, 4]])
    with pytest.raises(InputError, match="2-D table"):
        read_table(tmp_path / "cube.npy")
    np.save("nan.npy", [[1, np.nan]])
    with pytest.raises(InputError, match="NaN at row 0, column 1"):
        read_table(tmp_path / "nan.npy")
