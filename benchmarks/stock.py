"""The same models through stock OMLT, as its users build them."""

import numpy as np
import pyomo.environ as pyo
from omlt import OmltBlock
from omlt.gbt import GBTBigMFormulation, GradientBoostedTreeModel
from omlt.neuralnet import NetworkDefinition, ReluBigMFormulation
from omlt.neuralnet.layer import DenseLayer, InputLayer
from onnx import TensorProto, helper


def network_block(weights, biases, bounds, formulation=ReluBigMFormulation):
    """An `OmltBlock` for a dense ReLU network, with `bounds[j]` on input j."""
    net, previous = NetworkDefinition(scaled_input_bounds=dict(enumerate(bounds))), InputLayer([len(bounds)])
    net.add_layer(previous)
    for k, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
        activation = "relu" if k < len(weights) - 1 else "linear"
        layer = DenseLayer([matrix.shape[0]], [matrix.shape[1]], matrix, bias, activation=activation)
        net.add_layer(layer)
        net.add_edge(previous, layer)
        previous = layer
    block = OmltBlock(concrete=True)
    block.build_formulation(formulation(net))
    return block


def forest_graph(forest, column=0):
    """The ONNX regressor that OMLT reads, for one column of a scikit-learn forest's leaf values."""
    trees = [estimator.tree_ for estimator in forest.estimators_]

    def joined(part):
        return np.concatenate([part(tree) for tree in trees])

    tree_ids = np.repeat(np.arange(len(trees)), [tree.node_count for tree in trees])
    node_ids, leaf = (joined(lambda tree: np.arange(tree.node_count)), joined(lambda tree: tree.children_left < 0))
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        nodes_treeids=tree_ids,
        nodes_nodeids=node_ids,
        nodes_featureids=joined(lambda tree: np.maximum(tree.feature, 0)),
        nodes_values=joined(lambda tree: tree.threshold),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_truenodeids=joined(lambda tree: np.maximum(tree.children_left, 0)),
        nodes_falsenodeids=joined(lambda tree: np.maximum(tree.children_right, 0)),
        target_treeids=tree_ids[leaf],
        target_nodeids=node_ids[leaf],
        target_weights=joined(lambda tree: tree.value[:, 0, column])[leaf] / len(trees),
    )
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])]
        for name, width in (("x", forest.n_features_in_), ("y", 1))
    ]
    return helper.make_model(helper.make_graph([node], "forest", *ends))


def forest_block(graph, bounds):
    block = OmltBlock(concrete=True)
    block.build_formulation(
        GBTBigMFormulation(GradientBoostedTreeModel(graph, scaled_input_bounds=dict(enumerate(bounds))))
    )
    return block


def plain_solve(name, model, seconds):
    """Solve to a gap of 1e-4. Returns whether that was proved, and whether a solution was loaded."""
    # The Ipopt inside SCIP's wheel corrupts the heap on large models.
    settings = {"highs": {"mip_rel_gap": 1e-4}, "scip_direct": {"limits/gap": 1e-4, "nlp/disable": True}}[name]
    results = pyo.SolverFactory(name).solve(model, load_solutions=False, timelimit=seconds, options=settings)
    found = len(results.solution) > 0
    if found:
        results.solver.status = pyo.SolverStatus.ok
        model.solutions.load_from(results)
    return results.solver.termination_condition == pyo.TerminationCondition.optimal, found
