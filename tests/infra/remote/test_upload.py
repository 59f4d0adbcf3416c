"""Uploads to the master, with its scripts run by a local shell."""

import subprocess
from random import Random
from tarfile import BLOCKSIZE, RECORDSIZE

import pytest

from infra.remote import hosts, paths, upload


class LocalShellConnection:
    """A fake SSH connection that truncates each upload to `byte_limit` bytes."""

    def __init__(self, home, byte_limit=None):
        self.home = home
        self.uploads = []
        self._byte_limit = byte_limit
        home.mkdir()

    def run_command(self, description, command, stdin_chunks, timeout_s):
        stream = b"".join(stdin_chunks)
        script = command[len(hosts.AS_SERVICE_USER) :]
        assert script[0] == "sh"
        if description == "Uploading":
            self.uploads.append(stream)
            stream = stream[: self._byte_limit]
        result = subprocess.run(script, input=stream, cwd=self.home, capture_output=True)
        assert self._byte_limit is not None or not result.returncode, result.stderr
        return result.stdout.decode()

    def read_files(self):
        file_paths = (path for path in self.home.rglob("*") if path.is_file())
        return {str(path.relative_to(self.home)): path.read_bytes() for path in file_paths}


def generate_contents(sizes):
    return {name: Random(name).randbytes(size) for name, size in sizes.items()}


@pytest.fixture
def upload_contents(tmp_path, monkeypatch):
    def upload_contents(shell, contents):
        monkeypatch.setattr(paths, "HOME_DIRECTORY", shell.home)
        files = {shell.home / name: tmp_path / f"source-{i}" for i, name in enumerate(contents)}
        for source, content in zip(files.values(), contents.values(), strict=True):
            source.write_bytes(content)
        hosts.SshMasterHost("master", lambda: shell).upload_files(files)

    return upload_contents


def test_files_are_uploaded_in_batches_and_only_once(upload_contents, tmp_path, monkeypatch):
    monkeypatch.setattr(upload, "BATCH_BYTES", 2000)
    monkeypatch.setattr(upload, "CHUNK_BYTES", 700)
    first_batch = {"code/empty": 0, "code/.a block": 512, "code/it's/größer": 1488}
    contents = generate_contents(first_batch | {"blocks/large": 5000, f"code/{'long' * 40}": 513})
    shell = LocalShellConnection(tmp_path / "master")
    for _ in range(2):
        upload_contents(shell, contents)
        assert shell.read_files() == contents
        assert len(shell.uploads) == 3
    assert sorted(path.name for path in shell.home.iterdir()) == ["blocks", "code"]


def test_truncated_stream_leaves_no_partial_file(upload_contents, tmp_path):
    sizes = {"code/small": 700, "blocks/large": RECORDSIZE + BLOCKSIZE, "code/last": 1}
    contents = generate_contents(sizes)
    byte_limits = {RECORDSIZE}
    start = 0
    for size in sizes.values():  # before and in each header, and before, in and after each file's data
        data = start + BLOCKSIZE
        byte_limits |= {start, start + 100, data, data + size // 2, data + size - 1, data + size}
        start = data + size + -size % BLOCKSIZE
    for byte_limit in sorted(byte_limits | {start, start + BLOCKSIZE, start + 2 * BLOCKSIZE}):
        shell = LocalShellConnection(tmp_path / f"limit-{byte_limit}", byte_limit)
        upload_contents(shell, contents)
        assert shell.read_files().items() <= contents.items(), byte_limit
        assert not list(shell.home.glob(".*")), byte_limit
    assert len(shell.uploads[0]) == byte_limit  # the last upload was complete
    assert shell.read_files() == contents
