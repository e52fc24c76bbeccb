"""The methods and detectors of format 1, but for the defaults for programs and vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kinsift.model.file.migrations.format_1.upgrade import Arrays, Fields, Upgrade

# What each encoder's arguments were in format 1 where the user gave none.
_GRAPH_ARGUMENTS: Fields = {
    "hidden": 32,
    "layers": 2,
    "readout": "sum",
    "dropout": 0.0,
    "structure": True,
    "degree_bins": [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 128],
    "coarse_clusters": 8,
    "recurrent_rounds": 2,
    "recurrent_state": 16,
    "projection_width": 256,
}
_TRACE_ARGUMENTS: Fields = {
    "hidden": 64,
    "layers": 1,
    "token_size": 32,
    "attention": "none",
    "dropout": 0.1,
    "window": 32,
    "local_reach": 8,
}
_ENCODER_ARGUMENTS: dict[str, Fields] = {
    "mlp": {"hidden": [256], "dropout": 0.0, "input_dropout": 0.1},
    "bump-mlp": {"hidden": 256, "input_dropout": None},
    "cnn": {"width": 16, "dropout": 0.0, "largest_side": 40},
    "pooled-cnn": {"width": 24, "largest_side": 40},
    "resnet": {"width": 16, "blocks": 1, "stages": 3},
    "paper-mlp": {"hidden": [64], "dropout": 0.1},
    "paper-cnn": {"channels": [32, 64], "hidden": [256, 128], "dropout": 0.8, "first_stride": 1},
    "gcn": _GRAPH_ARGUMENTS,
    "graphsage": _GRAPH_ARGUMENTS | {"neighbours": 10},
    "jknet": _GRAPH_ARGUMENTS | {"jump": "cat"},
    "lstm": _TRACE_ARGUMENTS,
    "gru": _TRACE_ARGUMENTS,
    "custom": {},
}
_NODE_ARGUMENTS: Fields = {"hidden": 64, "layers": 3, "dropout": 0.5, "structure": False}

_NO_GUARD: Fields = {
    "distance_guard": False,
    "guard_columns": None,
    "guard_means": None,
    "guard_radius": 0.0,
    "guard_floor": 0.0,
}
_GUARD_STATE = "guard_columns guard_means guard_radius guard_floor"
_ARCHITECTURE = "shape n_classes encoder_name encoder_arguments embedding_size"
_NETWORK_STATE = f"{_ARCHITECTURE} weights seen seen_classes head fitted_detector {_GUARD_STATE}"


def _without(fields: Fields, names: str) -> Fields:
    return {name: value for name, value in fields.items() if name not in names.split()}


def _only(fields: Fields, names: str) -> Fields:
    return {name: fields[name] for name in names.split()}


def _any_network(fields: Fields) -> Fields:
    """Format 1 left the encoder's name and arguments to the code, and fitted the detector in its setting's place."""
    name = fields["encoder"] or ("cnn" if len(fields["shape"]["tuple"]) == 3 else "mlp")
    return _without(fields, "detector") | {
        **_NO_GUARD,
        "encoder_name": name,
        "encoder_arguments": {"dict": _ENCODER_ARGUMENTS[name] | fields["encoder_options"]["dict"]},
        "embedding_size": fields["dimension"],
        "fitted_detector": fields["detector"],
    }


def _combination(fields: Fields, _: Arrays) -> Fields:
    detector = fields["detector"]
    return _any_network(fields) | {"detector": detector["type"], "detector_options": {"dict": detector["settings"]}}


def _on_packed_rows(size: str, encoder: str) -> Callable[[Fields, Arrays], Fields]:
    """Here the encoder's input size was a field of its own."""

    def rewrite(fields: Fields, arrays: Arrays) -> Fields:
        resolved = {"encoder": fields["encoder"] or encoder, "shape": {"tuple": [fields[size]]}}
        return _combination(_without(fields, size) | resolved, arrays)

    return rewrite


def _on_nodes(fields: Fields, arrays: Arrays) -> Fields:
    fields = _on_packed_rows("node_features", "gcn")(fields, arrays)
    chosen = _NODE_ARGUMENTS | fields["encoder_options"]["dict"] | {"readout": None}
    return fields | {"encoder_arguments": {"dict": fields["encoder_arguments"]["dict"] | chosen}}


def _network(type: str, state: str = "", rewrite: Any = _combination, **constants: Any) -> Upgrade:
    return Upgrade(type, f"{_NETWORK_STATE} {state}", constants, rewrite=rewrite)


def _classifier(type: str, state: str = "", **constants: Any) -> Upgrade:
    def rewrite(fields: Fields, _: Arrays) -> Fields:
        return _without(_any_network(fields), "loss loss_options mmf_weight start_bias")

    renamed = {
        "outsiders": "outliers",
        "outsider_classes": "outlier_classes",
        "usual_threshold": "published_threshold",
        "wide": "sketch",
    }
    return Upgrade(type, f"{_NETWORK_STATE} outliers published_threshold sketch {state}", constants, renamed, rewrite)


def _preset(fields: Fields, arrays: Arrays) -> Fields:
    """The preset and the network that it chose were one object."""
    inner = _without(fields, "name budget dropout overrides threshold") | {"published_threshold": fields["threshold"]}
    network = _network("paper-network", "published_threshold", most_rows=None).node(inner, arrays)
    return _only(fields, "name budget dropout shift overrides") | {"network": network}


def _image_default(fields: Fields, arrays: Arrays) -> Fields:
    """The default and the network that it chose were one object."""
    inner = _without(fields, "effort most_steps chosen mirrors loss_options")
    inner |= _only(fields["chosen"], "shift bend") | {"mirror": fields["mirrors"]}
    upgrade = _network("turned-images", "logit_weight uses_logits", lambda fields, _: _any_network(fields))
    own = _only(fields, "effort mirror loss mmf_weight holdout")
    return own | {"steps": fields["most_steps"], "network": upgrade.node(inner, arrays)}


def _random_projection(fields: Fields, _: Arrays) -> Fields:
    return fields | {"network_options": {"dict": fields["network"]["settings"]}}


def _few_shot_nearest(fields: Fields, _: Arrays) -> Fields:
    """Fitting lowered k in place, from the 3 that it was always given."""
    return fields | {"k": 3, "rank": fields["k"]}


def _srosr(fields: Fields, _: Arrays) -> Fields:
    return fields | {"published_threshold": fields["threshold"]}


def _detector(type: str, state: str = "", rewrite: Any = None) -> Upgrade:
    return Upgrade(type, f"classes width {state}", rewrite=rewrite)


_COW_STATE = f"columns forests n_classes points point_classes bandwidths threshold {_GUARD_STATE}"
_SROSR_STATE = f"atoms starts constant matched unmatched published_threshold {_GUARD_STATE}"
_SROSR_CONSTANTS = _NO_GUARD | {"tie_break": 0.01, "admm_rounds": 40, "admm_rho": 0.3, "admm_relaxation": 1.7}

UPGRADES = {
    "Centroid": _detector("centroid", "means"),
    "MaxSoftmax": _detector("max-softmax"),
    "MaxLogit": _detector("max-logit"),
    "Energy": _detector("energy"),
    "FewShotNearest": _detector(
        "few-shot-nearest", "references reference_classes rank few few_classes stretches", _few_shot_nearest
    ),
    "KNearest": _detector("knn", "references reference_classes"),
    "Mahalanobis": _detector("mahalanobis", "whitening means"),
    "OpenMax": _detector("openmax", "means tails"),
    "ZeroLogit": _detector("zero-logit"),
    "Gaussians": _detector("gaussians", "means variances thresholds"),
    "Sigmoids": _detector("sigmoids", "thresholds"),
    "Signatures": _detector("signatures", "signatures"),
    "OpenMaxWithUnknown": _detector("openmax-with-unknown", "means tails"),
    "Entropy": _detector("entropy"),
    "TripletThresholds": _detector("triplet-thresholds", "accept gap"),
    "UnknownClass": _detector("unknown-class"),
    "StudentBounds": _detector("student-bounds", "bounds"),
    "TurnedImages": Upgrade("image-default", "network", rewrite=_image_default),
    "Preset": Upgrade("paper-preset", "network", rewrite=_preset),
    "Network": _network("network"),
    "GraphNetwork": _network("graph-network", rewrite=_on_packed_rows("node_features", "gcn")),
    "NodeNetwork": _network("node-network", rewrite=_on_nodes),
    "TraceNetwork": _network("trace-network", rewrite=_on_packed_rows("n_tokens", "lstm")),
    "AdversarialAutoencoder": _network("aae"),
    "MAML": _network("maml", "meta_weights"),
    "MetaLSTM": _network("meta-lstm", "meta_weights", lstm_hidden=8),
    "AdversarialSampleGeneration": _classifier("asg"),
    "Confident": _classifier("confident"),
    "Counterfactual": _classifier("counterfactual"),
    "DistributionNetwork": _classifier("distribution-network"),
    "DeepOpenClassifier": _classifier("doc"),
    "DeepOneClass": _classifier("doc-one-class"),
    "Entropic": _classifier("entropic"),
    "ExtremeValueSignatures": _classifier("evs"),
    "GenerativeOpenMax": _classifier("g-openmax"),
    "MarginalFeatureMatching": _classifier("gan-mdfm"),
    "Objectosphere": _classifier("objectosphere"),
    "OpenAndPairwise": _classifier("ocn-pcn", "stopping_height", pair_hidden=64),
    "Odin": _classifier("odin", "spread"),
    "OpenDeepNetwork": _classifier("odn", "outlier_classes origins"),
    "OpenSetBackpropagation": _classifier("osbp"),
    "OutlierExposure": _classifier("outlier-exposure"),
    "ProjectedNetwork": _classifier("projected-network"),
    "CoRepresentation": _classifier("rlcn"),
    "RandomProjection": Upgrade("random-projection", "kept matrix network", rewrite=_random_projection),
    "Cow": Upgrade("cow", _COW_STATE, _NO_GUARD),
    "CowPerClass": Upgrade("cow-pc", _COW_STATE, _NO_GUARD | {"fewest_points": 5}),
    "NearestNeighbourRatio": Upgrade("osnn", "x y threshold"),
    "SparseRepresentation": Upgrade("srosr", _SROSR_STATE, _SROSR_CONSTANTS, rewrite=_srosr),
    "TraceTokens": Upgrade("packed-traces", "vocabulary", {"run_length": 3, "repeat_base": 16}),
    "Genome": Upgrade("genome"),
    "Candidate": Upgrade("candidate"),
    "Search": Upgrade("search"),
    "WeibullTails": Upgrade("weibull-tails"),
    "LinearHead": Upgrade("linear-head"),
    "Effort": Upgrade("effort"),  # only on its way into `_image_default`
}
