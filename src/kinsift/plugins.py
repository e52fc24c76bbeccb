"""What an outside package needs to add a method, detector, reader or output. See docs/plugins.md."""

from kinsift._util.fields import learned
from kinsift.inputs.formats.plugin import SampleReader
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet
from kinsift.programs.program import Program

__all__ = [
    "Detector",
    "HeldOut",
    "Program",
    "Recognition",
    "Recognizer",
    "Run",
    "SampleReader",
    "TrainingSet",
    "learned",
]
