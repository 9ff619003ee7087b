"""Fails when the server's API changes and the client has not been told."""

import json
import re

import pytest
from support import PROJECT, request_json

import labq
from labq import _routes
from labq._fields import LIST_OPTIONS, JobOptions
from labq._jobs.tracked import ENDED_STATES
from labq._spec import camel_case

ROUTES = {f"{route.method} {route.path}": route for route in vars(_routes).values() if isinstance(route, _routes.Route)}
ROUTES_FOR_SUBMITTERS = r"/v1/(jobs|snapshots|datasets|secrets|me/webhook)\b|/job-sets"
NOT_OFFERED = {
    # Left to the command line and the dashboard.
    "GET /v1/jobs/{id}/forward",
    "POST /v1/jobs/check",
    "PUT /v1/jobs/{id}/steps/{number}",
    "GET /v1/job-sets",
    "POST /v1/queues/{queue}/job-sets/{set}/retry",
}
QUERIES_NOT_OFFERED = {"standalone"}


@pytest.fixture(scope="module")
def document(cluster):
    return request_json(cluster, "/openapi.json")


@pytest.fixture(scope="module")
def operations(document):
    paths = document["paths"]
    return {f"{method.upper()} {path}": paths[path][method] for path in paths for method in paths[path]}


def test_the_version_is_the_packages(document):
    assert labq.__version__ == json.loads((PROJECT / "package.json").read_text())["version"]
    assert labq.__version__ == document["info"]["version"]


def test_every_route_for_submitters_is_used_or_knowingly_not(operations):
    assert set(ROUTES) <= set(operations)
    assert {name for name in operations if re.search(ROUTES_FOR_SUBMITTERS, name)} - set(ROUTES) == NOT_OFFERED


@pytest.mark.parametrize("name", ROUTES)
def test_a_route_has_the_servers_query(operations, name):
    query = {each["name"] for each in operations[name].get("parameters", []) if each["in"] == "query"}
    assert set(ROUTES[name].query) == query - QUERIES_NOT_OFFERED


def test_every_spec_field_is_an_option(document):
    fields = document["components"]["schemas"]["JobSpec"]["properties"]
    options = {camel_case(option) for option in JobOptions.__annotations__}
    # A set is given in `after` and its like, and only the Slurm commands give `slurm`.
    fields = {name: field for name, field in fields.items() if not name.endswith("Sets") and name != "slurm"}
    assert options - {"include"} == set(fields) - {"command", "cpusRequested", "codeContents", "git", "interactive"}
    lists = {name for name, field in fields.items() if field.get("type") == "array"}
    assert {camel_case(option) for option in LIST_OPTIONS} - {"include"} == lists


def test_the_states_are_the_servers(document):
    live = {"queued", "starting", "running", "unreachable", "stopping"}
    assert set(document["components"]["schemas"]["JobState"]["enum"]) - live == set(ENDED_STATES)


def test_every_field_that_the_source_reads_is_documented(document):
    documented = set(re.findall(r'"(\w+)": \{', json.dumps(document)))
    of_jobs = [f"_jobs/{name}" for name in ("download", "follow", "summary", "tracked")]
    for module in ["_client", "_job", "_job_set", "_sweep/expand", *of_jobs]:
        source = (PROJECT / "python" / "labq" / f"{module}.py").read_text()
        read = set(re.findall(r"""(?<=[\w)\]])(?<!row)(?:\[|\.get\()["'](\w+)["']""", source))
        assert read
        assert read <= documented, module
