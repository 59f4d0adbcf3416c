"""Installs Chromium and LaTeX, in which the report is tested, if apt is available.

Without them, the tests that need them are skipped. This script imports only the standard library.
"""

import os
import shlex
import shutil
import subprocess
import sys

APT_OPTIONS = ["-y", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"]


def find_missing_packages():
    packages = []
    if not shutil.which("chromium"):
        packages.append("chromium")
    if not (shutil.which("kpsewhich") and subprocess.getoutput("kpsewhich booktabs.sty")):
        packages.append("texlive-latex-recommended")
    return packages


def main():
    packages = find_missing_packages()
    if not packages or not shutil.which("apt-get"):
        return
    apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "-n", "apt-get"]  # -n: never prompt for a password
    commands = [[*apt, "update"], [*apt, "install", *APT_OPTIONS, *packages]]
    print(f"Installing system packages: {' && '.join(map(shlex.join, commands))}", file=sys.stderr)
    if shutil.which(apt[0]):
        for command in commands:
            subprocess.run(command, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
