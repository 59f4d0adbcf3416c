"""LIBSVM text files."""

import bz2
import gzip

import pytest

from workloads.data.readers.libsvm import is_libsvm
from workloads.errors import InputError

pytestmark = pytest.mark.usefixtures("skip_clock_tick_wait")

CONTENT = b"1 1:0.5 3:2\n0 2:1.5 3:4\n1 1:2 2:1 4:3\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", CONTENT),
        ("a.libsvm", CONTENT),
        ("a9a", CONTENT),
        ("a1a.t", b"# comment\n" + CONTENT),
        ("a.txt.gz", gzip.compress(CONTENT, mtime=0)),
        ("a.bz2", bz2.compress(CONTENT)),
        ("windows.txt", b"\xef\xbb\xbf" + CONTENT.replace(b"\n", b"\r\n")),
        ("zero_based.txt", b"+1 0:0.5 2:2\n0 1:1.5 2:4\n+1 0:2 1:1 3:3\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rows_and_labels(tmp_path, prepare_dataset, load_items, name, content):
    (tmp_path / name).write_bytes(content)
    dataset = prepare_dataset(name)
    assert load_items(dataset).tolist() == [[0.5, 0, 2, 0], [0, 1.5, 4, 0], [2, 1, 0, 3]]
    assert dataset.labels().tolist() == [1, 0, 1]


def test_regression_targets_are_not_labels(tmp_path, prepare_dataset, load_items):
    (tmp_path / "a.txt").write_text("0.5\n-1.25 2:3\n")
    dataset = prepare_dataset("a.txt")
    assert (load_items(dataset).tolist(), dataset.labels()) == ([[0, 0], [0, 3]], None)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CONTENT, ":label=1", "has no option 'label'"),
        (CONTENT + b"1 2:x\n", "", "cannot be read as LIBSVM: line 4 "),
        (CONTENT + b"1 3:1 2:1\n", "", "sorted"),
        (b"1,2 1:1\n", "", "cannot be read as LIBSVM"),
        (b"1 2000000000:1\n", "", "the limit is 1,000,000"),
        (b"a b;c\nd e;f\ng h;i\n", ":label=1,header=no,delimiter=comma", "no feature columns"),
    ],
)
def test_invalid_input_is_rejected(tmp_path, prepare_dataset, content, options, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        prepare_dataset(f"a.txt{options}")


def test_carriage_returns_end_lines_and_comments(tmp_path, prepare_dataset, load_items):
    (tmp_path / "a.txt").write_bytes(b"1 1:5 # first\r0 2:7 # second\r")
    assert load_items(prepare_dataset("a.txt")).tolist() == [[5, 0], [0, 7]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("2024-01-05 12:30\t1.5\t2\n2024-01-06 12:45\t3.5\t1\n", ":header=no,drop=1"),
        ("1.5 12:30 2\n3.5 12:45 1\n", ":header=no,drop=2"),
        ("1.5,2, 12:30\n3.5,1, 12:45\n", ":header=no,drop=3"),
    ],
)
def test_table_with_times_is_not_libsvm(tmp_path, prepare_dataset, load_items, content, options):
    (tmp_path / "a.txt").write_text(content)
    assert load_items(prepare_dataset(f"a.txt{options}")).tolist() == [[1.5, 2], [3.5, 1]]


@pytest.mark.parametrize(
    "content", ["1 08:30\n2 09:15\n", "2024-01-05 12:30\n", "1,2\n3 4:5\n", "1\n2\n", ""]
)
def test_other_text_is_not_detected(tmp_path, content):
    (tmp_path / "a.txt").write_text(content)
    assert not is_libsvm(tmp_path / "a.txt")


@pytest.mark.parametrize("sniff_bytes", range(16, 30))
def test_detection_ignores_a_truncated_token(tmp_path, monkeypatch, sniff_bytes):
    monkeypatch.setattr("workloads.data.readers.libsvm.SNIFF_BYTES", sniff_bytes)
    (tmp_path / "a.txt").write_text("1 qid:3 1:nan 20:-1.5e-3 300:4\n")
    assert is_libsvm(tmp_path / "a.txt")


def test_file_without_features_is_rejected(tmp_path, prepare_dataset):
    (tmp_path / "a.libsvm").write_text("1\n0\n1\n")
    with pytest.raises(InputError, match="no index:value pairs"):
        prepare_dataset("a.libsvm")


def test_targets_that_float64_would_merge_are_not_labels(tmp_path, prepare_dataset):
    (tmp_path / "a.txt").write_text(f"{2**53} 1:1\n{2**53 + 1} 1:2\n")
    dataset = prepare_dataset("a.txt")
    assert dataset.labels() is None
    assert "2^53" in dataset.notes[0]
