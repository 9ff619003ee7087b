"""Spans, times and signals as people write them. The CLI reads the same forms."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone

NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
CLOCK = re.compile(
    r"(?:^|(?<=\d)t|,? (?:at )?)(?P<hour>[01]?\d|2[0-3])(?P<rest>:[0-5]\d(?::[0-5]\d)?|(?= ?[ap]m))(?:\.\d+)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[-+]\d\d:?\d\d)?$"
)
DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)? (?P<month>[a-z]+),?(?: (?P<year>\d{4}))?",
    r"(?P<month>[a-z]+) (?P<day>\d\d?)(?:st|nd|rd|th)?,?(?: (?P<year>\d{4}))?",
)
ADVICE = "give a date such as 2027-03-01 18:00, a time such as 18:00 or friday 9:00, or a span such as 2h"


def seconds_of(text: str) -> float | None:
    typed, part = text.lower().replace(" ", ""), f"{NUMBER}(ms|min|[smhdw])"
    if not re.fullmatch(f"0|(?:{part})+", typed):
        return None
    return sum(float(amount) * SECONDS_PER_UNIT[unit] for amount, unit in re.findall(part, typed))


def iso_moment(value: object) -> str:
    """A time with no zone is in this machine's, and one that leaves out its day or year is the next such time."""
    now = datetime.now().astimezone()
    try:
        moment = parse_moment(value, now) if isinstance(value, str) else value
        if isinstance(moment, timedelta):
            moment = now + moment
        if isinstance(moment, datetime):
            return moment.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"start_at: cannot read {value!r}; {ADVICE}")


def parse_moment(text: str, now: datetime) -> datetime | timedelta | None:
    typed = " ".join(text.lower().split())
    seconds = 0 if typed == "now" else seconds_of(re.sub(r"^(\+|in )", "", typed))
    if seconds is not None:
        return timedelta(seconds=seconds)
    clock = CLOCK.search(typed)
    hour, rest, half, offset = clock.groups() if clock else ("0", "", None, None)
    if not typed or (half and int(hour) > 12):
        return None
    hours = int(hour) % 12 + (12 if half == "pm" else 0) if half else int(hour)
    minutes, seconds = [*map(int, rest.split(":")[1:]), 0, 0][:2]
    zone = datetime.strptime(offset.replace("utc", "z").upper(), "%z").tzinfo if offset else None
    days = days_of(typed[: clock.start()] if clock else typed, now.date())
    moments = [datetime.combine(day, time(hours, minutes, seconds), zone).astimezone() for day in days]
    return next((moment for moment in moments if moment > now), moments[-1] if moments else None)


def days_of(words: str, today: date) -> list[date]:
    """The days that the words may mean, earliest first."""
    offsets = {"": [-1, 0, 1, 2], "today": [0], "tomorrow": [1]}.get(words)
    if (weekday := index_of_name(WEEKDAYS, words)) >= 0:
        offsets = [(weekday - today.weekday()) % 7 + days for days in (0, 7)]
    if offsets:
        return [today + timedelta(days) for days in offsets]
    if not (match := next(filter(None, (re.fullmatch(form, words) for form in DAYS)), None)):
        return []
    month = int(match["month"]) if match["month"].isdigit() else index_of_name(MONTHS, match["month"]) + 1
    days = []
    for year in [int(match["year"])] if match["year"] else [today.year, today.year + 1]:
        with suppress(ValueError):
            days.append(date(year, month, int(match["day"])))
    return days


def index_of_name(names: Sequence[str], word: str) -> int:
    return next((index for index, name in enumerate(names) if len(word) >= 3 and name.startswith(word)), -1)


def signal_name(value: object) -> str:
    """Signals travel by name, since their numbers differ between systems."""
    name = signal.Signals(value).name if isinstance(value, int) else str(value)
    return name.strip().upper().removeprefix("SIG")
