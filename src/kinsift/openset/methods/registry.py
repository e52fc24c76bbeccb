"""Every named method. Listing them imports none of them."""

from __future__ import annotations

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal, get_args

from kinsift._util.checks import created
from kinsift._util.entry_points import load_plugin, registered
from kinsift._util.importing import imported
from kinsift.errors import SettingError
from kinsift.openset.recognizer import Recognizer
from kinsift.samples import Kind

_PLUGIN = "entry point"
ANY_INPUT: tuple[str, ...] = get_args(Kind)
MMF_PAPER = "Jia and Chan, MMF: A loss extension for feature learning in open set recognition, 2021"


@dataclass(frozen=True)
class Method:
    name: str
    home: str  # "module:callable" in this package, which returns an unfitted Recognizer
    paper: str | None
    summary: str
    inputs: tuple[str, ...] = ANY_INPUT
    needs: Literal["background", "labelled-background", "unlabelled"] | None = None
    arguments: tuple[Any, ...] = ()  # that come before the options
    features: str | None = None  # names features of the method's own, in place of its input's usual ones
    unconfirmed: str | None = None  # what of the paper's method could not be checked against it or its authors' code

    @property
    def confirmed(self) -> str | None:
        """In a word, for a method that follows a paper."""
        if self.paper is None:
            return None
        return "no" if self.unconfirmed else "yes"

    def build(self, /, **options: Any) -> Recognizer:
        create = load_plugin("methods", self.name) if self.home == _PLUGIN else imported(self.home, __package__)
        return created(create, self.name, options, *self.arguments)


_PRESETS = [
    Method(name, "presets:preset", MMF_PAPER, f"the MMF paper's recipe with the {name} loss", arguments=(name,))
    for name in (loss + extension for loss in ("ce", "ii", "triplet") for extension in ("", "+mmf", "+maxf", "+minf"))
]

_AGNOSTOPHOBIA = "Dhamija, Günther and Boult, Reducing network agnostophobia, 2018"
_OPEN_WORLD_MALWARE = "Hassen and Chan, Learning to identify known and unknown classes, 2018"

_ONLY_SUMMARIES = "all of it was checked against summaries only"
_COW_UNCONFIRMED = "the choice of outlier detector, its training and its threshold"

_SURVEYED = [
    Method(
        "evs",
        "evs:ExtremeValueSignatures",
        "Schultheiss et al., Finding the unknown: Novelty detection with extreme value signatures, 2017",
        "compares a sample's largest activations with each class's",
        unconfirmed="the overlap as the measure, and the number of marked values",
    ),
    Method(
        "distribution-network",
        "distribution_network:DistributionNetwork",
        "Mao, Yao and Luo, Distribution networks for open set learning, 2018",
        "learns one Gaussian per class",
        unconfirmed="the weight of the transferred variance, and how the thresholds are set",
    ),
    Method(
        "osnn",
        "osnn:NearestNeighbourRatio",
        "Mendes Júnior et al., Nearest neighbors distance ratio open-set classifier, 2017",
        "the ratio of the distances to the two nearest classes",
        unconfirmed=_ONLY_SUMMARIES,
    ),
    Method(
        "rlcn",
        "rlcn:CoRepresentation",
        "Wang et al., Co-representation learning for classification and novel class detection, 2018",
        "a pairwise-constraint loss, a temperature and Student-t thresholds",
        unconfirmed="the smoothing of the hinge, the form of the bound and the constants",
    ),
    Method(
        "srosr",
        "srosr:SparseRepresentation",
        "Zhang and Patel, Sparse representation-based open set recognition, 2016",
        "extreme-value tails of sparse reconstruction errors",
    ),
    Method(
        "odin",
        "odin:Odin",
        "Liang, Li and Srikant, Enhancing the reliability of out-of-distribution image detection, 2018",
        "confidence at a high temperature, after a small step in the input",
    ),
    Method(
        "doc",
        "doc:DeepOpenClassifier",
        "Shu, Xu and Liu, DOC: Deep open classification of text documents, 2017",
        "one sigmoid per class, with Gaussian-fitted thresholds",
    ),
    Method(
        "osbp",
        "osbp:OpenSetBackpropagation",
        "Saito et al., Open set domain adaptation by backpropagation, 2018",
        "adversarially parts the unlabelled samples into known and unknown",
        needs="unlabelled",
    ),
    Method(
        "ocn-pcn",
        "ocn_pcn:OpenAndPairwise",
        "Shu, Xu and Liu, Unseen class discovery in open-world classification, 2018",
        "an open classifier, an autoencoder, and a pairwise network that clusters the rejected",
        needs="unlabelled",
        unconfirmed="the height at which clustering stops",
    ),
    Method(
        "odn",
        "odn:OpenDeepNetwork",
        "Shu et al., ODN: Opening the deep network for open-set action recognition, 2018",
        "three thresholds per class; a new class's weights start from those of similar ones",
        needs="background",
        unconfirmed="how the thresholds are set, and the constants",
    ),
    Method(
        "outlier-exposure",
        "outlier_exposure:OutlierExposure",
        "Hendrycks, Mazeika and Dietterich, Deep anomaly detection with outlier exposure, 2019",
        "learns uniform predictions on background samples",
        needs="background",
    ),
    Method(
        "entropic",
        "entropic:Entropic",
        _AGNOSTOPHOBIA,
        "learns the highest entropy on background samples",
        needs="background",
    ),
    Method(
        "objectosphere",
        "objectosphere:Objectosphere",
        _AGNOSTOPHOBIA,
        "learns the highest entropy and a zero embedding on background samples",
        needs="background",
    ),
    Method(
        "doc-one-class",
        "doc_one_class:DeepOneClass",
        "Perera and Patel, Learning deep features for one-class classification, 2019",
        "compact classes in features that also describe a labelled reference set",
        needs="labelled-background",
        unconfirmed="the scale and weight of the compactness loss",
    ),
    Method(
        "g-openmax",
        "g_openmax:GenerativeOpenMax",
        "Ge et al., Generative OpenMax for multi-class open set classification, 2017",
        "OpenMax, with a conditional GAN's misclassified samples as the unknown class",
        unconfirmed="how the mixtures of classes are drawn",
    ),
    Method(
        "asg",
        "asg:AdversarialSampleGeneration",
        "Yu et al., Open category classification by adversarial sample generation, 2017",
        "learns against points scattered close around each class",
    ),
    Method(
        "counterfactual",
        "counterfactual:Counterfactual",
        "Neal et al., Open set learning with counterfactual images, 2018",
        "learns against generated samples that are near real ones but in no class",
        unconfirmed="the weight of the distance in the search",
    ),
    Method(
        "gan-mdfm",
        "gan_mdfm:MarginalFeatureMatching",
        "Jo et al., Open set recognition by regularising classifier with fake data generated by GANs, 2018",
        "learns high entropy on samples generated at a margin from the known ones",
        unconfirmed="the form of the autoencoder's and the generator's losses, and the constants",
    ),
    Method(
        "confident",
        "confident:Confident",
        "Lee et al., Training confidence-calibrated classifiers, 2018",
        "learns uniform predictions on a jointly trained GAN's boundary samples",
    ),
    Method(
        "cow",
        "cow:Cow",
        _OPEN_WORLD_MALWARE,
        "an outlier detector on a forest's highest probability and entropy",
        unconfirmed=_COW_UNCONFIRMED,
    ),
    Method(
        "cow-pc",
        "cow_pc:CowPerClass",
        _OPEN_WORLD_MALWARE,
        "COW with an outlier detector for each class",
        unconfirmed=_COW_UNCONFIRMED,
    ),
    Method(
        "random-projection",
        "random_projection:random_projection",
        "Dahl et al., Large-scale malware classification using random projections and neural networks, 2013",
        "selects sparse features, projects them at random and trains a network",
        features="behaviour",
        unconfirmed=_ONLY_SUMMARIES,
    ),
]

METHODS = {
    method.name: method
    for method in [
        Method("default", "defaults.vectors.method:vector_default", None, "what measures best for each kind of input"),
        *_PRESETS,
        Method(
            "openmax",
            "presets:preset",
            "Bendale and Boult, Towards open set deep networks, 2016",
            "Weibull tails of distances to class means move activation to an unknown class",
            arguments=("openmax",),
        ),
        *_SURVEYED,
        Method(
            "aae",
            "aae:adversarial_autoencoder",
            "Makhzani et al., Adversarial autoencoders, 2015",
            "a network pre-trained on unlabelled samples as an adversarial autoencoder",
            needs="unlabelled",
            unconfirmed=_ONLY_SUMMARIES,
        ),
        Method(
            "maml",
            "meta_learning:maml",
            "Finn et al., Model-agnostic meta-learning for fast adaptation of deep networks, 2017",
            "a network meta-trained to take up an enrolled family in a few gradient steps",
            unconfirmed=_ONLY_SUMMARIES,
        ),
        Method(
            "meta-lstm",
            "meta_learning:meta_lstm",
            "Ravi and Larochelle, Optimization as a model for few-shot learning, 2017",
            "a network whose steps towards an enrolled family are chosen by a meta-trained LSTM",
            unconfirmed=_ONLY_SUMMARIES,
        ),
    ]
}


def all_methods() -> dict[str, Method]:
    """Ours, then those that installed packages register. A package cannot replace one of ours."""
    outside = {name: entry for name, entry in registered("methods").items() if name not in METHODS}
    return METHODS | {name: Method(name, _PLUGIN, None, f"from {entry.module}") for name, entry in outside.items()}


def method_named(name: str) -> Method:
    if not isinstance(name, str):
        raise SettingError(f"a method is given by its name, not as {name!r}: `kinsift methods` lists them")
    methods = METHODS if name in METHODS else all_methods()
    if name not in methods:
        close = get_close_matches(name, methods, 1)
        hint = f"did you mean {close[0]!r}? " if close else ""
        raise SettingError(f"there is no method {name!r}: {hint}`kinsift methods` lists them")
    return methods[name]
