import os
import shlex
import shutil

import pytest


@pytest.fixture
def write_user_ssh_config(tmp_path, monkeypatch):
    """Return a function that writes the only file that `ssh` reads. `ssh` only prints its options."""
    config = tmp_path / "config"
    wrapper = tmp_path / "bin" / "ssh"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([shutil.which("ssh"), "-G", "-F", str(config)])} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))

    def write_config(*lines):
        files = [f'{scope}KnownHostsFile "{tmp_path / scope.lower()}_hosts"' for scope in ("User", "Global")]
        config.write_text("\n".join([*lines, "Host *", "User default", *files, ""]))

    write_config()
    return write_config
