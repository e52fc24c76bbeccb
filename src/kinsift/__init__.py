"""Name a sample's family, or say "unknown"."""

from importlib import import_module as _import_module
from typing import Any

from kinsift._util.importing import imported as _imported
from kinsift.programs.library_names import hand_in as _hand_in

__version__ = "0.3.0"

_hand_in(lambda: _import_module("kinsift.kinship.common.names"))

_ERRORS = ("KinsiftError", "InputError", "UnfitSamplesError", "SettingError", "ModelError")
_WARNINGS = (
    "KinsiftWarning",
    "UnreadableInputWarning",
    "UnusedDataWarning",
    "UnusedSettingWarning",
    "FailedFitWarning",
    "ExtractorMismatchWarning",
    "OutdatedModelWarning",
    "EvaluationWarning",
)
# Imported on first use, so that the command line starts without scikit-learn or PyTorch.
_HOMES = {
    "OpenSetClassifier": "kinsift.api.estimator",
    "evaluate": "kinsift.evaluation.api",
    "misp_event": "kinsift.outputs.exports",
    "stix_bundle": "kinsift.outputs.exports",
    "write_report": "kinsift.outputs.report.page",
    "write_family_page": "kinsift.outputs.report.families",
    "extract": "kinsift.api.extraction",
    "diff": "kinsift.api.diffing",
    "write_diff_page": "kinsift.outputs.report.diff_page",
    "functions": "kinsift.api.function_labels",
    "tune": "kinsift.evaluation.tuning",
    "NodeClassifier": "kinsift.api.nodes",
    "load": "kinsift.api.estimator",
    "new": "kinsift.api.estimator",
    "watch": "kinsift.api.watching",
    "labels_by_rules": "kinsift.api.rule_labels",
    "Verdict": "kinsift.model.verdicts",
    **dict.fromkeys(_ERRORS + _WARNINGS, "kinsift.errors"),
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kinsift' has no attribute {name!r}")
    return _imported(f"{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
