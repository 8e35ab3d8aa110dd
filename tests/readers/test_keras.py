"""Each layer and activation of Keras that is read, against the model itself."""

import numpy as np
import pytest

from pyomo_realistic import read_predictor
from pyomo_realistic.predictors.network import Network
from tests.zoo.graphs import seeded_keras, shaken

keras = seeded_keras()
layers = keras.layers
ACTIVATIONS = "relu6 leaky_relu hard_sigmoid tanh sigmoid softplus elu selu silu gelu exponential log_softmax"


def assert_read(model, *shape):
    predictor, X = read_predictor(shaken(model)), 3 * np.random.default_rng(0).normal(size=(20, *shape))
    assert isinstance(predictor.function, Network)
    expected = model.predict(X, verbose=0).reshape(20, -1)
    np.testing.assert_allclose(predictor.predict(X.reshape(20, -1)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ACTIVATIONS.split())
def test_activations(name):
    assert_read(keras.Sequential([keras.Input((3,)), layers.Dense(4, name)]), 3)


@pytest.mark.parametrize(
    "build",
    [
        lambda: [layers.Conv1D(2, 3, strides=2, padding="same", use_bias=False), layers.GlobalMaxPooling1D()],
        lambda: [layers.Conv1D(2, 2, dilation_rate=2, groups=2), layers.GlobalAveragePooling1D(keepdims=True)],
        lambda: [layers.MaxPooling1D(2, padding="same"), layers.Permute((2, 1)), layers.PReLU("ones")],
        lambda: [layers.Rescaling(0.5, 1), layers.Reshape((2, 5)), layers.ELU(0.3), layers.GaussianNoise(1)],
        lambda: [layers.BatchNormalization(axis=1, scale=False), layers.Flatten(), layers.Softmax()],
    ],
)
def test_layers(build):
    assert_read(keras.Sequential([keras.Input((5, 2)), *build()]), 5, 2)


@pytest.mark.parametrize("kind", ["Subtract", "Average", "Maximum", "Minimum"])
def test_merges(kind):
    x = keras.Input((3,))
    assert_read(keras.Model(x, getattr(layers, kind)()([layers.Dense(2)(x), layers.Dense(2, "relu")(x)])), 3)
