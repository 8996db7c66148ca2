"""The OpenAPI description, and the server held to it by schemathesis, under the seeded profile."""

import re

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from filemend._web.api.app import operations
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
    manual = (ROOT / "docs/api.md").read_text()
    assert sorted(re.findall(r"^\| `([A-Z]+ /\S+)`", manual, re.M)) == sorted(REQUESTS)


@pytest.mark.parametrize("operation", operations, ids=REQUESTS)
def test_replies_are_as_described(shared_server, description, operation):
    admin, statuses = shared_server.admin, set()
    described = description[operation.path][operation.method]
    cases = described.as_strategy()
    if operation.parameters or operation.body:
        cases |= described.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
    file = admin.new_file()

    @settings(max_examples=12, phases=[Phase.generate])
    @given(cases, st.booleans())
    def check(case, keeps_its_ids):
        # Random ids name nothing, and so would reach no further than a 404.
        if case.path_parameters and not keeps_its_ids:
            real = real_ids(admin, file, operation.path)
            case.path_parameters = {
                name: real[name] for name in operation.parameters if name in real
            }
        headers = {"Authorization": f"Bearer {admin.token}"}
        statuses.add(case.call_and_validate(headers=headers, checks=CHECKS).status_code)

    check()
    assert statuses - {403}


def test_the_catalog_is_sound_after_all_that(shared_server):
    assert shared_server.catalog.verify() == []


def real_ids(admin, file, path):
    ids = {"ident": file["ident"], "rev_id": file["revision"], "editor_id": admin.ident, "index": 1}
    if "{edit" in path and "{editor" not in path:
        ids["editgroup_id"] = admin.open()
        ids["edit_id"] = admin.create(ids["editgroup_id"], {})["edit_id"]
    return ids
