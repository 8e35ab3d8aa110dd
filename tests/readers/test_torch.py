import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from pyomo_realistic.errors import InputError, InputTypeError, UnsupportedError
from pyomo_realistic.predictors.differentiable import Differentiable
from pyomo_realistic.predictors.network import Network
from pyomo_realistic.readers import read_predictor
from tests.zoo.graphs import CASES, samples

torch = pytest.importorskip("torch")
nn = torch.nn
BEYOND = 1e9  # Further out than any point of the readers' own check.


class Custom(nn.Module):
    """`step(x, layer)` for a dense layer from 3 to 3."""

    def __init__(self, step):
        super().__init__()
        self.step, self.layer = step, nn.Linear(3, 3)

    def forward(self, x):
        return self.step(x, self.layer)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def outputs(module, X):
    module = copy.deepcopy(module).eval()
    with torch.no_grad():
        return np.array([module(torch.tensor(x[None], dtype=torch.float32)).numpy().ravel() for x in X])


def read_exactly(module, X, **options):
    predictor = read_predictor(module, **options)
    np.testing.assert_allclose(predictor.predict(X.reshape(len(X), -1)), outputs(module, X), atol=1e-5)
    return predictor


def images():
    first = nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU6(), nn.MaxPool2d(2, ceil_mode=True)
    second = nn.ZeroPad2d(1), nn.Conv2d(3, 3, 2, groups=3, bias=False), nn.PReLU(3), nn.AdaptiveAvgPool2d(1)
    module = nn.Sequential(*first, *second, nn.Flatten(), nn.Dropout(), nn.Linear(3, 2), nn.LogSoftmax(1))
    module(torch.randn(8, 2, 5, 5))
    return module


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("torch")])
def test_zoo_equals_the_module(name, capfd, recwarn):
    module, X = CASES[name]()
    predictor = pickle.loads(pickle.dumps(read_exactly(module, X, input_shape=(X[0].size,))))
    assert isinstance(predictor.function, Differentiable if name == "torch_mish" else Network)
    assert predictor.shape == X.shape[1:]
    points = X.reshape(len(X), -1)
    assert predictor.agrees(points, predictor.scores(points)).all()
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        (Network, lambda x, f: f(x.view(x.size(0), -1)).clamp(-0.2, 0.3).sum(dim=1, keepdim=True).squeeze(-1)),
        (Network, lambda x, f: torch.cat([torch.maximum(f(x), x), x[:, 1:].abs() / 2], dim=1)),
        (Network, lambda x, f: f(x.relu_()).add_(1)),
        (Network, lambda x, f: f(x.view(1, 3))),
        (Network, lambda x, f: f(x).softmax(dim=1)),
        (Differentiable, lambda x, f: f(x) * x),
        (Differentiable, lambda x, f: f(x) if x.sum() > 0 else -f(x)),
        (Differentiable, lambda x, f: f(x).sin() + x.mean(dim=0)),
        (Differentiable, lambda x, f: torch.special.erfcx(f(x))),
        (Differentiable, lambda x, f: f(x).softmax(dim=1)[:, :2]),
    ],
)
def test_custom_forward(kind, step, capfd):
    assert isinstance(read_exactly(Custom(step), samples(3)).function, kind)
    assert capfd.readouterr() == ("", "")


def through_a_view(x, f):
    x.view(-1).clamp_(max=BEYOND)
    return f(x)


def under_a_view(x, f):
    view = x.view(-1, 3)
    x.clamp_(max=BEYOND)
    return view


def through_data(x, f):
    x.data.clamp_(max=BEYOND)
    return f(x)


def onto_data(x, f):
    x.data = x.clamp(max=BEYOND)
    return f(x)


def through_a_detached(x, f):
    nn.functional.hardtanh(x.detach(), -BEYOND, BEYOND, inplace=True)
    return f(x)


def branching(test):
    return lambda x, f: f(x) if test(x) else -f(x)


@pytest.mark.parametrize(
    "step",
    [
        through_a_view,
        under_a_view,
        through_data,
        onto_data,
        through_a_detached,
        lambda x, f: f(x + (x.data - BEYOND).relu()),
        branching(lambda x: torch.equal(x, x.clamp(max=BEYOND))),
        branching(lambda x: torch.allclose(x, x.clamp(max=BEYOND))),
        branching(lambda x: torch.is_nonzero(x.max() < BEYOND)),
        branching(lambda x: len(x[x > BEYOND]) == 0),
        branching(lambda x: len(torch.where(x > BEYOND)[0]) == 0),
        branching(lambda x: len((x - BEYOND).relu().nonzero()) == 0),
        branching(lambda x: len((x - BEYOND).relu().unique()) == 1),
        branching(lambda x: 0 in (x - BEYOND).relu()),
    ],
)
def test_a_step_that_a_trace_misses_and_no_test_point_reaches(step):
    module, X = Custom(step), np.vstack([samples(3, rows=3), BEYOND * np.array([2, 3, 4])])
    predictor = read_predictor(module)
    assert isinstance(predictor.function, Differentiable)
    np.testing.assert_allclose(predictor.predict(X), outputs(module, X), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "step",
    [
        lambda x, f: f(x[:, None]).flatten(1).relu_() + x,
        lambda x, f: f(x).add_(x).relu_().view(len(x), x.shape[1]),
        lambda x, f: x @ f.weight.data,
    ],
)
def test_work_in_place_that_a_trace_follows(step):
    assert isinstance(read_exactly(Custom(step), samples(3)).function, Network)


def test_a_trace_that_fails_the_check_is_not_used(caplog):
    module = Custom(lambda x, f: f(x if torch.jit.is_tracing() else x.clamp(max=30)).sigmoid())
    with caplog.at_level("INFO", "pyomo_realistic.readers.torch"):
        predictor = read_exactly(module, 1e3 * samples(3))
    assert isinstance(predictor.function, Differentiable)
    assert "cannot be read exactly" in caplog.text


@pytest.mark.parametrize("error", [AssertionError, KeyError, TypeError])
def test_any_error_of_the_exporter(error, monkeypatch):
    def export(*args, **options):
        raise error

    monkeypatch.setattr(torch.onnx, "export", export)
    assert isinstance(read_exactly(nn.Linear(3, 2), samples(3)).function, Differentiable)


@pytest.mark.parametrize("last", [nn.Identity, nn.Hardtanh, nn.Tanh, nn.Sigmoid, lambda: nn.Softmax(1)])
def test_rounding_at_far_points_is_no_mismatch(last):
    for seed in range(5):
        torch.manual_seed(seed)
        module = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 200), last())
        assert isinstance(read_predictor(module).function, Network)


def test_convolutions_become_a_network():
    predictor = read_exactly(images(), samples(2, 5, 5), input_shape=(2, 5, 5))
    assert isinstance(predictor.function, Network)
    assert (predictor.link, predictor.classes) == ("log_softmax", (0, 1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_exported_files(dynamo, tmp_path):
    pytest.importorskip("onnxscript")
    module, X, path = images().eval(), samples(2, 5, 5), tmp_path / "net.onnx"
    free = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(module, (torch.zeros(2, 2, 5, 5),), path, input_names=["x"], dynamo=dynamo, **free)
    np.testing.assert_allclose(read_predictor(path).predict(X.reshape(len(X), -1)), outputs(module, X), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("activation", "kind"), [(nn.ReLU, Network), (nn.Mish, Differentiable)])
def test_torchscript(activation, kind):
    module = torch.jit.script(nn.Sequential(nn.Linear(3, 4), activation(), nn.Dropout(), nn.Linear(4, 2)))
    assert isinstance(read_exactly(module, samples(3), input_shape=(3,)).function, kind)


def test_attention():
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    module = nn.Sequential(encoder, nn.Flatten(), nn.Linear(12, 2))
    assert isinstance(read_exactly(module, samples(3, 4), input_shape=(3, 4)).function, Differentiable)


def test_a_large_module_is_not_written_out():
    module = nn.Sequential(nn.Conv2d(3, 32, 7), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    predictor = read_predictor(module, input_shape=(3 * 96 * 96,))
    assert isinstance(predictor.function, Differentiable)
    assert predictor.shape == (3, 96, 96)


@pytest.mark.parametrize("batch_size", [7, 100])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradients(dtype, batch_size):
    module = nn.Sequential(nn.Linear(3, 8), nn.GELU(), nn.LayerNorm(8), nn.Linear(8, 2))
    function = read_predictor(module, lipschitz=3).function
    function.batch_size = batch_size
    X, weights = samples(3).astype(dtype), samples(2).astype(dtype)
    x = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    (module(x) * torch.tensor(weights)).sum().backward()
    with torch.no_grad():
        scores, pullback = function.linearise(X)
    assert scores.dtype == pullback(weights).dtype == function.predict(X).dtype == dtype
    np.testing.assert_allclose(scores, outputs(module, X), atol=1e-5)
    np.testing.assert_allclose(pullback(weights), x.grad, atol=1e-5)
    assert function.lipschitz == 3


@pytest.mark.parametrize(("last", "link"), [(nn.Softmax(dim=-1), "softmax"), (nn.Sigmoid(), "sigmoid")])
def test_scores_of_a_differentiable_module_come_before_its_link(last, link):
    module, X = nn.Sequential(nn.Linear(3, 8), nn.Mish(), nn.Linear(8, 3), last, nn.Flatten()), samples(3)
    predictor = read_exactly(module, X)
    assert predictor.link == link
    np.testing.assert_allclose(predictor.scores(X), outputs(module[:3], X), atol=1e-5)
    with pytest.raises(InputError, match=f"ends in {link}"):
        read_predictor(module, lipschitz=1)


@pytest.mark.parametrize("activation", [torch.relu, torch.sin])
@pytest.mark.parametrize("wrap", [lambda y: SimpleNamespace(logits=y), lambda y: {"logits": y}, lambda y: (y,)])
def test_logits_of_a_structured_output(wrap, activation):
    predictor, X = read_predictor(Custom(lambda x, f: wrap(activation(x)))), samples(3)
    np.testing.assert_allclose(predictor.predict(X), activation(torch.tensor(X)), atol=1e-6)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Mish])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_types(dtype, activation):
    module = nn.Sequential(nn.Linear(3, 4), activation(), nn.Linear(4, 1)).to(dtype)
    expected = module(torch.tensor(samples(3), dtype=dtype)).detach().double()
    tolerance = 10 * torch.finfo(dtype).eps
    np.testing.assert_allclose(read_predictor(module).predict(samples(3)), expected, atol=tolerance)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Mish])
def test_module_is_left_as_it_was(activation):
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), activation(), nn.Dropout(), nn.Linear(4, 1))
    module[3].eval()
    module[0].bias.requires_grad_(False)
    state, random_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    read_predictor(module).function.linearise(samples(3))[1](samples(1))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [layer.training for layer in module.modules()] == [True, True, True, True, False, True]
    assert [p.requires_grad for p in module.parameters()] == [True, False, True, True, True, True]
    assert all(parameter.grad is None for parameter in module.parameters())
    assert all(torch.equal(value, state[name]) for name, value in module.state_dict().items())


@pytest.mark.parametrize(
    ("module", "given", "shape"),
    [
        (nn.Sequential(nn.Conv2d(1, 1, 2), nn.Flatten(), nn.Linear(6, 1)), (3, 4), (1, 3, 4)),
        (nn.Sequential(nn.Conv1d(2, 3, 2), nn.Flatten(), nn.Linear(9, 1)), (8,), (2, 4)),
        (nn.Sequential(nn.Conv1d(1, 3, 2), nn.Flatten(), nn.Linear(9, 1)), (4,), (1, 4)),
        (nn.Linear(6, 1), (2, 3), (6,)),
    ],
)
def test_natural_shapes(module, given, shape):
    assert read_exactly(module, samples(*shape), input_shape=given).shape == shape


@pytest.mark.parametrize(
    ("error", "message", "module", "options"),
    [
        (InputError, "input_shape", nn.Conv2d(1, 1, 2), {}),
        (InputError, r"input_shape.*\(4,\)", nn.Linear(3, 1), {"input_shape": (4,)}),
        (InputError, r"input_shape.*\(6,\)", nn.Linear(3, 1), {"input_shape": (6,)}),
        (InputError, "lipschitz", nn.Linear(3, 1), {"lipschitz": -1}),
        (InputError, "lazy", nn.LazyLinear(1), {"input_shape": (3,)}),
        (InputTypeError, "int64", Custom(lambda x, f: f(x).argmax(dim=1)), {}),
        (UnsupportedError, "differentiable", Custom(lambda x, f: (f(x) > 0).float()), {}),
    ],
)
def test_refusals(error, message, module, options):
    with pytest.raises(error, match=message):
        read_predictor(module, **options)
