"""Fresh environments outside the checkout. They take minutes, so they run by `make installs`, not by `make test`."""

import configparser
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from tests.test_docs import ROOT, examples

SLOW = "mnist", "distance_equals_enumeration"


def run(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **settings)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done


def install(python, *requirements):
    run(python, "-m", "pip", "install", "-q", "--no-compile", *requirements)


def environment(folder, *requirements, base=sys.executable):
    run(base, "-m", "venv", folder / "env")
    python = folder / "env" / "bin" / "python"
    install(python, *requirements)
    return python


def declared(section, key):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return setup[section][key].split()


def passes(python, *arguments):
    command = python, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *arguments
    variables = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    return "passed" in run(*command, cwd=ROOT, env=variables).stdout


def without(*names):
    return f"not ({' or '.join(names)})"


def built(kind, folder):
    run("git", "clone", "-q", ROOT, folder / "source")
    run(sys.executable, "-m", "build", f"--{kind}", "--outdir", folder / "dist", folder / "source")
    (path,) = Path(folder / "dist").iterdir()
    names = zipfile.ZipFile(path).namelist() if kind == "wheel" else tarfile.open(path).getnames()  # noqa: SIM115
    assert any(name.endswith("pyomo_realistic/py.typed") for name in names)
    return path


def test_the_oldest_declared_versions(tmp_path):
    pins = [line.split(",")[0].replace(">=", "==") for line in declared("options", "install_requires")]
    python = environment(tmp_path, *pins, "pytest")
    tests = [
        "tests/components",
        "tests/counterfactuals",
        "tests/search/test_models.py",
        "tests/search/test_cases.py",
        "tests/regions",
        "tests/test_features.py",
    ]
    assert passes(python, *tests, "-k", without(*SLOW))


def test_the_newest_versions(tmp_path):
    """On the Python that NEWEST_PYTHON names. imbalanced-learn is left out, since it holds scikit-learn back."""
    wanted = *declared("options", "install_requires"), *declared("options.extras_require", "test")
    python = environment(tmp_path, *wanted, "lightgbm", "pyarrow", base=os.environ.get("NEWEST_PYTHON", sys.executable))
    install(python, "--no-deps", "xgboost")  # xgboost-cpu lags behind it, and it runs without its CUDA library.
    # Unlike -W, this option takes a pattern for the module that a warning points at.
    errors = "\n".join(f"error::{kind}Warning:pyomo_realistic.*" for kind in ("Deprecation", "Future"))
    # These take long, and meet no library that the other tests do not.
    slow = ["no_farther_than_a_real_row", "rows_for_a_plain_solver", "test_docs", "test_limits", "proof", "migrations"]
    slow += ["test_units", "test_properties", "test_portfolios", "test_opaque", "test_enumeration", "test_methods"]
    assert passes(python, "tests", "-k", without(*SLOW, *slow), "-o", f"filterwarnings={errors}")


def test_the_readme_example_runs_with_no_extras(tmp_path):
    """From the wheel, the sdist and a git URL. The first brings the dependencies, which the others keep."""
    packages = built("wheel", tmp_path / "wheel"), built("sdist", tmp_path / "sdist"), f"git+file://{ROOT}"
    python = environment(tmp_path, packages[0])
    for package in packages:
        install(python, package)
        assert "The answer is verified" in run(python, "-c", examples(ROOT / "README.md"), cwd=tmp_path).stdout
        run(python, "-m", "pip", "uninstall", "-y", "pyomo-realistic")
