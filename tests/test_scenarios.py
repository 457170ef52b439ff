"""Every scenario, with its changes cut into syncs in three ways. `-k` plays only those it picks."""

import pytest

from tests.scenarios import SCENARIOS
from tests.support.scenario_run import play

# The first test of a mode waits for all of that mode's scenarios.
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(
    scope="module",
    params=[
        "stepwise",
        pytest.param("one_batch", marks=pytest.mark.slow),
        pytest.param("copy_only", marks=pytest.mark.slow),
    ],
)
def failures(request, cdc, postgres, tmp_path_factory):
    mode = request.param
    selected = [
        item.callspec.params["scenario"]
        for item in request.session.items
        if getattr(item, "function", None) is test_scenario
        and item.callspec.params["failures"] == mode
    ]
    return play(selected, mode, cdc, postgres, tmp_path_factory.mktemp(mode))


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_scenario(failures, scenario):
    if failure := failures[scenario.name]:
        raise failure
