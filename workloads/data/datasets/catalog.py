"""The published data sets that `bench data fetch` downloads. They are then opened as ordinary files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from shlex import quote

from workloads.data.dataset import Kind
from workloads.data.datasets import indian_pines
from workloads.data.datasets.downloads import (
    MIRROR_VARIABLE,
    Download,
    DownloadError,
    PublishedFile,
    ZipMember,
    get_download_directory,
    get_verified_path,
    is_present,
    is_valid,
)
from workloads.data.locations import path_exists
from workloads.errors import InputError


@dataclass(frozen=True)
class PublishedDataset:
    """A data set that can be downloaded automatically."""

    name: str
    kind: Kind
    description: str
    credit: str
    data: PublishedFile
    labels: PublishedFile | None = None
    options: str = ""  # for the reader of `data`

    @property
    def files(self) -> list[PublishedFile]:
        return [self.data, self.labels] if self.labels else [self.data]

    def is_downloaded(self, home: Path) -> bool:
        """Return whether all files are present. Their checksums are not verified."""
        return all(is_present(file, get_download_directory(home)) for file in self.files)

    def resolve_specs(self, home: Path) -> tuple[str, str | None]:
        """Return the equivalent `--data` and `--labels`. Raises `InputError` for a missing or bad file."""
        command = f"bench data fetch {self.name}"
        if not self.is_downloaded(home):
            raise InputError(f"{self.name} has not been fetched. Run: {command}")
        directory = get_download_directory(home)
        hint = f"Delete it, and run: {command}"
        data_spec = str(get_verified_path(self.data, directory, hint))
        if self.options:
            data_spec += f":{self.options}"
        labels_spec = str(get_verified_path(self.labels, directory, hint)) if self.labels else None
        return data_spec, labels_spec

    def fetch(self, home: Path, log: Callable[[str], None]) -> None:
        """Download the files that are missing or corrupt, and verify them. Raises `DownloadError`."""
        directory = get_download_directory(home)
        required = dict.fromkeys(file.download for file in self.files if not is_valid(file, directory))
        missing = [download for download in required if not is_valid(download, directory)]
        directory.mkdir(parents=True, exist_ok=True)
        for index, download in enumerate(missing):
            log(f"Downloading {download.effective_url}")
            try:
                download.fetch_into(directory)
            except (OSError, ValueError) as error:
                instructions = "".join(
                    f"  {file.url}\n    as {directory / file.name}\n" for file in missing[index:]
                )
                raise DownloadError(
                    f"{download.name} could not be downloaded: {error}\n"
                    f"Download it manually, for example in a browser, and save\n{instructions}"
                    f"Or set {MIRROR_VARIABLE} to the URL of a directory that has files with these names."
                ) from error
        self.resolve_specs(home)


@dataclass(frozen=True)
class ManualDataset:
    """A data set that is too large to download automatically. The user links it into `downloads/`."""

    name: str
    kind: Kind
    description: str
    credit: str
    url: str

    @property
    def files(self) -> list[PublishedFile]:
        return []

    def is_downloaded(self, home: Path) -> bool:
        """Return whether the link exists."""
        return path_exists(get_download_directory(home) / self.name)

    def resolve_specs(self, home: Path) -> tuple[str, str | None]:
        """Return the equivalent `--data` and `--labels`, or raise an `InputError` with instructions."""
        path = get_download_directory(home) / self.name
        if not path_exists(path):
            raise InputError(
                f"{self.name} ({self.description}) must be downloaded manually, and has no known checksum.\n"
                f"Download its image stacks from {self.url} to a large disk, and pass their directory as "
                "--data.\nTo open it by name, with its credit, link that directory:\n"
                f"  mkdir -p {quote(str(path.parent))} && ln -s /path/to/directory {quote(str(path))}"
            )
        return str(path), None

    def fetch(self, home: Path, log: Callable[[str], None]) -> None:
        """Raise an `InputError` with download instructions, unless the link exists."""
        self.resolve_specs(home)


EHU_CREDIT = (
    "Hyperspectral Remote Sensing Scenes, Grupo de Inteligencia Computacional, UPV/EHU. No licence is known."
)
POKER_CREDIT = (
    "Cattral and Oppacher (2002), Poker Hand, UCI Machine Learning Repository, doi:10.24432/C5KW38. "
    "CC BY 4.0."
)
EMPIAR_CREDIT = (
    "EMPIAR-10015, Electron Microscopy Public Image Archive, EMBL-EBI. Its page names the authors."
)

PINES_ZIP = Download(
    "10_4231_R7RX991C.zip", None, "https://purr.purdue.edu/publications/1947/serve/1?render=archive"
)
POKER_ZIP = Download(
    "poker+hand.zip",
    "c18333f541b344effb8f446c30f398634d1d045e7b991f3c3399e69af940c4c9",
    "https://archive.ics.uci.edu/static/public/158/poker+hand.zip",
)
POKER_OPTIONS = "label=last,header=no"


def _build_ehu_download(path: str, sha256: str) -> Download:
    return Download(PurePosixPath(path).name, sha256, f"https://www.ehu.eus/ccwintco/uploads/{path}")


_DATASETS: tuple[PublishedDataset | ManualDataset, ...] = (
    PublishedDataset(
        "indian-pines-220",
        "scene",
        "145 x 145 x 220, with the water bands; 16 classes",
        indian_pines.CREDIT,
        _build_ehu_download(
            "2/22/Indian_pines.mat", "fd6498950de76fb68680e335d30dae63f2337be8ba4b3ab8aa8dbb7b36cff273"
        ),
        _build_ehu_download(
            "c/c4/Indian_pines_gt.mat", "65c4687a8ab04f6da4789799bc3bc4f6e88bccac3ed6a2e6ae367e5e6b9e429c"
        ),
    ),
    PublishedDataset(
        "indian-pines-large",
        "scene",
        "2678 x 614 x 220; labelled",
        indian_pines.CREDIT,
        ZipMember("19920612_AVIRIS_IndianPine_NS-line.tif", None, PINES_ZIP, ("bundle.zip",)),
        ZipMember(
            "19920612_AVIRIS_IndianPine_NS-line_gr.tif",
            None,
            PINES_ZIP,
            ("bundle.zip", "NS-line_Project_and_Ground_Reference_Files.zip"),
        ),
    ),
    PublishedDataset(
        "salinas",
        "scene",
        "512 x 217 x 204; 16 classes",
        EHU_CREDIT,
        _build_ehu_download(
            "a/a3/Salinas_corrected.mat", "5ec1c0d22f56d18ecd336f8e35735863c0f160682e04e0c18ef3f89a3334d87d"
        ),
        _build_ehu_download(
            "f/fa/Salinas_gt.mat", "ecfab4d31ef5553f097943235d8ea502038eb4a2067b2ad10b33e37c949955e2"
        ),
    ),
    PublishedDataset(
        "salinas-a",
        "scene",
        "83 x 86 x 204; 6 classes",
        EHU_CREDIT,
        _build_ehu_download(
            "1/1a/SalinasA_corrected.mat", "d75684ed3ab71a1024cee0f9db9061f50a3523a92ff5edfbbb1eed976b9f1721"
        ),
        _build_ehu_download(
            "a/aa/SalinasA_gt.mat", "17814c1d3296c0e29b27f320f2c4174d2a68adb87e376abe78f02923e2c2e454"
        ),
    ),
    PublishedDataset(
        "ksc",
        "scene",
        "512 x 614 x 176; 13 classes",
        EHU_CREDIT,
        _build_ehu_download(
            "2/26/KSC.mat", "b1ad011cfdb65c853e4f9f6108ca4774467d87f90a5c23b74ff3a2984a3b4786"
        ),
        _build_ehu_download(
            "a/a6/KSC_gt.mat", "a1d6ab9293691006bd4d9742d1a1e1c141b1aaa5fbc5fa128b33c1d09038510b"
        ),
    ),
    PublishedDataset(
        "botswana",
        "scene",
        "1476 x 256 x 145; labelled",
        EHU_CREDIT,
        _build_ehu_download(
            "7/72/Botswana.mat", "f1603903c844cdc2980550b0180688e8e1a72d4292595d1120e1dec2a80a91c7"
        ),
        _build_ehu_download(
            "5/58/Botswana_gt.mat", "668394905e10e629c16584bfd02b0f533b96d6ba18a63274a94ff3a77126a887"
        ),
    ),
    PublishedDataset(
        "poker-hand",
        "table",
        "25,010 x 10, the training file; 10 classes",
        POKER_CREDIT,
        ZipMember(
            "poker-hand-training-true.data",
            "37becdf87d5f8cbf2b91d6471e965a25b86cb4a6d878c0f94a4025969fca464f",
            POKER_ZIP,
        ),
        options=POKER_OPTIONS,
    ),
    PublishedDataset(
        "poker-hand-million",
        "table",
        "1,000,000 x 10, the testing file; 10 classes",
        POKER_CREDIT,
        ZipMember(
            "poker-hand-testing.data",
            "3cd75958e19dd321ed5ca3f7f154c0f6aad544aab9f37731ac545b5f66b232c7",
            POKER_ZIP,
        ),
        options=POKER_OPTIONS,
    ),
    ManualDataset(
        "empiar-10015",
        "images",
        "273 GB of 420 x 420 particles",
        EMPIAR_CREDIT,
        "https://www.ebi.ac.uk/empiar/EMPIAR-10015/",
    ),
)
CATALOG = {entry.name: entry for entry in _DATASETS}
