"""Spans, times and signals as people write them. The CLI reads the same forms."""

from __future__ import annotations

import re
import signal
from datetime import date, datetime, time, timedelta, timezone

NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
MOMENT = re.compile(
    r"(?:(\d{4}-\d\d-\d\d|today|tomorrow)[ t]*)?(?:(\d\d?:\d\d(?::\d\d)?)(?:\.\d+)? ?(z|[-+]\d\d:?\d\d)?)?"
)
ADVICE = "give a date such as 2027-03-01 18:00, a time such as 18:00 or tomorrow 9:00, or a span such as 2h"


def seconds_of(text: str) -> float | None:
    typed, part = text.lower().replace(" ", ""), f"{NUMBER}(ms|min|[smhdw])"
    if not re.fullmatch(f"0|(?:{part})+", typed):
        return None
    return sum(float(amount) * SECONDS_PER_UNIT[unit] for amount, unit in re.findall(part, typed))


def iso_moment(value: object) -> str:
    """A time with no zone is in this machine's, and one with no day is the next such time."""
    try:
        moment = parse_moment(value) if isinstance(value, str) else value
        if isinstance(moment, timedelta):
            moment = datetime.now(timezone.utc) + moment
        if isinstance(moment, datetime):
            return moment.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"start_at: cannot read {value!r}; {ADVICE}")


def parse_moment(text: str) -> datetime | timedelta | None:
    typed = text.strip().lower()
    match = MOMENT.fullmatch(typed)
    if not (match and typed):
        seconds = 0 if typed == "now" else seconds_of(re.sub(r"^(\+|in )", "", typed))
        return None if seconds is None else timedelta(seconds=seconds)
    day, clock, offset = match.groups()
    zone = datetime.strptime(offset.upper(), "%z").tzinfo if offset else None
    hour, minute, second = [*map(int, (clock or "0:0").split(":")), 0][:3]

    def on(when: date) -> datetime:
        return datetime.combine(when, time(hour, minute, second), zone).astimezone()

    today = date.today()
    if day is None:
        moments = (on(today + timedelta(days)) for days in range(-1, 3))
        return next(moment for moment in moments if moment > datetime.now(timezone.utc))
    return on({"today": today, "tomorrow": today + timedelta(1)}.get(day) or date.fromisoformat(day))


def signal_name(value: object) -> str:
    """Signals travel by name, since their numbers differ between systems."""
    name = signal.Signals(value).name if isinstance(value, int) else str(value)
    return name.strip().upper().removeprefix("SIG")
