"""`kinsift info`."""

from __future__ import annotations

from kinsift.cli import options as opt


def info(model_path: opt.ModelPath, format: opt.OutputFormat = opt.Format.table) -> None:
    """Describe a model: its method, threshold and families."""
    from kinsift.model.file.container import check_unchanged
    from kinsift.model.model import Model
    from kinsift.model.summary import summary
    from kinsift.outputs.records import write_records

    facts = summary(Model.load(model_path, in_place=True))
    check_unchanged()
    if format == "jsonl":
        write_records([facts], format, ())
        return
    sizes, rates = facts.pop("families"), facts.pop("family_rejected")
    if format == "table":
        write_records(({"model": name, "value": value} for name, value in facts.items()), format, ("model", "value"))
        print()
    families = ({"family": name, "samples": size, "rejected": rates[name]} for name, size in sizes.items())
    write_records(families, format, ("family", "samples", "rejected"))
