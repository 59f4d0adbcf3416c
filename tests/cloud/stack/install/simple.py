"""simple.py INDEX_URL REQUIREMENT_FILE: fetch the pinned sdist, then build a PEP 503 index in the cwd."""

import hashlib
import html
import re
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen, urlretrieve


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fetch_sdist(index_url: str, requirement: str) -> None:
    """Download and verify the sdist directly, because `pip download` would unpack it and run setup.py."""
    [(name, version)] = re.findall(r"^([\w.-]+)==([\w.]+)", requirement, re.MULTILINE)
    sdist = Path(f"{name}-{version}.tar.gz")
    with urlopen(f"{index_url}/{name}/") as page:
        links = re.findall(r'href="([^"#]+)', page.read().decode())
        link = next(link for link in links if sdist.name in link)
        urlretrieve(urljoin(page.url, html.unescape(link)), sdist)
    if f"sha256:{compute_sha256(sdist)}" not in requirement:
        sys.exit(f"{sdist} does not have the pinned hash")


def write_index_page(directory: Path, links: dict[str, str]) -> None:
    anchors = "".join(f'<a href="{target}">{text}</a>\n' for text, target in links.items())
    (directory / "index.html").write_text(f"<!DOCTYPE html>\n<html><body>\n{anchors}</body></html>\n")


def build_index() -> None:
    for file in list(Path().iterdir()):
        project = Path(re.sub(r"[-_.]+", "-", re.split(r"-\d", file.name)[0]).lower())
        project.mkdir(exist_ok=True)
        file.rename(project / file)
    projects = sorted(Path().iterdir())
    for project in projects:
        links = {file.name: f"{file.name}#sha256={compute_sha256(file)}" for file in project.iterdir()}
        write_index_page(project, links)
    write_index_page(Path(), {project.name: f"{project.name}/" for project in projects})


if __name__ == "__main__":
    fetch_sdist(sys.argv[1], Path(sys.argv[2]).read_text())
    build_index()
