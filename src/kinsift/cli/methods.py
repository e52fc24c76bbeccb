"""`kinsift methods`."""

from __future__ import annotations

from dataclasses import asdict

from kinsift.cli.options import Format, OutputFormat


def methods(format: OutputFormat = Format.table) -> None:
    """List the open-set methods that --method takes, and whether each is confirmed against its paper."""
    from kinsift.openset.methods.registry import all_methods
    from kinsift.outputs.records import write_records

    columns = ("name", "inputs", "needs", "paper", "confirmed", "unconfirmed", "summary")
    records = (asdict(method) | {"confirmed": method.confirmed} for method in all_methods().values())
    records = ({name: record[name] for name in columns} for record in records)
    write_records(records, format, columns, ("name", "needs", "confirmed", "summary"))
