"""The same models through stock OMLT, as its users build them."""

import numpy as np
import pyomo.environ as pyo
from omlt import OmltBlock
from omlt.gbt import GBTBigMFormulation, GradientBoostedTreeModel
from omlt.neuralnet import NetworkDefinition, ReluBigMFormulation
from omlt.neuralnet.layer import DenseLayer, InputLayer
from onnx import TensorProto, helper

from pyomo_realistic import read_predictor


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


def forest_graph(model, column=0):
    """The ONNX regressor that OMLT reads, for one score of any model of trees."""
    trees = read_predictor(model).function
    order = np.argsort(trees.nodes.tree, kind="stable")
    tree_ids, leaf = trees.nodes.tree[order], trees.column[order] < 0
    node_ids = np.arange(len(order)) - np.searchsorted(tree_ids, tree_ids)
    left, right = node_ids[np.argsort(order)][trees.nodes.children[order].T] * ~leaf
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        nodes_treeids=tree_ids,
        nodes_nodeids=node_ids,
        nodes_featureids=np.maximum(trees.column[order], 0),
        nodes_values=np.where(leaf, 0, trees.threshold[order]),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_truenodeids=left,
        nodes_falsenodeids=right,
        target_treeids=tree_ids[leaf],
        target_nodeids=node_ids[leaf],
        target_weights=trees.value[order[leaf], column],
        base_values=[float(trees.base[column])],
    )
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])]
        for name, width in (("x", trees.n_inputs), ("y", 1))
    ]
    return helper.make_model(helper.make_graph([node], "trees", *ends))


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
