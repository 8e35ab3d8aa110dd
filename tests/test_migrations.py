"""What a released version stored opens, and solves alike."""

import io
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from pyomo_realistic import LOFRegion, RealisticError
from pyomo_realistic.regions.neighbours import Index
from tests import stored

ROOT = Path(__file__).parents[1]
#: The commit that released each format.
RELEASES = {1: "4169cdc"}
REGIONS = ["lof", "wide", "noted", "hull", "ellipsoid"]
MODELS = ["network", "forest", "classifier", "onnx", "read", "own", "xgboost", "lightgbm", "torch", "lipschitz"]
#: All of our names that a new pickle may hold. Moving one takes a migration.
STABLE = {
    *("EllipsoidRegion", "HullRegion", "LOFRegion", "read_predictor", "Unreadable", "Predicts", "_Shared", "_build"),
    *("ScalarPredictorBlock", "IndexedPredictorBlock", "PredictorBlockData", "ScalarRealisticConstraint"),
}


@pytest.fixture(scope="module", params=[*RELEASES.values(), "present"])
def pickles(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    if request.param == "present":
        stored.store(folder)
    else:
        archive = subprocess.run(["git", "archive", request.param, "pyomo_realistic"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip("no git history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
        subprocess.run([sys.executable, "-m", "tests.stored", folder], cwd=folder, env=environment, check=True)
    pickles = pickle.loads((folder / "stored.pickle").read_bytes())
    assert (b"format" in pickles["lof"][0]) == (request.param == "present")
    return pickles


def our_names(data):
    names = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            names.update([name] if module.startswith("pyomo_realistic") else [])
            return super().find_class(module, name)

    Noting(io.BytesIO(data)).load()
    return names


def test_regions(pickles, monkeypatch):
    monkeypatch.delattr(Index, "among_themselves")  # Opening takes no neighbour search.
    for name in REGIONS:
        data, rows, verdicts = pickles[name]
        region = pickle.loads(data)
        assert 0 < verdicts.mean() < 1
        assert (region.contains(rows) == verdicts).all()
        assert our_names(pickle.dumps(region)) == {type(region).__name__}
    assert pickle.loads(pickles["noted"][0]).note == "mine"
    assert len(pickle.loads(pickles["wide"][0]).with_threshold(1.1).anchors) > 0


def test_models(pickles):
    for name in filter(pickles.__contains__, MODELS):
        data, (status, value), reported = pickles[name]
        m = pickle.loads(data)
        assert m.real.report().facts["Status"] == reported
        for each in m.clone(), pickle.loads(pickle.dumps(m)):
            assert stored.solved(each) == (status, pytest.approx(value, abs=1e-2 if name == "lipschitz" else 1e-4))
        assert name == "own" or our_names(pickle.dumps(m)) <= STABLE


def test_a_region_keeps_its_settings():
    region = LOFRegion(stored.FRAME, 10, norm=np.inf, scale="std", match="shop")
    opened = pickle.loads(pickle.dumps(region))
    assert (repr(opened), opened.coverage) == (repr(region), region.coverage)
    assert (opened.own_scores == region.own_scores).all()


def test_a_later_format_is_refused():
    state = LOFRegion(stored.PLAIN).__getstate__() | {"format": 99}
    with pytest.raises(RealisticError, match="later version"):
        LOFRegion.__new__(LOFRegion).__setstate__(state)
