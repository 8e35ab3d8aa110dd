"""Each operator against onnxruntime, and the size of the networks that they give."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from scipy import sparse

from pyomo_realistic.errors import UnsupportedError
from pyomo_realistic.readers import read_predictor
from tests.zoo.graphs import Graph, samples

IMAGE = (1, 4, 7, 6)

OPERATORS = {
    "gemm_attributes": ((1, 3), lambda g: g.Gemm(g.x, g.random(2, 3), g.random(2), transB=1, alpha=0.5, beta=3.0)),
    "gemm_trans_a": ((1, 3), lambda g: g.Gemm(g.Transpose(g.x), g.random(3, 2), transA=1)),
    "gemm_on_the_right": ((1, 3), lambda g: g.Gemm(g.random(2, 3), g.x, transB=1)),
    "gemm_varying_bias": ((1, 3), lambda g: g.Gemm(g.Relu(g.x), g.random(3, 3), g.x)),
    "matmul_rows": ((1, 4, 3), lambda g: g.MatMul(g.x, g.random(3, 2))),
    "matmul_left": ((1, 4, 3), lambda g: g.MatMul(g.random(2, 4), g.x)),
    "matmul_vectors": ((1, 4, 3), lambda g: g.MatMul(g.random(4), g.MatMul(g.x, g.random(3, 3)))),
    "matmul_vector_input": ((3,), lambda g: g.MatMul(g.MatMul(g.random(2, 3), g.x), g.random(2))),
    "broadcasts": ((1, 3, 1), lambda g: g.Div(g.Sub(g.random(2), g.Mul(g.random(3, 2), g.x)), 4.0)),
    "sum_mean": ((1, 3), lambda g: g.Mean(g.Sum(g.x, g.Relu(g.Neg(g.x)), g.random(3)), g.Tanh(g.x))),
    "ramps": ((1, 3), lambda g: g.Sum(g.Softplus(g.x), g.Elu(g.x, alpha=0.4), g.Selu(g.x), g.Celu(g.x, alpha=2.0))),
    "silu": ((1, 3), lambda g: g.Mul(g.Sigmoid(g.Mul(g.x, np.float32(1.7))), g.x)),
    "mixed_activations": ((1, 3), lambda g: g.Sub(g.Tanh(g.Relu(g.x)), g.Relu(g.Add(g.Sigmoid(g.x), -0.5)))),
    "prelu": ((1, 3), lambda g: g.PRelu(g.x, [0.2, 1.0, 0.0])),
    "prelu_steep": ((1, 3), lambda g: g.PRelu(g.x, [-0.5, 2.0, 0.3])),
    "abs": ((1, 3), lambda g: g.Abs(g.x)),
    "max_min": ((1, 3), lambda g: g.Min(0.5, g.Max(g.x, g.dense(g.x, 3, 3), -0.2))),
    "clip": ((1, 3), lambda g: g.Concat(g.Clip(g.x, -0.3, 0.4), g.Clip(g.x, "", 0.1), g.Clip(g.x, 0.2), axis=1)),
    "hard_sigmoid": ((1, 3), lambda g: g.HardSigmoid(g.x, alpha=2.0)),
    "slice": (IMAGE, lambda g: g.Slice(g.x, [1, -1], [2**62, -(2**62)], [1, -1], [2, -2])),
    "split": (IMAGE, lambda g: g.Sub(*g.Split(g.x, axis=1, outputs=2, num_outputs=2))),
    "split_sizes": (IMAGE, lambda g: g.Split(g.x, [2, 5], axis=2, outputs=2)[1]),
    "gather": (IMAGE, lambda g: g.Gather(g.Gather(g.x, [[0, -1], [2, 2]], axis=2), 1, axis=1)),
    "squeeze": ((1, 3), lambda g: g.Add(g.Squeeze(g.Unsqueeze(g.x, [-1, 1]), [1]), g.x)),
    "expand_tile": ((1, 3), lambda g: g.Tile(g.Expand(g.x, [2, 1]), [1, 2])),
    "concat_constant": ((1, 3), lambda g: g.Relu(g.Concat(g.x, [[2.0, -1.0]], g.Relu(g.x), axis=-1))),
    "pad": (IMAGE, lambda g: g.Pad(g.x, [0, 0, 1, -1, 0, 1, 2, 0], 0.5)),
    "pad_reflect": (IMAGE, lambda g: g.Pad(g.x, [1, 2], "", [-1], mode="reflect")),
    "cast_dropout": ((1, 3), lambda g: g.Dropout(g.Cast(g.x, to=TensorProto.DOUBLE), outputs=2)[0]),
    "computed_shape": (
        ("batch", 2, 3),
        lambda g: g.Reshape(g.x, g.Concat(g.Unsqueeze(g.Gather(g.Shape(g.x), 0), [0]), [-1, 0], axis=0)),
    ),
    "reduce_mean": (IMAGE, lambda g: g.Sub(g.x, g.ReduceMean(g.x, [1, -1]))),
    "reduce_sum": (IMAGE, lambda g: g.ReduceSum(g.x, keepdims=0)),
    "reduce_extremes": (IMAGE, lambda g: g.ReduceMin(g.ReduceMax(g.x, [2], keepdims=0), [1])),
    "global_pools": (IMAGE, lambda g: g.Add(g.GlobalAveragePool(g.x), g.GlobalMaxPool(g.x))),
    "conv": (IMAGE, lambda g: g.Conv(g.x, g.random(3, 4, 3, 2), g.random(3), pads=[1, 0, 2, 1], strides=[2, 1])),
    "conv_groups": (IMAGE, lambda g: g.Conv(g.x, g.random(6, 2, 2, 2), group=2, dilations=[2, 3])),
    "conv_upper": (IMAGE, lambda g: g.Conv(g.x, g.random(2, 4, 2, 3), auto_pad="SAME_UPPER", strides=[2, 2])),
    "conv_lower": (IMAGE, lambda g: g.Conv(g.x, g.random(2, 4, 2, 3), auto_pad="SAME_LOWER", strides=[2, 2])),
    "conv_1d": ((1, 2, 9), lambda g: g.Conv(g.x, g.random(3, 2, 4), g.random(3), auto_pad="VALID")),
    "conv_channels_last": (
        ("batch", 5, 5, 2),
        lambda g: g.Transpose(g.Conv(g.Transpose(g.x, perm=[0, 3, 1, 2]), g.random(3, 2, 2, 2)), perm=[0, 2, 3, 1]),
    ),
    "max_pool_dilated": (IMAGE, lambda g: g.MaxPool(g.x, kernel_shape=[2, 2], dilations=[2, 1])),
    "cast_like": ((1, 3), lambda g: g.Add(g.x, g.CastLike(g.Constant(value_ints=[1, 2, 3]), g.x))),
    "imputer": ((1, 3), lambda g: g.Imputer(g.x, imputed_value_floats=[0.5], replaced_value_float=np.nan)),
    "log_softmax": ((1, 3), lambda g: g.Flatten(g.LogSoftmax(g.x))),
    "exp": ((1, 3), lambda g: g.Exp(g.x)),
    "one_of_two_probabilities": ((1, 2), lambda g: g.Gather(g.Softmax(g.x), [1], axis=1)),
}

REFUSED = {
    "Erf": lambda g: g.Erf(g.x),
    "Mul": lambda g: g.Mul(g.x, g.x),
    "Div": lambda g: g.Div(1.0, g.x),
    "MatMul": lambda g: g.MatMul(g.x, g.Transpose(g.x, perm=[0, 2, 1])),
    "Cast": lambda g: g.Cast(g.x, to=TensorProto.INT64),
    "Softmax": lambda g: g.Softmax(g.x),
    "LogSoftmax": lambda g: g.Neg(g.LogSoftmax(g.Flatten(g.x))),
    "Exp": lambda g: g.Relu(g.Exp(g.x)),
    "Dropout": lambda g: g.Dropout(g.x, 0.5, True),
    "RandomNormal": lambda g: g.Add(g.x, g.RandomNormal(shape=[3])),
    "MaxPool": lambda g: g.MaxPool(g.x, kernel_shape=[2], outputs=2)[1],
}


def read_exactly(model):
    predictor = read_predictor(model)
    rows = predictor.features.frame(samples(predictor.features.width, rows=20))
    np.testing.assert_allclose(predictor.predict(rows), predictor.original.values(rows), atol=1e-5)
    return predictor


def widths(predictor):
    """The activated and the passed neurons of each hidden layer."""
    return [((layer.leak != 1).sum(), (layer.leak == 1).sum()) for layer in predictor.function.hidden]


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_equals_onnxruntime(name):
    shape, build = OPERATORS[name]
    g = Graph(*shape)
    for layer in read_exactly(g.model(build(g))).function.hidden:
        assert layer.weights.dtype == np.float64
        assert ((layer.leak >= 0) & (layer.leak <= 1)).all()


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 1, 1, 1], [0, 1, 2, 0]])
@pytest.mark.parametrize(
    ("kind", "options"), [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
)
def test_pooling_equals_onnxruntime(kind, options, pads, ceil_mode):
    g = Graph(*IMAGE, opset=19)
    pooled = getattr(g, kind)(g.x, kernel_shape=[3, 2], strides=[3, 2], pads=pads, ceil_mode=ceil_mode, **options)
    read_exactly(g.model(pooled))


def test_old_opsets_give_settings_as_attributes():
    g = Graph(1, 2, 3, opset=9)
    x = g.Pad(g.Clip(g.x, min=-0.5), pads=[0, 0, 1, 0, 0, 0], value=0.3)
    x = g.Slice(g.Unsqueeze(g.ReduceSum(x, axes=[1]), axes=[1]), starts=[1], ends=[4], axes=[3])
    assert read_exactly(g.model(g.Softmax(x))).link == "softmax"


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_the_operator(name):
    g = Graph(1, 2, 3)
    with pytest.raises(UnsupportedError, match=f"operator {name} "):
        read_predictor(g.model(REFUSED[name](g)))


def test_branch_on_a_shape():
    def branch(kind):
        node = helper.make_node(kind, ["x"], [kind])
        return helper.make_graph([node], kind, [], [helper.make_empty_tensor_value_info(kind)])

    g = Graph("batch", 3)
    chosen = g.If(g.Equal(g.Size(g.x), 3), then_branch=branch("Relu"), else_branch=branch("Erf"))
    assert widths(read_exactly(g.model(chosen))) == [(3, 0)]


def test_only_the_declared_outputs_count():
    g = Graph(1, 3)
    first = g.dense(g.x, 3, 2)
    second = g.Relu(first)
    g.Erf(second)
    assert widths(read_exactly(g.model(first))) == []
    assert read_exactly(g.model(second, first)).function.n_outputs == 4


def test_a_residual_stream_passes_through_once():
    g = Graph(1, 4)
    stream = g.x
    for _ in range(3):
        stream = g.Add(stream, g.dense(g.Relu(g.dense(stream, 4, 9)), 9, 4))
    assert widths(read_exactly(g.model(stream))) == [(9, 4)] * 3


def test_a_skip_passes_its_narrower_end():
    for inputs, outputs in [(2, 6), (6, 2)]:
        g = Graph(1, inputs)
        total = g.Add(g.dense(g.x, inputs, outputs), g.Relu(g.dense(g.x, inputs, outputs)))
        assert widths(read_exactly(g.model(total))) == [(outputs, 2)]


def test_parallel_branches_share_a_layer_and_unused_neurons_go():
    g = Graph(1, 3)
    joined = g.Concat(g.Relu(g.dense(g.x, 3, 4)), g.LeakyRelu(g.dense(g.x, 3, 5)), axis=1)
    assert widths(read_exactly(g.model(g.Slice(joined, [1], [7], [1])))) == [(6, 0)]


def test_a_large_convolution_stays_sparse():
    g = Graph(1, 3, 64, 64)
    (layer,) = read_exactly(g.model(g.Relu(g.Conv(g.x, g.random(2, 3, 3, 3))))).function.hidden
    assert isinstance(layer.weights, sparse.csr_array)


def test_a_graph_beyond_memory_is_refused():
    g = Graph(1, 3, 224, 224)
    with pytest.raises(UnsupportedError, match="Pass the torch module"):
        read_predictor(g.model(g.Conv(g.x, g.random(64, 3, 7, 7))))
