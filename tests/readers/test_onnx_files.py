"""Loading, input shapes, and the predictor around the network."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from pyomo_realistic.errors import InputError, MissingFileError, UnsupportedError
from pyomo_realistic.readers import read_predictor
from tests.zoo.graphs import CASES, Graph, samples


def small(*shape):
    g = Graph(*shape)
    return g.model(g.MatMul(g.Relu(g.MatMul(g.x, g.random(3, 5))), g.random(5, 2)))


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("onnx")])
def test_zoo_equals_onnxruntime(name):
    model, X = CASES[name]()
    predictor = pickle.loads(pickle.dumps(read_predictor(model)))
    assert predictor.shape == X.shape[1:]
    points = X.reshape(len(X), -1)
    ours = predictor.shown(predictor.scores(points))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for x, row in zip(X.astype(np.float32), ours, strict=True):
        theirs = session.run(None, {model.graph.input[0].name: x[None]})[-1][0]
        theirs = list(theirs.values()) if isinstance(theirs, dict) else theirs
        np.testing.assert_allclose(row, theirs, rtol=1e-5, atol=1e-5)
    assert predictor.agrees(points, predictor.scores(points)).all()


def test_public_networks_equal_onnxruntime(shared_data):
    paths = sorted((shared_data / "nets").rglob("*.onnx"))
    assert paths
    for path in paths:
        if path.name == "maxpool_2d.onnx":  # onnxruntime refuses it for the same reason.
            with pytest.raises(InputError, match=r"MaxPool.*kernel_shape"):
                read_predictor(path)
            continue
        predictor = read_predictor(path)
        points = np.abs(samples(predictor.features.width, rows=8))
        assert predictor.agrees(points, predictor.scores(points)).all(), path


@pytest.mark.parametrize("shape", [(3,), (1, 3), ("batch", 3), (None, 3), (8, 3)])
def test_batch_axis_makes_no_difference(shape):
    predictor, X = read_predictor(small(*shape), input_shape=(3,)), samples(3)
    assert predictor.shape == (3,)
    np.testing.assert_array_equal(predictor.predict(X), read_predictor(small(1, 3)).predict(X))


def test_fixed_batch_size_inside_a_reshape():
    g = Graph(4, 2, 4)
    assert read_predictor(g.model(g.dense(g.Reshape(g.x, [4, -1]), 8, 1))).shape == (2, 4)


def test_matrix_input_without_a_batch_axis():
    assert read_predictor(small(4, 3), input_shape=(12,)).shape == (4, 3)
    g = Graph(3, 1)
    model = g.model(g.Gemm(g.x, g.random(3, 2), transA=1))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("Gemm_0_0", TensorProto.FLOAT, (1, 2)))
    assert read_predictor(model).shape == (3, 1)


def test_open_sizes_come_from_input_shape():
    model = small("batch", "length", 3)
    assert read_predictor(model, input_shape=(2, 3)).shape == (2, 3)
    assert read_predictor(model, input_shape=(12,)).shape == (4, 3)
    with pytest.raises(InputError, match="input_shape"):
        read_predictor(model)


@pytest.mark.parametrize("shape", [(4,), (0,), "3", (1.5, 2)])
def test_wrong_input_shape(shape):
    with pytest.raises(InputError, match="input_shape"):
        read_predictor(small(1, 3), input_shape=shape)


def test_initializers_listed_as_inputs():
    model = small(1, 3)
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    assert read_predictor(model).features.width == 3


def test_plain_graphs_have_positions_as_classes():
    many, single = (read_predictor(CASES[name]()[0]) for name in ("onnx_softmax", "onnx_sigmoid_output"))
    assert (many.classes, many.link, many.probability) == ((0, 1, 2), "softmax", "logits")
    assert (single.classes, single.link, single.single_score) == ((0, 1), "sigmoid", True)


def test_bytes_paths_and_external_data(tmp_path):
    model, path, X = small(1, 3), tmp_path / "net.onnx", samples(3)
    before = model.SerializeToString()
    expected = read_predictor(model).predict(X)
    assert model.SerializeToString() == before
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    for source in (before, path, str(path)):
        np.testing.assert_array_equal(read_predictor(source).predict(X), expected)
    with pytest.raises(InputError, match="Pass the model's path"):
        read_predictor(path.read_bytes())
    (tmp_path / "net.data").unlink()
    with pytest.raises(InputError, match=r"net\.data"):
        read_predictor(path)


@pytest.mark.parametrize("content", [b"", b"not a model", small(1, 3).SerializeToString()[:90]])
def test_broken_file(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.onnx"):
        read_predictor(tmp_path / "bad.onnx")


def test_missing_file(tmp_path):
    with pytest.raises(MissingFileError, match=r"absent\.onnx"):
        read_predictor(tmp_path / "absent.onnx")


def test_broken_graphs():
    with pytest.raises(InputError, match="MatMul"):
        read_predictor(small(1, 4))
    g = Graph(1, 3)
    with pytest.raises(InputError, match="'nowhere'"):
        read_predictor(g.model(g.Add(g.x, "nowhere")))
    model = small(1, 3)
    model.graph.initializer[0].raw_data = b"1234"
    with pytest.raises(InputError, match="constant_0"):
        read_predictor(model)


def test_integer_input_is_refused():
    g = Graph(1, 3, dtype=np.int64)
    with pytest.raises(UnsupportedError, match="'x' has type INT64"):
        read_predictor(g.model(g.Neg(g.x)))
