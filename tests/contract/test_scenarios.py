"""Every scenario on every source, cut into syncs in three ways. `-k` plays only those it picks."""

from unittest.mock import patch

import pytest

from tests.scenarios import mssql, mysql, postgres, scenarios_for
from tests.support.scenario_run import SYNC_POINTS, play
from tests.support.sources import KINDS

# The first test of a server and mode waits for all of their scenarios.
pytestmark = pytest.mark.timeout(3600)

# An older release differs in its log and catalogue, and not in how they are cut into batches.
STEPWISE_ONLY = {"postgres14", "mysql80"}
# Stepwise, and with the simple work left to Spark too, as on a cluster.
IN_SPARK = "in-spark"
QUICK = {"postgres": postgres.QUICK, "mysql": mysql.QUICK, "mssql": mssql.QUICK}
# The other quick scenarios that need Spark come to it in their stepwise play too.
QUICK_IN_SPARK = {
    "keys_are_left_and_used_again",
    "moments_beyond_the_calendar",
    "table_is_truncated_between_writes",
}


def cases():
    for name, kind in KINDS.items():
        for mode in ["stepwise"] if name in STEPWISE_ONLY else [*SYNC_POINTS, IN_SPARK]:
            for scenario in scenarios_for(kind.dialect):
                if name in scenario.not_on:
                    continue
                quick = scenario.name in QUICK.get(name, ())
                is_default = mode == "stepwise" or (
                    (name, mode) == ("postgres", IN_SPARK) and scenario.name in QUICK_IN_SPARK
                )
                marks = [] if quick and is_default else [pytest.mark.slow]
                marks += [] if mode == "stepwise" else [pytest.mark.recut]
                label = f"{name}-{mode}-{scenario.name}"
                yield pytest.param(name, mode, scenario, id=label, marks=marks)


@pytest.fixture(scope="module")
def played():
    """Failures by scenario, for each server and mode that has had its turn."""
    return {}


@pytest.fixture
def failures(request, played, server_name, mode, cdc, engine, tmp_path):
    if (server_name, mode) not in played:
        selected = [
            params["scenario"]
            for item in request.session.items
            if getattr(item, "function", None) is test_scenario
            and (params := item.callspec.params)["server_name"] == server_name
            and params["mode"] == mode
        ]
        server = request.getfixturevalue(server_name)
        try:
            with patch.object(engine, "direct", mode != IN_SPARK):
                points = "stepwise" if mode == IN_SPARK else mode
                outcome = play(selected, points, cdc, KINDS[server_name], server, tmp_path)
        except (Exception, pytest.fail.Exception) as error:
            outcome = {scenario.name: error for scenario in selected}
        played[server_name, mode] = outcome
    return played[server_name, mode]


@pytest.mark.parametrize(("server_name", "mode", "scenario"), list(cases()))
def test_scenario(failures, scenario):
    if failure := failures[scenario.name]:
        raise failure


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_names_are_distinct_and_fit_a_database(kind):
    names = [scenario.name for scenario in scenarios_for(kind.dialect)]
    assert len(set(names)) == len(names)
    assert max(map(len, names)) <= 63


@pytest.mark.parametrize(("name", "quick"), [*QUICK.items(), ("postgres", QUICK_IN_SPARK)])
def test_every_quick_scenario_exists(name, quick):
    assert {scenario.name for scenario in scenarios_for(KINDS[name].dialect)} >= quick
