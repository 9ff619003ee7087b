"""Every route that the client uses. A test compares this table with /openapi.json."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlencode


class Route(NamedTuple):
    method: str
    path: str
    query: tuple[str, ...] = ()
    is_idempotent: bool = True

    def fill(self, parameters: Mapping[str, object]) -> str:
        query = {name: value for name, value in parameters.items() if f"{{{name}}}" not in self.path}
        assert set(query) <= set(self.query), f"{self.path} does not declare all of {list(query)}"
        path = self.path.format_map({name: quote(str(value), safe="") for name, value in parameters.items()})
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return f"{path}?{given}" if given else path


# Submits are safe to repeat, because they always carry a key.
SUBMIT_JOB = Route("POST", "/v1/jobs")
SUBMIT_JOBS = Route("POST", "/v1/jobs/batch")
LIST_JOBS = Route("GET", "/v1/jobs", ("state", "queue", "owner", "jobSet", "limit", "cursor"))
GET_JOB = Route("GET", "/v1/jobs/{id}")
WATCH_JOB = Route("GET", "/v1/jobs/{id}/watch", ("files",))
LIST_ATTEMPTS = Route("GET", "/v1/jobs/{id}/attempts")
CANCEL_JOB = Route("POST", "/v1/jobs/{id}/cancel")
HOLD_JOB = Route("POST", "/v1/jobs/{id}/hold")
RELEASE_JOB = Route("POST", "/v1/jobs/{id}/release")
RETRY_JOB = Route("POST", "/v1/jobs/{id}/retry", is_idempotent=False)
# A requeue is safe to repeat, because it names its attempt.
REQUEUE_JOB = Route("POST", "/v1/jobs/{id}/requeue")
SIGNAL_JOB = Route("POST", "/v1/jobs/{id}/signal", is_idempotent=False)
CHANGE_JOB = Route("PATCH", "/v1/jobs/{id}")
RERUN_JOB = Route("POST", "/v1/jobs/{id}/rerun")
READ_LOG = Route("GET", "/v1/jobs/{id}/logs", ("rank", "attempt", "offset"))
STREAM_LOG = Route("GET", "/v1/jobs/{id}/logs/stream", ("rank", "attempt"))
READ_METRICS = Route("GET", "/v1/jobs/{id}/metrics", ("attempt",))
READ_CODE = Route("GET", "/v1/jobs/{id}/code")
LIST_OUTPUTS = Route("GET", "/v1/jobs/{id}/outputs", ("attempt",))
READ_OUTPUT = Route("GET", "/v1/jobs/{id}/outputs/{rank}/{index}", ("attempt", "offset"))
READ_CHECKPOINTS = Route("GET", "/v1/jobs/{id}/checkpoints", ("rank", "resume"))
ENTER_JOB = Route("GET", "/v1/jobs/{id}/enter", ("kind", "rank", "resume"))

GET_JOB_SET = Route("GET", "/v1/queues/{queue}/job-sets/{set}")
LIST_EVENTS = Route("GET", "/v1/queues/{queue}/job-sets/{set}/events", ("after", "files"))
CANCEL_JOB_SET = Route("POST", "/v1/queues/{queue}/job-sets/{set}/cancel")

GET_SNAPSHOT = Route("GET", "/v1/snapshots/{sha256}")
PUT_SNAPSHOT = Route("PUT", "/v1/snapshots/{sha256}")

LIST_DATASETS = Route("GET", "/v1/datasets", ("limit", "cursor"))
GET_DATASET = Route("GET", "/v1/datasets/{name}", ("version",))
REMOVE_DATASET = Route("DELETE", "/v1/datasets/{name}", ("version",))
BEGIN_PUSH = Route("POST", "/v1/datasets/{name}/push")
GET_DATASET_OBJECT = Route("GET", "/v1/datasets/{name}/objects/{sha256}")
PUT_DATASET_OBJECT = Route("PUT", "/v1/datasets/{name}/objects/{sha256}")
FINISH_PUSH = Route("POST", "/v1/datasets/{name}/versions")
GET_DATA_USAGE = Route("GET", "/v1/usage/data")

LIST_SECRETS = Route("GET", "/v1/secrets")
PUT_SECRET = Route("PUT", "/v1/secrets/{name}")
REMOVE_SECRET = Route("DELETE", "/v1/secrets/{name}")

GET_WEBHOOK = Route("GET", "/v1/me/webhook")
PUT_WEBHOOK = Route("PUT", "/v1/me/webhook")
REMOVE_WEBHOOK = Route("DELETE", "/v1/me/webhook")
TEST_WEBHOOK = Route("POST", "/v1/me/webhook/test", is_idempotent=False)

GET_CALLER = Route("GET", "/v1/me")
