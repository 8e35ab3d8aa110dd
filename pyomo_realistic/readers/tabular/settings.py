"""The settings and stored fields that the readers know. A later version of a library may add others.

An unknown one may change what the model predicts, so it is refused unless it is at its default, or is empty.
"""

import inspect
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from .kinds import library_classes, obstacle_in

#: Settings that act through the fitted attributes alone, in each class that has them.
_OF_FITTING = """
    C Cs aggressive_elimination algorithm alpha alpha_1 alpha_2 alpha_init alpha_per_target alphas average base_score
    batch_size beta_1 beta_2 bootstrap cache_size callbacks ccp_alpha class_weight colsample_bylevel colsample_bynode
    colsample_bytree compute_score copy copy_X covariance_estimator criterion cv device dual early_stopping
    early_stopping_rounds eps epsilon error_score estimator eta0 eval_metric factor feature_range feature_weights
    fill_value fit_intercept fit_path force_int_remainder_cols gamma gcv_mode grow_policy hidden_layer_sizes
    importance_type interaction_constraints interaction_cst intercept_scaling is_data_valid is_model_valid
    iterated_power jitter keep_empty_features l1_ratio l1_ratios l2_regularization lambda_1 lambda_2 lambda_init
    learning_rate learning_rate_init max_bin max_bins max_cat_threshold max_cat_to_onehot max_delta_step max_depth
    max_features max_fun max_iter max_leaf_nodes max_leaves max_n_alphas max_resources max_samples max_skips
    max_subpopulation max_trials memory min_child_samples min_child_weight min_impurity_decrease min_resources
    min_samples min_samples_leaf min_samples_split min_split_gain min_weight_fraction_leaf momentum
    monotone_constraints monotonic_cst n_alphas n_candidates n_components n_estimators n_iter n_iter_no_change n_jobs
    n_nonzero_coefs n_oversamples n_subsamples nesterovs_momentum noise_variance nu num_leaves num_parallel_tree
    oob_score param_distributions param_grid penalty positive power_iteration_normalizer power_t pre_dispatch
    precompute priors quantile quantile_range random_state refit reg_alpha reg_lambda residual_threshold resource
    return_train_score sampling_method scale_pos_weight scoring selection shrinkage shrinking shuffle solver
    solver_options splitter stop_n_inliers stop_probability stop_score store_covariance store_cv_results
    store_cv_values subsample subsample_for_bin subsample_freq svd_solver threshold_lambda tol transform_input
    tree_method unit_variance use_legacy_attributes validate_parameters validation_fraction verbose
    verbose_feature_names_out verbosity warm_start
"""

#: Settings that shape a prediction, and which are read only in the classes whose names start so.
_OF_PREDICTING = {
    ("ColumnTransformer", "FeatureUnion", "Pipeline"): (
        "remainder sparse_threshold steps transformer_list transformer_weights transformers"
    ),
    ("DecisionTree", "ExtraTree", "HistGradient", "RandomForest"): "categorical_features",
    ("Gradient", "HistGradient", "LinearSV", "MLP", "PassiveAggressive", "RANSAC", "SGD"): "loss",
    ("AdaBoostC", "Bagging"): "bootstrap_features",
    ("Binarizer", "FixedThreshold"): "pos_label response_method threshold",
    ("Calibrated",): "ensemble method",
    (
        "FunctionTransformer",
    ): "accept_sparse check_inverse feature_names_out func inv_kw_args inverse_func kw_args validate",
    ("GaussianProcessR",): "copy_X_train kernel n_restarts_optimizer n_targets normalize_y optimizer",
    ("Gradient",): "init",
    ("KBins",): "dtype encode n_bins quantile_method strategy",
    ("KernelRidge",): "coef0 degree kernel kernel_params",
    ("Polynomial",): "degree include_bias interaction_only order",
    ("PowerTransformer",): "method standardize",
    ("QuantileTransformer",): "ignore_implicit_zeros n_quantiles output_distribution",
    ("Spline",): "degree extrapolation handle_missing include_bias knots n_knots order sparse_output",
    ("Stacking",): "estimators final_estimator passthrough stack_method",
    ("TunedThreshold",): "response_method thresholds",
    ("Voting",): "estimators flatten_transform voting weights",
    ("LGBM",): "boosting_type objective",
    ("LinearSVC", "Logistic"): "multi_class",
    ("MaxAbsScaler", "MinMaxScaler"): "clip",
    ("MLP",): "activation",
    ("NuSV", "SV"): "break_ties coef0 decision_function_shape degree kernel probability",
    ("PCA",): "whiten",
    ("PLS",): "scale",
    ("RobustScaler", "StandardScaler"): "with_centering with_mean with_scaling with_std",
    ("SimpleImputer",): "add_indicator missing_values strategy",
    ("TransformedTarget",): "check_inverse func inverse_func regressor transformer",
    ("Tweedie",): "link power",
    ("XGB",): "booster enable_categorical feature_types missing multi_strategy objective",
}


def require_known_settings(model: Any) -> None:
    kind: type = type(model)
    for name, default in unknown_settings(kind):
        value = getattr(model, name, default)
        if repr(value) != repr(default):  # Unlike `==`, this takes arrays and NaN.
            raise obstacle_in(
                model,
                f"{name}={value!r}, a setting that its reader does not know,",
                f"If it affects only the fitting, call `set_params({name}={default!r})` on the fitted model.",
            )


@cache
def unknown_settings(cls: type) -> list[tuple[str, Any]]:
    """Each parameter of the library's constructor that no reader knows, with its default."""
    classes, unknown = library_classes(cls), []
    read = (names for kinds, names in _OF_PREDICTING.items() if classes[0].__name__.startswith(kinds))
    known = {"self", *_OF_FITTING.split(), *" ".join(read).split()}
    for base in classes:
        parameters = inspect.signature(base.__init__).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        unknown += [(p.name, p.default) for p in named if p.name not in known]
        if len(named) == len(parameters):  # Otherwise it passes the rest on to its base.
            break
    return unknown


def require_known_fields(model: Any, fields: Iterable[tuple[str, Any]], known: str) -> None:
    """`fields` are the names and values that a fitted model stores. `known` lists names, with spaces between."""
    names = set(known.split())
    for name, value in fields:
        if name not in names and not _is_empty(value):
            raise obstacle_in(model, f"the stored field {name!r}, which its reader does not know,")


def _is_empty(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_empty, value.values() if isinstance(value, dict) else value))
    return set(value.split()) <= {"0"} if isinstance(value, str) else not np.any(value)
