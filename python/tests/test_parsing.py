import time
from datetime import datetime, timedelta, timezone

import pytest

from labq._parsing import iso_moment, parse_moment


@pytest.fixture
def now():
    """Noon in Berlin, on the Saturday before the clocks go forward."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield datetime(2027, 3, 27, 12).astimezone()
    time.tzset()


def test_a_start_time_is_read_as_the_command_line_reads_it(now):
    cases = {
        "18:00": "03-27T17:00",
        "9:30": "03-28T07:30",
        "Tomorrow 9:00": "03-28T07:00",
        "6pm": "03-27T17:00",
        "12 AM": "03-27T23:00",
        "Friday": "04-01T22:00",
        "sat 9:00": "04-03T07:00",
        "Saturday at 1:30pm": "03-27T12:30",
        "1 July": "06-30T22:00",
        "July 1st, 2027, 18:00 UTC": "07-01T18:00",
        "2027/7/1 9am": "07-01T07:00",
        "2027-07-01": "06-30T22:00",
        "2027-07-01T18:00:00.000Z": "07-01T18:00",
        "2027-07-01T18:00-0500": "07-01T23:00",
    }
    read = {text: f"{parse_moment(text, now).astimezone(timezone.utc):%Y-%m-%dT%H:%M}" for text in cases}
    assert read == {text: f"2027-{moment}" for text, moment in cases.items()}
    assert parse_moment("1 March", now).year == 2028
    assert parse_moment("in 1d", now) == timedelta(days=1)


@pytest.mark.parametrize("text", ["", "5", "25:00", "2027-02-30", "3/4/2027", "13pm", "31 april", "1 ju", "next week"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(ValueError, match="give a date"):
        iso_moment(text)
