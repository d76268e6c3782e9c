"""Finding one of scikit-learn's estimators by name, and checking its parameters.

A project file chooses among the classes that these modules define, so it can import and call nothing else.
"""

import inspect
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import get_tags

from affectline.errors import ProjectError, did_you_mean
from affectline.models.vector_model import CLASS_HEADS
from affectline.settings import LabelKind

# Imported one by one until the name is found. scikit-learn's own `all_estimators` takes seconds.
_MODULES = (
    "svm",
    "linear_model",
    "neighbors",
    "tree",
    "ensemble",
    "neural_network",
    "discriminant_analysis",
    "naive_bayes",
    "gaussian_process",
    "kernel_ridge",
    "cross_decomposition",
    "calibration",
    "dummy",
    "semi_supervised",
    "compose",
    "isotonic",
    "multiclass",
    "multioutput",
    "model_selection",
)
_RESERVED = {
    "random_state": "Set the task's `seed` instead.",
    "decision_function_shape": "Remove it: each class needs a score of its own.",
}


def new_estimator(name: str, parameters: Mapping[str, Any], seed: int) -> Any:
    """Returns the unfitted estimator, which `check_estimator` has accepted."""
    kind = _find(name)
    seeded = {"random_state": seed} if "random_state" in inspect.signature(kind).parameters else {}
    return kind(**parameters, **seeded)


def check_estimator(name: str, parameters: Mapping[str, Any], head: LabelKind, balance: float) -> None:
    """Raises ProjectError if the estimator cannot be made, or cannot learn this head from vectors."""
    kind = _find(name, ClassifierMixin if head in CLASS_HEADS else RegressorMixin)
    name, signature = kind.__name__, inspect.signature(kind).parameters
    wraps = any(key.startswith("estimator") and own.default is own.empty for key, own in signature.items())
    if wraps or name == "SelfTrainingClassifier":
        raise ProjectError(f"{name} needs another estimator, which only a plug-in model can give it.")
    for key, value in parameters.items():
        if key not in signature:
            raise ProjectError(
                f"parameters.{key} is not a parameter of {name}. {did_you_mean(key, signature)}"
            )
        if key in _RESERVED:
            raise ProjectError(f"parameters.{key} cannot be set. {_RESERVED[key]}")
        if key == "class_weight" and isinstance(value, Mapping):
            raise ProjectError('parameters.class_weight cannot name classes. Write "balanced", or remove it.')
    estimator = kind(**parameters)
    try:
        # It is what `fit` starts with. No public method checks the values without data.
        estimator._validate_params()
    except ValueError as error:
        raise ProjectError(f"parameters: {error}") from None
    if is_classifier(estimator) != (head in CLASS_HEADS):
        has, wanted = ("classifier", "regressor") if is_classifier(estimator) else ("regressor", "classifier")
        raise ProjectError(
            f'{name} is a {has}, and the head "{head}" needs a {wanted}. Change `estimator`, or `head`.'
        )
    if unmet := _unmet_need(estimator):
        raise ProjectError(f"{name} needs {unmet}. Change `estimator`, or its `parameters`.")
    if balance and is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise ProjectError(
            f"`balance` needs probabilities, and {name} gives none. Remove it, and set "
            '`parameters.class_weight = "balanced"` if the estimator has that.'
        )


def _unmet_need(estimator: Any) -> str | None:
    tags = get_tags(estimator)
    needs = {
        "inputs that are not negative, and the features are standardised": tags.input_tags.positive_only,
        "a precomputed matrix, and it is given features": tags.input_tags.pairwise,
        "a single number as its input, and it is given vectors": not tags.input_tags.two_d_array,
        "targets that are not negative, and a task's may be": tags.target_tags.positive_only,
        "several targets at once, and one is fitted for each target": not tags.target_tags.single_output,
    }
    return next((need for need, applies in needs.items() if applies), None)


def _find(name: str, suggested: type = object) -> Any:
    """Returns the class called as in "SVC" or "sklearn.svm.SVC". An error suggests one of `suggested`."""
    known = []
    for module, kind in _estimators():
        if name.removeprefix("sklearn.") in (kind.__name__, f"{module}.{kind.__name__}"):
            return kind
        if issubclass(kind, suggested):
            known.append(kind.__name__)
    raise ProjectError(
        f"`estimator` cannot be {name!r}, which is no classifier or regressor of scikit-learn. "
        + did_you_mean(name.rpartition(".")[2], known, list_all=False)
    )


def _estimators() -> Iterator[tuple[str, Any]]:
    for module in _MODULES:
        for name, kind in list(vars(import_module(f"sklearn.{module}")).items()):
            if (
                inspect.isclass(kind)
                and issubclass(kind, (ClassifierMixin, RegressorMixin))
                and kind.__module__.split(".")[:2] == ["sklearn", module]
                and not (name.startswith("_") or inspect.isabstract(kind))
            ):
                yield module, kind
