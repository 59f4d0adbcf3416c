"""`bench data list` and `bench data fetch`. A loopback HTTP server acts as the mirror."""

import hashlib
import re
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO
from pathlib import Path
from threading import Thread
from zipfile import ZipFile

import numpy as np
import pytest
from scipy.io import savemat

from harness.cli.datasets import fetch_dataset, print_datasets
from infra.system.files import get_cache_directory
from workloads.data.cleaning import describe_source
from workloads.data.datasets.catalog import CATALOG, PublishedDataset
from workloads.data.datasets.downloads import Download, DownloadError
from workloads.data.lazy_array import get_full_slices
from workloads.data.sources import open_source
from workloads.errors import InputError

CUBE = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
TRUTH = np.array([[0, 1, 1], [7, 7, 0]], np.uint8)


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    directory = tmp_path / "mirror"
    directory.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        monkeypatch.setenv("BENCH_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield directory
        server.shutdown()


@pytest.fixture
def downloads(tmp_path):
    return tmp_path / "home" / "downloads"


@pytest.fixture
def _tiny(mirror, monkeypatch):
    files = []
    for name, values in (("cube.mat", CUBE), ("truth.mat", TRUTH)):
        savemat(mirror / name, {"values": values})
        checksum = hashlib.sha256((mirror / name).read_bytes()).hexdigest()
        files.append(Download(name, checksum, f"http://127.0.0.1:1/origin/{name}"))
    monkeypatch.setitem(CATALOG, "tiny", PublishedDataset("tiny", "scene", "little", "By us.", *files))


def read_dataset(name):
    source = open_source(name, home=get_cache_directory())
    return describe_source(source, "rows"), *(
        array.read(get_full_slices(array.shape)) for array in (source.values, source.labels)
    )


def build_zip(files):
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.usefixtures("_tiny")
def test_a_dataset_opens_by_name_once_fetched(mirror, capsys):
    with pytest.raises(InputError, match=r"Run: bench data fetch tiny$"):
        read_dataset("tiny")
    fetch_dataset("tiny")
    shutil.rmtree(mirror)
    fetch_dataset("tiny")
    data_info, values, labels = read_dataset("tiny")
    assert (data_info.name, data_info.credit, data_info.synthetic) == ("tiny", "By us.", False)
    assert (values.tolist(), labels.ravel().tolist()) == (CUBE.tolist(), [0, 1, 1, 7, 7, 0])
    print_datasets()
    listing = capsys.readouterr().out
    assert re.search(r"tiny +scene +little +fetched +SHA-256", listing)
    assert re.search(r"indian-pines-large .* not fetched +none known", listing)
    assert "tiny:\n  By us." in listing


@pytest.mark.usefixtures("_tiny")
@pytest.mark.parametrize(
    ("corrupt", "cause"), [(Path.unlink, "404"), (lambda path: path.write_text("<html>"), "does not match")]
)
def test_a_failed_download_names_the_path_for_a_manual_copy(mirror, downloads, corrupt, cause):
    content = (mirror / "truth.mat").read_bytes()
    corrupt(mirror / "truth.mat")
    with pytest.raises(DownloadError, match=cause) as failure:
        fetch_dataset("tiny")
    assert [path.name for path in downloads.iterdir()] == ["cube.mat"]
    (expected_path,) = re.findall(r"/origin/truth\.mat\n +as (.*)\n", str(failure.value))
    Path(expected_path).write_bytes(content)
    assert read_dataset("tiny")[2].sum() == 16


@pytest.mark.usefixtures("_tiny")
def test_a_file_with_a_wrong_checksum_is_rejected_and_fetched_again(downloads):
    fetch_dataset("tiny")
    savemat(downloads / "cube.mat", {"values": CUBE + 1})
    with pytest.raises(InputError, match=r"cube\.mat is not the published file"):
        read_dataset("tiny")
    fetch_dataset("tiny")
    assert read_dataset("tiny")[1].tolist() == CUBE.tolist()


def test_indian_pines_large_is_extracted_from_nested_zips_unverified(mirror, downloads, capsys):
    stem = "19920612_AVIRIS_IndianPine_NS-line"
    reference = build_zip({f"../{stem}_gr.tif": b"labels"})
    bundle = {
        f"aviris_hyperspectral_data/{stem}.tif": b"cube",
        "documentation/NS-line_Project_and_Ground_Reference_Files.zip": reference,
    }
    (mirror / "10_4231_R7RX991C.zip").write_bytes(
        build_zip({"10_4231_R7RX991C/bundle.zip": build_zip(bundle)})
    )
    fetch_dataset("indian-pines-large")
    paths = [Path(spec) for spec in CATALOG["indian-pines-large"].resolve_specs(get_cache_directory())]
    assert [(path.parent, path.read_bytes()) for path in paths] == [
        (downloads, b"cube"),
        (downloads, b"labels"),
    ]
    assert capsys.readouterr().out.count("not verified, since no checksum is known") == 2


def test_an_html_page_instead_of_an_unverifiable_zip_is_rejected(mirror):
    (mirror / "10_4231_R7RX991C.zip").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"991C\.zip cannot be read as zip.*Delete it"):
        fetch_dataset("indian-pines-large")


def test_empiar_gives_instructions_until_it_is_linked(tmp_path, downloads):
    with pytest.raises(InputError, match=rf"(?s)empiar/EMPIAR-10015/.*ln -s .*{downloads}/empiar-10015"):
        fetch_dataset("empiar-10015")
    downloads.mkdir(parents=True)
    (downloads / "empiar-10015").symlink_to(tmp_path)
    assert CATALOG["empiar-10015"].resolve_specs(get_cache_directory()) == (
        str(downloads / "empiar-10015"),
        None,
    )


def test_builtin_and_unknown_names_download_nothing(capsys):
    fetch_dataset("indian-pines")
    assert "needs no download" in capsys.readouterr().out
    with pytest.raises(InputError, match="Did you mean 'salinas'"):
        fetch_dataset("Salinas")


def test_real_salinas_a_is_fetched(mirror, real_data):
    for name in ("SalinasA_corrected.mat", "SalinasA_gt.mat"):
        shutil.copy(real_data / "scenes" / name, mirror)
    fetch_dataset("salinas-a")
    data_info, values, labels = read_dataset("salinas-a")
    assert (data_info.shape, values.sum(), labels.sum()) == ((83, 86, 204), 1_833_060_091, 58_845)
    assert "UPV/EHU" in data_info.credit


def test_real_poker_hand_opens_from_a_manual_copy(downloads, real_data):
    downloads.mkdir(parents=True)
    shutil.copy(real_data / "poker" / "poker-hand-training-true.data", downloads)
    data_info, values, labels = read_dataset("poker-hand")
    assert (data_info.shape, values.sum() + labels.sum(), (labels == 0).sum()) == (
        (25_010, 10),
        1_201_978,
        12_493,
    )
