"""`kinsift audit`."""

from __future__ import annotations

from kinsift.cli import options as opt
from kinsift.cli.console import progress_display, say

COLUMNS = ("finding", "family", "looks_like", "id", "sha256", "score", "reason")


def audit(model_path: opt.ModelPath, format: opt.OutputFormat = opt.Format.table) -> None:
    """List training samples that look like another family, and families that look like aliases."""
    from kinsift.analysis.audit import audit
    from kinsift.model.model import Model
    from kinsift.outputs.records import write_records

    with progress_display() as progress:
        findings = audit(Model.load(model_path), progress)
    write_records(map(vars, findings), format, COLUMNS, [name for name in COLUMNS if name != "sha256"])
    say("Mend labels with `kinsift merge` or `kinsift enroll --move`." if findings else "No label looks doubtful.")
