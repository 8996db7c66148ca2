"""The OpenAPI description, and the server held to it by schemathesis, under the seeded profile."""

import re

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from filemend._web.api.routes import operations
from tests.support.needs import ROOT

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
REQUESTS = [f"{operation.method} {operation.path}" for operation in operations]


@pytest.fixture(scope="module")
def description(shared_server):
    return schemathesis.openapi.from_url(f"{shared_server.server.api}/openapi.json")


def test_the_description_is_valid_openapi(description):
    description.validate()


def test_the_manual_lists_exactly_the_routes():
    manual = (ROOT / "docs/reference/api.md").read_text()
    listed = re.findall(r"^([A-Z]+) +(/\S+)", manual, re.M)
    assert sorted(map(" ".join, listed)) == sorted(REQUESTS)


@pytest.mark.parametrize("operation", operations, ids=REQUESTS)
def test_replies_are_as_described(served, admin, description, operation):
    described = description[operation.path][operation.method]
    file, statuses = admin.new_file(), set()
    headers = {"Authorization": f"Bearer {admin.token}"}

    def check(case):
        statuses.add(case.call_and_validate(headers=headers, checks=CHECKS).status_code)

    @settings(max_examples=8, phases=[Phase.generate])
    @given(described.as_strategy())
    def valid(case):
        aim_at_what_exists(case, operation, admin, file)
        check(case)

    @settings(max_examples=5, phases=[Phase.generate])
    @given(described.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE))
    def invalid(case):
        check(case)

    valid()
    assert operation.status in statuses
    if operation.parameters or operation.body:
        invalid()


def aim_at_what_exists(case, operation, admin, file):
    """Random ids name nothing, and so would reach no further than a 404."""
    real = {"ident": file["ident"], "rev_id": file["revision"], "index": 1, "sha1": file["sha1"]}
    real |= {"editor_id": admin.ident, "username": admin.name}
    if operation.parameters.keys() & {"editgroup_id", "edit_id"}:
        real["editgroup_id"] = admin.open()
        real["edit_id"] = admin.create(real["editgroup_id"], {})["edit_id"]
    wanted = {name: real[name] for name in operation.parameters if name in real}
    if operation.path.endswith("/lookup"):
        case.query = case.query or wanted
    else:
        case.path_parameters = wanted
    if operation.method == "PUT" and "/file/" not in operation.path:
        case.body |= wanted | ({"username": admin.name} if "editor_id" in wanted else {})
