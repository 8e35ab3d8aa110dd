"""The most Labrador-like realistic image, for ResNet-50 and ViT, among CIFAR-10's dogs. Needs `transformers`."""

import numpy as np
import pyomo.environ as pyo
import torch
from transformers import AutoModelForImageClassification

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint, read_predictor

from .common import options, show, solve

DOG, LABRADOR = 5, 208
#: The mean and spread of each colour that each model expects.
MODELS = {
    "microsoft/resnet-50": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "google/vit-base-patch16-224": ([0.5] * 3, [0.5] * 3),
}


class LogProbability(torch.nn.Module):
    """From a 32 x 32 image in [0, 1] to the log of the probability of a Labrador."""

    def __init__(self, classifier, mean, spread):
        super().__init__()
        self.classifier = classifier
        self.register_buffer("mean", torch.tensor(mean)[:, None, None])
        self.register_buffer("spread", torch.tensor(spread)[:, None, None])

    def forward(self, images):
        large = torch.nn.functional.interpolate(images, size=224, mode="bilinear")
        return self.classifier((large - self.mean) / self.spread).logits.log_softmax(dim=1)[:, [LABRADOR]]


def measure(name, source, dogs, device, seconds):
    module = LogProbability(AutoModelForImageClassification.from_pretrained(source).float(), *MODELS[name]).to(device)
    predictor, region = (
        read_predictor(module, input_shape=(3, 32, 32)),
        LOFRegion(dogs, n_neighbors=1, threshold=1.2, scale=None),
    )
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(dogs.shape[1]), bounds=(0, 1))
    m.f = PredictorBlock(predictor=predictor, inputs=m.x)
    m.real = RealisticConstraint(inputs=m.x, region=region)
    m.best = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    taken, results = solve(m, time_limit=seconds)
    return {
        "model": name,
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
        "probability at the anchor": float(np.exp(predictor.predict(m.real.centre)[0, 0])),
        "at the answer": f"{np.exp(results.problem.lower_bound):.4f}",
        "LOF": m.real.score(),
        "status": results.solver.termination_condition,
        "seconds": taken,
    }


if __name__ == "__main__":
    parser = options(__doc__, parts=MODELS)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--weights", help="a folder that holds the one chosen model, in place of Hugging Face")
    arguments = parser.parse_args()
    images = np.load(arguments.data / "images" / "cifar10_train_first4000.npz")
    dogs, device = (images["images"][images["labels"] == DOG] / 255, "cuda" if torch.cuda.is_available() else "cpu")
    show(
        "Differentiable models",
        [measure(name, arguments.weights or name, dogs, device, arguments.seconds) for name in arguments.parts],
    )
