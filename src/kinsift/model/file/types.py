"""The types that a model file may name, and where their classes live today.

A name never changes once released. This table is also the allow-list: a file can make nothing else be imported,
but for what installed packages register as entry points.
"""

from __future__ import annotations

from typing import Any

from kinsift._util.entry_points import Group, load_plugin, registered
from kinsift._util.importing import imported
from kinsift.errors import ModelError

# Featurizers, methods and detectors, whose settings are saved apart from what they learned.
COMPONENTS = {
    "program-tokens": "kinship.program_tokens:ProgramTokens",
    "token-neighbours": "kinship.matching.neighbours:TokenNeighbours",
    "behaviour-tokens": "features.behaviour:BehaviourTokens",
    "call-graph-vector": "features.call_graph:CallGraphVector",
    "graph-features": "features.graphs:GraphFeatures",
    "image-features": "features.images:ImageFeatures",
    "sequence-features": "features.sequences:SequenceFeatures",
    "table-features": "features.tables:TableFeatures",
    "packed-graphs": "features.packed.graphs:PackedGraphs",
    "packed-call-graphs": "features.packed.programs:CallGraphs",
    "packed-traces": "features.packed.traces:TraceTokens",
    "centroid": "openset.detectors.centroid:Centroid",
    "max-softmax": "openset.detectors.confidence:MaxSoftmax",
    "max-logit": "openset.detectors.confidence:MaxLogit",
    "energy": "openset.detectors.confidence:Energy",
    "few-shot-nearest": "openset.detectors.few_shot:FewShotNearest",
    "knn": "openset.detectors.knn:KNearest",
    "mahalanobis": "openset.detectors.mahalanobis:Mahalanobis",
    "openmax": "openset.detectors.openmax:OpenMax",
    "zero-logit": "openset.methods.counterfactual:ZeroLogit",
    "gaussians": "openset.methods.distribution_network:Gaussians",
    "sigmoids": "openset.methods.doc:Sigmoids",
    "signatures": "openset.methods.evs:Signatures",
    "openmax-with-unknown": "openset.methods.g_openmax:OpenMaxWithUnknown",
    "entropy": "openset.methods.gan_mdfm:Entropy",
    "triplet-thresholds": "openset.methods.odn:TripletThresholds",
    "unknown-class": "openset.methods.osbp:UnknownClass",
    "student-bounds": "openset.methods.rlcn:StudentBounds",
    "vector-default": "openset.methods.defaults.vectors.method:VectorDefault",
    "image-default": "openset.methods.defaults.images:ImageDefault",
    "turned-images": "openset.methods.defaults.images:TurnedImages",
    "network": "openset.methods.networks.network:Network",
    "graph-network": "openset.methods.networks.graphs:GraphNetwork",
    "node-network": "openset.methods.networks.nodes:NodeNetwork",
    "trace-network": "openset.methods.networks.traces:TraceNetwork",
    "paper-preset": "openset.methods.presets:Preset",
    "paper-network": "openset.methods.presets:PaperNetwork",
    "aae": "openset.methods.aae:AdversarialAutoencoder",
    "maml": "openset.methods.meta_learning:MAML",
    "meta-lstm": "openset.methods.meta_learning:MetaLSTM",
    "asg": "openset.methods.asg:AdversarialSampleGeneration",
    "confident": "openset.methods.confident:Confident",
    "counterfactual": "openset.methods.counterfactual:Counterfactual",
    "cow": "openset.methods.cow:Cow",
    "cow-pc": "openset.methods.cow_pc:CowPerClass",
    "distribution-network": "openset.methods.distribution_network:DistributionNetwork",
    "doc": "openset.methods.doc:DeepOpenClassifier",
    "doc-one-class": "openset.methods.doc_one_class:DeepOneClass",
    "entropic": "openset.methods.entropic:Entropic",
    "evs": "openset.methods.evs:ExtremeValueSignatures",
    "g-openmax": "openset.methods.g_openmax:GenerativeOpenMax",
    "gan-mdfm": "openset.methods.gan_mdfm:MarginalFeatureMatching",
    "objectosphere": "openset.methods.objectosphere:Objectosphere",
    "ocn-pcn": "openset.methods.ocn_pcn:OpenAndPairwise",
    "odin": "openset.methods.odin:Odin",
    "odn": "openset.methods.odn:OpenDeepNetwork",
    "osbp": "openset.methods.osbp:OpenSetBackpropagation",
    "osnn": "openset.methods.osnn:NearestNeighbourRatio",
    "outlier-exposure": "openset.methods.outlier_exposure:OutlierExposure",
    "projected-network": "openset.methods.random_projection:ProjectedNetwork",
    "random-projection": "openset.methods.random_projection:RandomProjection",
    "rlcn": "openset.methods.rlcn:CoRepresentation",
    "srosr": "openset.methods.srosr:SparseRepresentation",
}
# Plain values, saved field by field.
RECORDS = {
    "model": "model.model:Model",
    "recipe": "model.recipe:Recipe",
    "saved-loss": "openset.losses.saved:SavedLoss",
    "references": "model.references:References",
    "edits": "model.edits:Edits",
    "extra-data": "model.model:ExtraData",
    "node-model": "api.nodes:NodeModel",
    "attribution-settings": "kinship.common.settings:AttributionSettings",
    "channel-settings": "kinship.channels.channel:ChannelSettings",
    "channel-weight": "kinship.channels.channel:ChannelWeight",
    "outline-settings": "kinship.functions.outline:OutlineSettings",
    "token-similarity": "kinship.matching.similarity:Similarity",
    "token-index": "kinship.matching.token_index:TokenIndex",
    "token-lists": "kinship.matching.token_lists:TokenLists",
    "categories": "features.categories:Categories",
    "column-scales": "features.column_scales:ColumnScales",
    "token-columns": "features.token_columns:TokenColumns",
    "token-vectors": "features.packed.programs:TokenVectors",
    "calibration": "openset.calibration:Calibration",
    "genome": "openset.training.evolution:Genome",
    "candidate": "openset.training.evolution:Candidate",
    "search": "openset.training.evolution:Search",
    "weibull-tails": "openset.numerics.extreme_values:WeibullTails",
    "linear-head": "openset.training.linear_head:LinearHead",
    "dense-columns": "openset.numerics.dense_views:Columns",
    "forest": "openset.methods.defaults.vectors.forest:Forest",
    "ensemble": "openset.methods.defaults.vectors.ensemble:Ensemble",
    "screen": "openset.methods.defaults.vectors.screen:Screen",
    "screen-band": "openset.methods.defaults.vectors.screen:Band",
    "landmark-kernel": "openset.methods.defaults.vectors.landmark_kernel:LandmarkKernel",
    "whitening": "openset.numerics.whitening:Whitening",
}
SAVED_TYPES = COMPONENTS | RECORDS

# An outside type is named "group:name", so that it can never clash with a later one of ours.
_PLUGIN_GROUPS: tuple[Group, ...] = ("methods", "detectors", "types")


def has_settings(name: str) -> bool:
    return name not in RECORDS


def class_of(name: str) -> Any:
    if name in SAVED_TYPES:
        try:
            return imported(SAVED_TYPES[name], "kinsift")
        except ImportError as error:
            raise ModelError(f"the model needs {name}, which this installation lacks: {error}") from error
    for group in _PLUGIN_GROUPS:
        if name.startswith(f"{group}:") and (plugin := name.removeprefix(f"{group}:")) in registered(group):
            return load_plugin(group, plugin)
    raise ModelError(f"the model needs {name!r}, which this installation lacks: install the package that provides it")


def name_of(cls: type) -> str:
    home = f"{cls.__module__}:{cls.__qualname__}"
    for name, own_home in SAVED_TYPES.items():
        if home == f"kinsift.{own_home}":
            return name
    for group in _PLUGIN_GROUPS:
        for plugin in registered(group):
            if load_plugin(group, plugin) is cls:
                return f"{group}:{plugin}"
    raise ModelError(f"a model file holds data and registered types only, and cannot hold a {cls.__name__}")
