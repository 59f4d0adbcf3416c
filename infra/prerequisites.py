"""The system packages that Spark needs on this machine: Java, and a native BLAS for MLlib.

Run as a script, this module installs the missing packages if it has permission. The Makefile runs it by path,
so it imports only the standard library.
"""

import ctypes.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

MIN_JAVA_VERSION = 17
RELEASES_WITH_OLD_JAVA = ("focal", "jammy", "bullseye")  # their default-jre-headless is Java 11

# By package manager: the install command, the Java package and the OpenBLAS package.
PACKAGE_MANAGERS = {
    "apt-get": ("apt-get install -y", "default-jre-headless", "libopenblas0"),
    "dnf": ("dnf install -y", "java-21-openjdk-headless", "openblas-serial"),
    "zypper": ("zypper --non-interactive install", "java-21-openjdk-headless", "libopenblas_serial0"),
    "pacman": ("pacman -S --needed --noconfirm", "jre21-openjdk-headless", "blas-openblas"),
    "brew": ("brew install", "openjdk@21", "openblas"),
}
# Homebrew does not add its Java to PATH, and on Linux PATH may lead to an older version.
FALLBACK_JAVA_HOMES = [
    Path("/opt/homebrew/opt/openjdk@21"),
    Path("/usr/local/opt/openjdk@21"),
    *sorted(Path("/usr/lib/jvm").glob("*")),
]


def find_java_home() -> Path | None:
    """Return the first supported Java in JAVA_HOME, PATH or `FALLBACK_JAVA_HOMES`, or None."""
    executables = ["java", *(f"{home}/bin/java" for home in FALLBACK_JAVA_HOMES)]
    if configured_home := os.environ.get("JAVA_HOME"):
        executables.insert(0, f"{configured_home}/bin/java")
    for executable in filter(shutil.which, executables):
        properties = read_java_properties(executable)
        version = properties.get("java.specification.version", "")
        if version.isdigit() and int(version) >= MIN_JAVA_VERSION:
            return Path(properties["java.home"])
    return None


def read_java_properties(executable: str) -> dict[str, str]:
    """Return the system properties that the Java `executable` reports."""
    command = [executable, "-XshowSettings:properties", "-version"]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    return dict(re.findall(r"^ +([\w.]+) = (.*)$", stderr, re.MULTILINE))


def is_native_blas_missing() -> bool:
    """Return whether MLlib would fall back to its Java BLAS. macOS always has a native one."""
    return sys.platform == "linux" and not ctypes.util.find_library("blas")


def build_install_command(*, java: bool = False, blas: bool = False) -> str | None:
    """Return the shell command that installs the selected packages, or None without a known manager."""
    manager = next(filter(shutil.which, PACKAGE_MANAGERS), None)
    if manager is None:
        return None
    command, java_package, blas_package = PACKAGE_MANAGERS[manager]
    if manager == "apt-get" and _is_default_java_too_old():
        java_package = f"openjdk-{MIN_JAVA_VERSION}-jre-headless"
    if java:
        command += f" {java_package}"
    if blas:
        command += f" {blas_package}"
    sudo = "" if manager == "brew" or os.geteuid() == 0 else "sudo "
    if manager == "apt-get":
        return f"{sudo}apt-get update && {sudo}{command}"
    return sudo + command


def _is_default_java_too_old() -> bool:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    # Any field counts: a derived distribution names its base in one such as UBUNTU_CODENAME.
    return any(codename in value for value in release.values() for codename in RELEASES_WITH_OLD_JAVA)


def format_java_advice() -> str:
    """Return the error message for a missing Java, with the command that installs it."""
    command = build_install_command(java=True)
    if command:
        advice = f"Install it with: {command}"
    else:
        advice = "Install it, and put it on the PATH or in JAVA_HOME."
    return f"Spark needs Java {MIN_JAVA_VERSION} or later, and none was found. {advice}"


def install_missing_packages() -> None:
    """Try to install Java and OpenBLAS if they are missing. Exit with an error if Java is still missing."""
    needs_java = find_java_home() is None
    needs_blas = is_native_blas_missing()
    if not needs_java and not needs_blas:
        return
    if command := build_install_command(java=needs_java, blas=needs_blas):
        _run_install_command(command)
    if needs_java and find_java_home() is None:
        sys.exit(format_java_advice())


def _run_install_command(command: str) -> None:
    print(f"Installing system packages: {command}", file=sys.stderr)
    # Never prompt for a password: a user without permission passes the printed command to an administrator.
    for step in command.replace("sudo ", "sudo -n ").split(" && "):
        arguments = shlex.split(step)
        if shutil.which(arguments[0]):
            subprocess.run(arguments, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL)


if __name__ == "__main__":
    install_missing_packages()
