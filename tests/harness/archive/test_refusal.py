"""A damaged or hostile archive is refused before its code is imported, and nothing is left of it."""

import json
import stat
import struct
from pathlib import Path
from zipfile import ZIP_BZIP2, ZipFile, ZipInfo

import numpy as np
import pytest

from tests.harness.archive.study import read_members, write_members

HELPER = "inputs/code-1/helpers/scaling.py"


@pytest.fixture
def assert_refused(archive, invoke, tmp_path, monkeypatch):
    """Returns a check of bad.zip. Each test makes several, since a sweep for each would be slow."""
    monkeypatch.setattr("workloads.custom.loader.read_sources", lambda *_: pytest.fail("code was loaded"))

    def check(fragment):
        entries = set(tmp_path.rglob("*"))
        result = invoke("reproduce", "bad.zip", "--out=new/again", "--yes")
        assert (result.exit_code, fragment in result.stderr) == (2, True), result.stderr
        assert set(tmp_path.rglob("*")) == entries

    return check


def make_entry(name, file_type=stat.S_IFREG, compression=0):
    entry = ZipInfo(name)
    entry.external_attr = file_type << 16
    entry.compress_type = compression
    return entry


def test_unsafe_members(archive, assert_refused, tmp_path):
    members = read_members(archive)
    names = [
        "../x",
        "../../../x",
        f"{tmp_path}/x",
        "a/../../x",
        "..\\x",
        "C:/x",
        "a\x1bb",
        "a" * 300,
        "__MACOSX/../../x",
    ]
    for name in names:
        write_members("bad.zip", members | {name: b"x"}, update_checksums=True)
        assert_refused("is not a relative path inside the archive")
    for entry, fragment in [
        (make_entry("inputs/link", stat.S_IFLNK), "is a link or a special file"),
        (make_entry("fifo", stat.S_IFIFO), "is a link or a special file"),
        (make_entry("x", compression=ZIP_BZIP2), "compression method 12"),
        (make_entry(HELPER.replace("/", "\\")), "two members called"),
    ]:
        write_members("bad.zip", members | {entry: bytes(tmp_path)})
        assert_refused(fragment)
    write_members("bad.zip", members | {"README.md/x": b""}, update_checksums=True)
    assert_refused("collides with")
    write_members("bad.zip", members | {"SHA256SUMS": members["SHA256SUMS"] + b"0" * 64 + b"  ../x\n"})
    assert_refused("invalid or repeated line")


def test_altered_members(archive, assert_refused):
    members = read_members(archive)
    without_helper = {name: content for name, content in members.items() if name != HELPER}
    for changed_members, update_checksums, fragment in [
        (members | {HELPER: b"FACTOR = 3\n"}, False, "does not match its checksum"),
        (members | {HELPER: b"FACTOR = 3\n"}, True, "is not the file that the sweep used"),
        (members | {"inputs/code-1/extra.py": b""}, False, "is not listed in SHA256SUMS"),
        (members | {"inputs/code-1/extra.py": b""}, True, "is not an input of the sweep"),
        (without_helper, False, "but is missing"),
        (without_helper, True, "is missing, or is not the file"),
        ({"notes.txt": b""}, False, "it has no SHA256SUMS"),
        ({"notes.txt": b""}, True, "it has no manifest.json"),
        (members | {"manifest.json": b"[" * 10**5}, True, "is refused"),
        (members | {"manifest.json": b'{"format": 2}'}, True, "upgrade sparksweep"),
        (members | {"runs.jsonl": b"{}\n"}, True, "line 1"),
        (members | {"report/plan.yaml": b"cases: [{workload: /x.py}]"}, True, "differs from the plan"),
    ]:
        write_members("bad.zip", changed_members, update_checksums=update_checksums)
        assert_refused(fragment)


def test_damaged_file(archive, assert_refused, invoke):
    content = archive.read_bytes()
    for damaged in (b"", b"text", content[: len(content) // 2], content[100:]):
        Path("bad.zip").write_bytes(damaged)
        assert_refused("truncated")
    rng = np.random.default_rng(0)
    with ZipFile(archive) as zip_file:
        offsets = [*rng.integers(len(content), size=8), *rng.integers(zip_file.start_dir, len(content), 24)]
    statuses = []
    for offset in offsets:
        Path("bad.zip").write_bytes(
            content[:offset] + bytes([content[offset] ^ 0xFF]) + content[offset + 1 :]
        )
        statuses.append(invoke("reproduce", "bad.zip", "--dry-run").exit_code)
    assert set(statuses) == {0, 2}  # a member's time, for example, has no checksum


def test_decompression_bomb(archive, assert_refused, monkeypatch):
    monkeypatch.setattr("harness.archive.zip_file.RATIO_EXEMPT_BYTES", 10**6)
    write_members("bad.zip", read_members(archive) | {"zeros": bytes(3 * 10**7)}, update_checksums=True)
    assert_refused("over 200 times its size")
    content = Path("bad.zip").read_bytes()
    Path("bad.zip").write_bytes(content.replace(struct.pack("<I", 3 * 10**7), struct.pack("<I", 10)))
    assert_refused("Bad CRC-32")


def test_manifest_that_points_outside(archive, assert_refused, tmp_path):
    members = read_members(archive)
    outside = tmp_path / "outside.py"
    outside.touch()

    def write_edited(name, keys, value):
        content = section = json.loads(members[name])
        for key in keys[:-1]:
            section = section[key]
        section[keys[-1]] = value
        write_members("bad.zip", members | {name: json.dumps(content).encode()}, update_checksums=True)

    for keys, value in [
        (["plan", "cases", 0, "workload"], str(outside)),
        (["plan", "cases", 0, "workload"], "inputs/code-1/../../../../outside.py"),
        (["plan", "cases", 0, "data"], str(tmp_path)),
        (["plan", "cases", 0, "labels"], "~/labels.npy"),
        (["plan", "cases", 1, "params", "input"], ".."),
        (["plan", "requirements"], ["../package"]),
        (["plan", "requirements"], ["package @ git+file:///package"]),
        (["files", "mean"], {str(outside): "0"}),
    ]:
        write_edited("manifest.json", keys, value)
        assert_refused("which is not in the archive")
    for keys, value in [(["name"], "../x.py"), (["origin"], str(tmp_path)), (["location"], str(outside))]:
        write_edited("inputs.json", ["records", 0, *keys], value)
        assert_refused("points outside the archive")
    write_edited("inputs.json", ["records", 0, "directory"], "..")
    assert_refused("inputs.json' is damaged")
    write_edited("manifest.json", ["plan", "cases", 0, "grid"], {"data": [str(outside)]})
    assert_refused("has a grid")
    write_edited("manifest.json", ["round_ends"], [10**12])
    assert_refused("rounds do not match")

    for old, new, fragment in [
        (b'"count"', b'"../../count"', "used as a directory name"),
        (b'"api_key": ""', f'"api_key": "{outside}"'.encode(), "a file of this machine"),
    ]:
        edited = {name: members[name].replace(old, new) for name in ("manifest.json", "runs.jsonl")}
        edited["report/plan.yaml"] = members["report/plan.yaml"].replace(b"api_key: ''", new)
        write_members("bad.zip", members | edited, update_checksums=True)
        assert_refused(fragment)
