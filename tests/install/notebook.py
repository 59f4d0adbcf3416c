"""Executing the example notebook in a real Jupyter kernel."""

import json
import os
import shutil
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTEBOOK = EXAMPLES / "random_forest.ipynb"
CELL_TIMEOUT_S = 900


def copy_job(directory):
    for path in EXAMPLES.glob("*.py"):
        shutil.copy(path, directory)


def install_scene(home):
    """Return the name of a real scene that opens under `home`: Salinas-A if its files are available."""
    if not os.environ.get("BENCH_TEST_DATA"):
        return "indian-pines"
    (home / "downloads").mkdir(parents=True, exist_ok=True)
    for name in ("SalinasA_corrected.mat", "SalinasA_gt.mat"):
        shutil.copyfile(Path(os.environ["BENCH_TEST_DATA"], "scenes", name), home / "downloads" / name)
    return "salinas-a"


def execute_notebook(python, directory, home, data):
    """Run the notebook in `directory` with one Spark application for each size. Return outputs by cell id."""
    copy_job(directory)
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    [parameters] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    parameters.source += "\nrepetitions = {'runs': 2, 'rounds': 1, 'warmups': 1}"
    if data != "salinas-a":
        parameters.source += f"\ndata = {data!r}\nclass_names = None"
    notebook.cells.append(nbformat.v4.new_code_cell("print(harness.__file__, end='')", id="package"))

    kernel_directory = directory / "kernels" / "installed"
    kernel_directory.mkdir(parents=True)
    kernel_spec = {
        "argv": [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "env": {"BENCH_HOME": str(home), "IPYTHONDIR": str(directory / "ipython")},
    }
    (kernel_directory / "kernel.json").write_text(json.dumps(kernel_spec))
    spec_manager = KernelSpecManager(kernel_dirs=[str(kernel_directory.parent)])
    kernel = AsyncKernelManager(kernel_name="installed", kernel_spec_manager=spec_manager)
    NotebookClient(notebook, kernel, timeout=CELL_TIMEOUT_S).execute(cwd=directory, cleanup_kc=True)
    return {cell.id: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}
