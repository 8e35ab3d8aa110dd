"""Parallel runs give the answers of serial ones."""

import os
import types

import joblib
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from pyomo_realistic import CounterfactualExplainer, LOFRegion
from pyomo_realistic.workers import Workers
from tests.support import cloud, model_over, point, random_network, solve


def answers(n_jobs):
    found = []
    for width, method in (5, "exact"), (5, "sampling"), (300, "local"):
        X = np.random.default_rng(0).random((1500, width))
        m = model_over(random_network([width, 12, 12, 1]), LOFRegion(X), width)
        solve(m, method=method, samples=4, n_jobs=n_jobs)
        found += point(m)[0].tolist()
    X, y = cloud()
    explainer = CounterfactualExplainer(LogisticRegression(C=100).fit(X, y > 2), X)
    return found + [e.distance for e in explainer.explain_many(X[:6], "opposite", n_jobs=n_jobs)]


class Counted(types.SimpleNamespace):
    pickles = 0
    size = 7

    def __reduce__(self):
        Counted.pickles += 1
        return types.SimpleNamespace, (), {"size": self.size}


def test_threads_and_processes():
    assert answers(2) == pytest.approx(answers(1), abs=1e-5)


def test_a_dask_cluster():
    distributed = pytest.importorskip("dask.distributed")
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        parallel, large = answers(2), Counted()
        workers = Workers(2, shared=[large])
        sent = Counted.pickles
        assert [workers.map(getattr, [(large, "size")] * 4) for _ in range(3)] == [[7] * 4] * 3
        assert Counted.pickles == sent
    assert parallel == pytest.approx(answers(1), abs=1e-5)


def test_a_lost_worker_is_an_error():
    with pytest.raises(Exception, match="terminated"):
        Workers(2).map(os._exit, [(1,), (1,)], processes=True)
