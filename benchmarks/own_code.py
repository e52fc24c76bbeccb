"""How well own functions are told from libraries', against symbols: benchmarks/own_code.py WORK

WORK is the folder of scripts/knowledge/build.py. The programs are those of scripts/knowledge/labelled.py that the odds
are not fitted on.
"""

import sys
from pathlib import Path

import pandas as pd

sys.path.append(str(Path(__file__).parents[1] / "scripts" / "knowledge"))
from fit_odds import halves

from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.attribution import Attribution
from kinsift.kinship.common.settings import AttributionSettings


def measured(labelled):
    attribution = Attribution(Tokenizer(labelled.program), labelled.knowledge(), AttributionSettings())
    recall, precision = labelled.shares(attribution.own_functions)
    strings = "plain" if labelled.has_own_strings else "hidden"
    return {"own strings": strings, "processor": labelled.processor, "recall": recall, "precision": precision}


def main():
    _, programs = halves(Path(sys.argv[1]).resolve())
    table = pd.DataFrame(measured(variant) for each in programs for variant in (each, each.with_strings_hidden()))
    print(table.groupby(["own strings", "processor"], sort=False).agg(["mean", "size"]).round(3))


if __name__ == "__main__":
    main()
