"""Tiny seeded ONNX graphs and torch modules. Each case gives a model and sample inputs with a batch axis."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
from onnx import helper, numpy_helper

CASES: dict[str, Callable[[], tuple[Any, np.ndarray]]] = {}

_ML = ("Scaler", "Linear", "TreeEnsemble", "Normalizer", "ZipMap", "Imputer")


def case(builder):
    CASES[builder.__name__] = builder
    return builder


class Graph:
    """`g.Relu(g.x)` adds a node and returns its output's name. An array as an input becomes a constant."""

    def __init__(self, *shape, opset=18, dtype=np.float32):
        self.x, self.shape, self.opset, self.dtype = "x", shape, opset, np.dtype(dtype)
        self.nodes, self.constants = [], []
        self.rng = np.random.default_rng(0)

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{kind}_{len(self.nodes)}_{k}" for k in range(outputs)]
            domain = "ai.onnx.ml" if kind.startswith(_ML) else ""
            self.nodes.append(helper.make_node(kind, map(self._name, inputs), names, domain=domain, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        value, name = np.asarray(value), f"constant_{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(value.astype(self.dtype if value.dtype.kind == "f" else value.dtype), name)
        )
        return name

    def random(self, *shape):
        return self.rng.normal(size=shape)

    def dense(self, x, inputs, outputs):
        return self.Gemm(x, self.random(inputs, outputs) / np.sqrt(inputs), self.random(outputs) / 4)

    def model(self, *outputs):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info(self.x, kind, self.shape)]
        graph = helper.make_graph(
            self.nodes, "graph", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), self.constants
        )
        opsets = [helper.make_opsetid("", self.opset)]
        if any(node.domain for node in self.nodes):
            newest = any(node.op_type == "TreeEnsemble" for node in self.nodes)
            opsets.append(helper.make_opsetid("ai.onnx.ml", 5 if newest else 3))
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def stump(self, x, mode, threshold, *, column=0, **attributes):
        """0 where the test holds, else 10."""
        return self.TreeEnsembleRegressor(
            x,
            n_targets=1,
            nodes_treeids=[0, 0, 0],
            nodes_nodeids=[0, 1, 2],
            nodes_modes=[mode, "LEAF", "LEAF"],
            nodes_featureids=[column, 0, 0],
            nodes_values=[threshold, 0.0, 0.0],
            nodes_truenodeids=[1, 0, 0],
            nodes_falsenodeids=[2, 0, 0],
            target_treeids=[0, 0],
            target_nodeids=[1, 2],
            target_ids=[0, 0],
            target_weights=[0.0, 10.0],
            **attributes,
        )


def samples(*shape, rows=60):
    return np.random.default_rng(1).uniform(-1, 1, size=(rows, *shape))


def converted(estimator, X, y, **options):
    """A scikit-learn estimator, fitted and converted."""
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # It lags behind scikit-learn.
    with warnings.catch_warnings(action="ignore"):
        return skl2onnx.to_onnx(estimator.fit(X, y), X[:1].astype(np.float32), **options)


def seeded_torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def _one_hidden_layer(activation, last="Identity", outputs=2, **attributes):
    g = Graph("batch", 3)
    hidden = getattr(g, activation)(g.dense(g.x, 3, 8), **attributes)
    return g.model(getattr(g, last)(g.dense(hidden, 8, outputs))), samples(3)


@case
def onnx_relu():
    g = Graph("batch", 3)
    hidden = g.Relu(g.dense(g.Relu(g.dense(g.x, 3, 8)), 8, 6))
    return g.model(g.dense(hidden, 6, 2)), samples(3)


@case
def onnx_leaky():
    return _one_hidden_layer("LeakyRelu", alpha=0.1)


@case
def onnx_softmax():
    return _one_hidden_layer("Relu", "Softmax", outputs=3)


@case
def onnx_sigmoid_output():
    return _one_hidden_layer("Relu", "Sigmoid", outputs=1)


@case
def onnx_tanh():
    return _one_hidden_layer("Tanh")


@case
def onnx_residual():
    g = Graph("batch", 3)
    stream = g.dense(g.x, 3, 3)
    for _ in range(2):
        stream = g.Add(stream, g.dense(g.Relu(g.dense(stream, 3, 6)), 6, 3))
    return g.model(g.dense(stream, 3, 1)), samples(3)


@case
def onnx_batch_norm():
    g = Graph("batch", 3)
    normal = g.BatchNormalization(g.dense(g.x, 3, 8), g.random(8), g.random(8), g.random(8), 1 + g.random(8) ** 2)
    return g.model(g.dense(g.Clip(normal, 0.0, 1.0), 8, 1)), samples(3)


@case
def onnx_conv_pool():
    g = Graph(1, 1, 4, 4)
    features = g.Relu(g.Conv(g.x, g.random(1, 1, 3, 3) / 3, g.random(1) / 4, pads=[1, 1, 1, 1]))
    pooled = g.MaxPool(features, kernel_shape=[2, 2], strides=[2, 2])
    return g.model(g.dense(g.Flatten(pooled), 4, 2)), samples(1, 4, 4)


@case
def onnx_strict_stump():
    g = Graph("batch", 2)
    scaled = g.Scaler(g.x, offset=[0.1, 0.2], scale=[3.0, -0.7])
    return g.model(g.stump(scaled, "BRANCH_LT", 0.1, column=1)), samples(2)


@case
def onnx_boosting():
    from sklearn.ensemble import GradientBoostingRegressor

    X = samples(3)
    model = GradientBoostingRegressor(n_estimators=5, max_depth=2, random_state=0)
    return converted(model, X, 100 + X[:, 0] * X[:, 1] + X[:, 2]), X


@case
def onnx_forest_classifier():
    from sklearn.ensemble import RandomForestClassifier

    X = samples(3)
    model = RandomForestClassifier(3, max_depth=3, random_state=0)
    return converted(model, X, np.array(["a", "b", "c"])[X.argmax(axis=1)]), X


@case
def onnx_mlp_classifier():
    from sklearn.neural_network import MLPClassifier

    X = samples(3)
    model = MLPClassifier((6,), solver="lbfgs", alpha=0.1, max_iter=50, random_state=0)
    return converted(model, X, np.where(X[:, 0] > X[:, 1] ** 2, 7, 3)), X


@case
def torch_relu():
    nn = seeded_torch().nn
    return nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 2)), samples(3)


@case
def torch_leaky_batch_norm():
    torch = seeded_torch()
    nn = torch.nn
    module = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.LeakyReLU(0.1), nn.Dropout(), nn.Linear(8, 1))
    module(torch.randn(20, 3))  # Moves the running statistics off their defaults.
    return module, samples(3)


@case
def torch_conv_pool():
    nn = seeded_torch().nn
    layers = nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(8, 2)
    return nn.Sequential(*layers), samples(1, 4, 4)


@case
def torch_residual():
    torch = seeded_torch()

    class Residual(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down, self.head = (torch.nn.Linear(3, 8), torch.nn.Linear(8, 3), torch.nn.Linear(3, 1))

        def forward(self, x):
            return self.head(torch.relu(x + self.down(torch.relu(self.up(x)))))

    return torch.fx.symbolic_trace(Residual()), samples(3)  # Unlike the local class, its trace pickles.


@case
def torch_softmax():
    nn = seeded_torch().nn
    return nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 3), nn.Softmax(dim=1)), samples(3)


@case
def torch_tanh():
    nn = seeded_torch().nn
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)), samples(3)


@case
def torch_gelu():
    nn = seeded_torch().nn
    return nn.Sequential(nn.Linear(3, 8), nn.GELU(), nn.Linear(8, 2)), samples(3)


def smooth(activation, **options):
    nn = seeded_torch().nn
    layers = nn.Linear(3, 6), getattr(nn, activation)(**options), nn.Linear(6, 4), getattr(nn, activation)(**options)
    module = nn.Sequential(*layers, nn.Linear(4, 1))
    module[0].weight.data *= 4
    return module, samples(3)


CASES |= {
    "torch_softplus": partial(smooth, "Softplus"),
    "torch_elu": partial(smooth, "ELU", alpha=0.5),
    "torch_silu": partial(smooth, "SiLU"),
    "torch_gelu_by_tanh": partial(smooth, "GELU", approximate="tanh"),
    "torch_mish": partial(smooth, "Mish"),
}


@case
def onnx_erf_gelu():
    g = Graph("batch", 3)
    z = g.dense(g.x, 3, 5)
    gate = g.Add(g.Erf(g.Div(z, np.float32(2**0.5))), np.float32(1))
    return g.model(g.dense(g.Mul(g.Mul(z, np.float32(0.5)), gate), 5, 1)), samples(3)


def seeded_keras():
    seeded_torch()
    os.environ.setdefault("KERAS_BACKEND", "torch")
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    return keras


def shaken(model):
    """Biases and running statistics start at values that would hide a mistake."""
    rng = np.random.default_rng(0)
    model.set_weights([w + 0.2 * rng.random(w.shape) if w.ndim == 1 else w for w in model.get_weights()])
    return model


@case
def keras_sequential():
    keras = seeded_keras()
    layers = keras.layers
    scaler = layers.Normalization(mean=[0.1, 0.2, 0.3], variance=[0.5, 2, 1])
    hidden = (
        layers.Dense(6, "relu"),
        layers.BatchNormalization(),
        layers.Dropout(0.5),
        layers.Dense(4),
        layers.LeakyReLU(),
    )
    return shaken(keras.Sequential([keras.Input((3,)), scaler, *hidden, layers.Dense(3, "softmax")])), samples(3)


@case
def keras_functional():
    keras = seeded_keras()
    first, second, shared = keras.Input((2,)), keras.Input((2,)), keras.layers.Dense(2, "swish")
    inner = keras.Sequential([keras.layers.Dense(3), keras.layers.ReLU(max_value=0.5, negative_slope=0.1)])
    both = keras.layers.Concatenate()([keras.layers.Add()([shared(first), second]), shared(second)])
    return shaken(keras.Model([first, second], keras.layers.Dense(1)(inner(both)))), samples(4)


@case
def keras_conv_pool():
    keras = seeded_keras()
    layers = keras.layers
    windows = layers.Conv2D(2, 2, padding="same", activation="relu"), layers.AveragePooling2D(2), layers.Flatten()
    return shaken(keras.Sequential([keras.Input((2, 3, 1)), *windows, layers.Dense(1)])), samples(2, 3, 1)


def omlt_network(activation, bounds=None):
    from omlt import OffsetScaling
    from omlt.neuralnet import NetworkDefinition
    from omlt.neuralnet.layer import DenseLayer, InputLayer

    rng = np.random.default_rng(0)
    network = NetworkDefinition(OffsetScaling([0.1, 0.2, 0.3], [1, 2, 0.5], [100], [3]), unscaled_input_bounds=bounds)
    layers = [
        InputLayer([3]),
        DenseLayer([3], [5], rng.normal(size=(3, 5)), rng.normal(size=5), activation=activation),
        DenseLayer([5], [1], rng.normal(size=(5, 1)), rng.normal(size=1)),
    ]
    return chained(network, layers), samples(3)


@case
def omlt_conv_pool():
    from omlt.neuralnet import NetworkDefinition
    from omlt.neuralnet.layer import ConvLayer2D, DenseLayer, IndexMapper, InputLayer, PoolingLayer2D

    rng, flat = np.random.default_rng(0), IndexMapper([2, 1, 2], [4])
    layers = [
        InputLayer([1, 3, 4]),
        ConvLayer2D([1, 3, 4], [2, 2, 3], [1, 1], rng.normal(size=(2, 1, 2, 2)), activation="relu"),
        PoolingLayer2D([2, 2, 3], [2, 1, 2], [1, 1], "max", [2, 2], 2),
        DenseLayer([4], [1], rng.normal(size=(4, 1)), rng.normal(size=1), input_index_mapper=flat),
    ]
    return chained(NetworkDefinition(), layers), samples(1, 3, 4)


def chained(network, layers):
    for k, layer in enumerate(layers):
        network.add_layer(layer)
        if k:
            network.add_edge(layers[k - 1], layer)
    return network


CASES |= {"omlt_relu": partial(omlt_network, "relu"), "omlt_softplus": partial(omlt_network, "softplus")}
SMOOTH = [
    name for name in CASES if name.endswith(("softplus", "elu", "silu", "by_tanh", "functional")) and "relu" not in name
]
