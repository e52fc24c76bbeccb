import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the writers are forks")
def test_four_writers_and_100_kills_lose_nothing_that_was_acknowledged(tmp_path):
    script = Path(__file__).parents[1] / "killed_writers.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    facts = json.loads(done.stdout)
    assert facts["at work"] == facts["kills"] > 100
    assert min(facts["acknowledged"], facts["during a write"]) > 0
    assert [facts[name] for name in ("lost", "half written", "unindexed", "integrity")] == [0, 0, 0, ["ok"]]
    families, clusters = zip(*facts["clusters"], strict=True)
    assert (families, len(set(clusters) - {None})) == (("cedar", "dogwood", "elm"), 3)
