"""`kinsift methods`."""

from __future__ import annotations

from kinsift.cli.options import Format, OutputFormat


def methods(format: OutputFormat = Format.table) -> None:
    """List the open-set methods that --method takes."""
    from kinsift.openset.methods.registry import all_methods
    from kinsift.outputs.records import write_records

    columns = ("name", "inputs", "needs", "paper", "summary")
    records = ({name: getattr(method, name) for name in columns} for method in all_methods().values())
    write_records(records, format, columns, ("name", "needs", "summary"))
