"""Finding and installing Java."""

import pytest

from infra import prerequisites


def write_script(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def write_fake_java(home, version):
    settings = f"    java.home = {home}\n    java.specification.version = {version}"
    write_script(home / "bin" / "java", f"echo '{settings}' >&2")


@pytest.fixture
def fake_root(monkeypatch, tmp_path):
    """A directory whose `bin` is the only entry of PATH."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr(prerequisites, "FALLBACK_JAVA_HOMES", [])
    monkeypatch.setattr(prerequisites, "is_native_blas_missing", lambda: False)
    return tmp_path


@pytest.mark.parametrize(
    ("version", "is_supported"), [("1.8", False), ("11", False), ("17", True), ("25", True)]
)
def test_java_must_be_17_or_later(fake_root, version, is_supported):
    write_fake_java(fake_root, version)
    assert prerequisites.find_java_home() == (fake_root if is_supported else None)


@pytest.mark.parametrize(("version", "expected"), [("11", "."), ("21", "custom")])
def test_java_home_has_priority_if_its_version_is_supported(fake_root, monkeypatch, version, expected):
    write_fake_java(fake_root, "17")
    write_fake_java(fake_root / "custom", version)
    monkeypatch.setenv("JAVA_HOME", str(fake_root / "custom"))
    assert prerequisites.find_java_home() == fake_root / expected


def test_missing_java_is_installed_with_permission(fake_root):
    write_fake_java(fake_root / "package", "21")
    write_script(fake_root / "bin" / "brew", f"/bin/cp {fake_root}/package/bin/java {fake_root}/bin/java")
    prerequisites.install_missing_packages()
    assert prerequisites.find_java_home() == fake_root / "package"


def test_install_command_is_printed_without_permission(fake_root, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    write_script(fake_root / "bin" / "dnf", "exit 1")
    write_script(fake_root / "bin" / "sudo", f'printf %s "$*" > {fake_root}/sudo_arguments; exit 1')
    with pytest.raises(SystemExit, match=r"Install it with: sudo dnf install -y java-21-openjdk-headless$"):
        prerequisites.install_missing_packages()
    assert (fake_root / "sudo_arguments").read_text().startswith("-n ")
