"""Dates as people write them, to ISO 8601."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from kinsift.errors import InputError
from kinsift.inputs.labels.families import is_unlabelled
from kinsift.samples import Origin

_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d\d")
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)


def with_iso_dates(origins: list[Origin]) -> tuple[list[Origin], list[str]]:
    """Also returns notes. Dates that could be read in two ways are dropped, never guessed."""
    texts = list(dict.fromkeys(origin.date for origin in origins if origin.date is not None))
    if not texts:
        return origins, []
    doubtful = [match for text in texts if (match := _DAY_OR_MONTH_FIRST.match(text))]
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in doubtful)
    month_first = any(int(match[3]) > 12 for match in doubtful)
    if doubtful and day_first == month_first:
        note = f"dates are ignored: {doubtful[0].string!r} may put the day or the month first; write them as 2024-01-31"
        return [replace(origin, date=None) for origin in origins], [note]
    dates = {text: _parse(text, day_first) for text in texts}
    unread = [text for text, date in dates.items() if date is None and not is_unlabelled(text)]
    notes = [f"{len(unread)} dates are ignored, such as {unread[0]!r}: write them as 2024-01-31"] if unread else []
    return [o if o.date is None or dates[o.date] == o.date else replace(o, date=dates[o.date]) for o in origins], notes


def _parse(text: str, day_first: bool) -> str | None:
    with suppress(ValueError, OverflowError, OSError):
        moment = _moment(text, day_first)
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        return moment.isoformat(timespec="seconds").removesuffix("T00:00:00")
    return None


def _moment(text: str, day_first: bool) -> datetime:
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _SPREADSHEET_DAY_ZERO + timedelta(float(text))
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{12,13}", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    from dateutil import parser

    moment = parser.parse(text, default=datetime.min, dayfirst=day_first and bool(_DAY_OR_MONTH_FIRST.match(text)))
    if moment.year == datetime.min.year:
        raise InputError("no year")
    return moment
