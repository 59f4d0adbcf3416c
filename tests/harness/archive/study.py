"""A user's study with every kind of input, and reading and rewriting archives."""

import gzip
import json
from hashlib import sha256
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

WORKLOAD = """
from pathlib import Path

from helpers.scaling import FACTOR
from workloads.contract import Engine, Params


class Weights(Params):
    weights: Path
    api_key: str = ""


class Mean(Engine):
    def fit(self, seed):
        return {"mean": FACTOR * sum(self.team.map(lambda shard: shard.floats().sum()))}
"""
ENVI_HEADER = "ENVI\nsamples = 4\nlines = 4\nbands = 5\ndata type = 1\ninterleave = bip\n"
DATA_FILES = ("scene.hdr", "scene.img", "étiquettes.npy")


def write_study(directory, **params):
    """Write a plan with a two-file workload on an ENVI scene with labels, and a script with a module."""
    case = {"workload": "mean.py", "data": "data/scene.hdr", "labels": "data/étiquettes.npy", "warmups": 1}
    script = {"script": "job/count.py", "input": "job/corpus", "arguments": ["{input}"]}
    plan = {
        "nodes": "1-2",
        "runs": 6,
        "rounds": 3,
        "cases": [
            case | {"params": {"weights": "weights.txt"} | params},
            {"name": "count", "workload": "spark-submit", "params": script},
        ],
    }
    files = {
        "plan.yaml": json.dumps(plan),
        "mean.py": WORKLOAD,
        "helpers/__init__.py": "",
        "helpers/scaling.py": "FACTOR = 2\n",
        "unrelated.py": "",
        "weights.txt": "1 2 3\n",
        "job/count.py": "import words\n",
        "job/words.py": "WORDS = []\n",
        "job/corpus/part-0.txt": "to be or not to be\n",
        "job/corpus/.DS_Store": "",
        "data/scene.hdr": ENVI_HEADER,
        "data/scene.img": bytes(range(1, 81)).decode(),
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    np.save(directory / "data/étiquettes.npy", 1 + np.arange(16).reshape(4, 4) % 2)
    return directory


def read_members(path):
    with ZipFile(path) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def find_members(path, text):
    """Return the names of the members that contain `text`, also if they are compressed."""
    return [
        name
        for name, content in read_members(path).items()
        if str(text).encode() in (gzip.decompress(content) if name.endswith(".gz") else content)
    ]


def write_members(path, members, *, update_checksums=False):
    """Write a zip file of `members`, which are keyed by name or by ZipInfo."""
    if update_checksums:
        lines = (
            f"{sha256(content).hexdigest()}  {name}\n"
            for name, content in members.items()
            if name != "SHA256SUMS"
        )
        members = members | {"SHA256SUMS": "".join(lines).encode()}
    with ZipFile(path, "w", ZIP_DEFLATED) as zip_file:
        for name, content in members.items():
            zip_file.writestr(name, content)
    return Path(path)
