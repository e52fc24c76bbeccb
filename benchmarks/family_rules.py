"""Make a rule from each family's Debian 11 build, and run the rules on every Debian 13 build of the crowd.

python benchmarks/family_rules.py CROWD [--families 200] [--seed 0]

The model holds only the drawn families, so the rules have never met the other programs. Families with one `kin` value
share their authors' code, and matches among them are counted apart.
"""

import argparse
import os
import random
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import yara_x
from protocols.crowd import TESTED, TRAINED, fetch
from protocols.manifests import CROWD, read_manifest
from protocols.programs import kinsift


def drafted(families, corpus):
    """The lines of `kinsift family`, and the text of its file of rules."""
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        work = Path(folder)
        for family in families:
            (work / "train" / family).mkdir(parents=True)
            os.link(corpus / f"{family}.{TRAINED}", work / "train" / family / "sample")
        kinsift("train", work / "train", "-o", work / "model")
        lines = kinsift("family", work / "model", "--rules", work / "rules.yar", "--format", "jsonl")
        return lines, (work / "rules.yar").read_text()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--families", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows, corpus = read_manifest(CROWD), arguments.corpus.resolve()
    drawn = random.Random(arguments.seed).sample([row for row in rows if row["known"] == "1"], arguments.families)
    fetch(drawn, TRAINED, corpus)
    fetch(rows, TESTED, corpus)
    lines, text = drafted([row["family"] for row in drawn], corpus)

    kin = {row["family"]: row["kin"] or row["family"] for row in rows}
    scanner, own, related, strangers = yara_x.Scanner(yara_x.compile(text)), set(), defaultdict(list), defaultdict(list)
    for family in kin:
        for rule in scanner.scan((corpus / f"{family}.{TESTED}").read_bytes()).matching_rules:
            ruled = dict(rule.metadata)["family"]
            if ruled == family:
                own.add(ruled)
            else:
                (related if kin[ruled] == kin[family] else strangers)[ruled].append(family)

    reasons = Counter(re.sub(r"\d+ of its .*", "others hold its patterns", line["no_rule"] or "") for line in lines)
    print(f"{reasons.pop('', 0)} of {len(drawn)} families have a rule; without one: {dict(reasons)}")
    print(f"matches its own later build: {len(own)} ({len(own) / len(drawn):.1%})")
    for title, found in (("a stranger", strangers), ("its kin", related)):
        print(f"matches {title} among {len(kin)} files: {len(found)} ({len(found) / len(drawn):.1%}) {dict(found)}")
    print(f"matches its own file of rules: {len(scanner.scan(text.encode()).matching_rules)}")


if __name__ == "__main__":
    main()
