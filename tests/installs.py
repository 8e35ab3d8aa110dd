"""Fresh environments outside the checkout. They take minutes, so they run by `make installs`, not by `make test`."""

import configparser
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.test_docs import ROOT, examples


def run(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **settings)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done


def environment(folder, *requirements):
    run(sys.executable, "-m", "venv", folder / "env")
    python = folder / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "-q", "--no-compile", *requirements)
    return python


def built(kind, folder):
    run("git", "clone", "-q", ROOT, folder / "source")
    run(sys.executable, "-m", "build", f"--{kind}", "--outdir", folder / "dist", folder / "source")
    (path,) = Path(folder / "dist").iterdir()
    names = zipfile.ZipFile(path).namelist() if kind == "wheel" else tarfile.open(path).getnames()  # noqa: SIM115
    assert any(name.endswith("pyomo_realistic/py.typed") for name in names)
    return path


def test_the_oldest_declared_versions(tmp_path):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    pins = [line.split(",")[0].replace(">=", "==") for line in setup["options"]["install_requires"].split()]
    python = environment(tmp_path, *pins, "pytest")
    tests = [
        "tests/components",
        "tests/counterfactuals",
        "tests/search/test_models.py",
        "tests/search/test_cases.py",
        "tests/regions/test_convex.py",
        "tests/regions/test_frames.py",
    ]
    assert (
        "passed"
        in run(
            python,
            "-m",
            "pytest",
            "-q",
            "-x",
            "-p",
            "no:cacheprovider",
            *tests,
            cwd=ROOT,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        ).stdout
    )


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_readme_example_runs_with_no_extras(kind, tmp_path):
    python = environment(tmp_path, f"git+file://{ROOT}" if kind == "git" else built(kind, tmp_path))
    assert "optimal" in run(python, "-c", examples(ROOT / "README.md"), cwd=tmp_path).stdout
