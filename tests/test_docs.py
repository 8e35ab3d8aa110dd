"""The manual's examples, the demo and the notebooks all run."""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


def need_imports(code):
    for package in set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)):
        pytest.importorskip(package)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path):
    need_imports(examples(page))
    done = subprocess.run(
        [sys.executable, "-c", examples(page)], capture_output=True, text=True, cwd=tmp_path, check=False
    )
    assert done.returncode == 0, done.stderr


def test_the_demo_shows_the_difference():
    demo = runpy.run_path(str(ROOT / "examples" / "demo.py"))
    plain, _, cautious, _ = demo["answers"].itertuples()
    assert cautious.true > plain.true
    assert cautious.promised - cautious.true < plain.promised - plain.true


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks(path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    need_imports("\n".join(cell.source for cell in code))
    assert any("image/png" in output.get("data", {}) for cell in code for output in cell.outputs)
    nbclient.execute(notebook)


def test_importing_is_silent_and_loads_no_optional_framework():
    optional = {"torch", "lightgbm", "xgboost", "matplotlib", "z3", "onnxruntime", "dask"}
    code = f"import sys, pyomo_realistic; assert not {optional} & set(sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_docstrings_examples():
    modules = [module for name, module in sys.modules.items() if name.startswith("pyomo_realistic")]
    results = [doctest.testmod(module) for module in modules if hasattr(module, "__file__")]
    written = sum(path.read_text(encoding="utf-8").count(">>> ") for path in ROOT.glob("pyomo_realistic/**/*.py"))
    assert (sum(each.attempted for each in results), sum(each.failed for each in results)) == (written, 0)
