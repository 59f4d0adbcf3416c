"""Shortening paths for display."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.paths import shorten_locations, strip_directories


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/Jane Doe/study/a.csv", ".../a.csv"),
        ("No such file: '/Users/Jane Doe/a.csv'", "No such file: '.../a.csv'"),
        ("cannot copy /home/me/a to /home/me/b", "cannot copy .../a to .../b"),
        ('["--in=/home/me/data/", "/home/me/b"]', '["--in=.../data/", ".../b"]'),
        ("Path does not exist: file:/home/me/t.parquet.", "Path does not exist: .../t.parquet."),
        ("/home/me/job.py, line 3: a/b is 0", ".../job.py, line 3: a/b is 0"),
    ],
)
def test_absolute_paths_lose_their_directories(text, expected):
    assert strip_directories(text) == expected


@pytest.mark.parametrize("text", ["s3a://bucket/a/b", "1/2/2027", "a / b / c", "data/a/b.csv", "/tmp", ""])
def test_other_text_is_unchanged(text):
    assert strip_directories(text) == text


def test_locations_keep_only_the_directories_that_distinguish_them():
    expected = {
        "/home/me/small/cube.npy": "small/cube.npy",
        "/home/me/large/cube.npy": "large/cube.npy",
        "/home/me/scene.h5:variable=/group/a": "scene.h5:variable=/group/a",
        "cluster:/shared/images/": "images",
        "indian-pines": "indian-pines",
    }
    assert shorten_locations(expected) == expected


@given(
    st.sets(st.lists(st.sampled_from("ab"), min_size=1, max_size=4).map(lambda parts: "/".join(["", *parts])))
)
def test_distinct_paths_get_distinct_relative_suffixes(paths):
    names = shorten_locations(paths)
    assert len(set(names.values())) == len(paths)
    assert all(path.endswith(f"/{name}") for path, name in names.items())
