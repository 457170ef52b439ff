"""What is tried again, and for how long."""

from types import SimpleNamespace

import pytest

from cdc_assets.model.config import ReplicatorConfig
from cdc_assets.model.errors import CdcError, InDoubtError, TransientError
from cdc_assets.replicator import retries
from cdc_assets.replicator.retries import Patience

OUTAGE, MISTAKE = TransientError("down", "Down.", "Wait."), CdcError("wrong", "Wrong.", "Mend.")
DAY = 86400


@pytest.mark.parametrize(
    ("retry", "following", "has_worked", "error", "seconds"),
    [
        (None, True, False, OUTAGE, 900),
        (None, False, True, OUTAGE, 900),
        (None, False, False, OUTAGE, 3.5),
        ({"for": "2m"}, False, False, OUTAGE, 120),
        ({"for": 0}, True, True, OUTAGE, 0),
        ({"for": "forever"}, False, False, OUTAGE, DAY),
        ("forever", True, True, OUTAGE, DAY),
        ({"for": "2m"}, False, True, MISTAKE, 0),
        ({"for": "2m"}, True, False, MISTAKE, 0),
        ({"for": "2m"}, True, True, MISTAKE, 120),
        ("forever", True, True, InDoubtError("altered", "Altered."), 15.5),
    ],
)
def test_how_long_a_failure_is_borne(monkeypatch, retry, following, has_worked, error, seconds):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(retries, "time", clock)
    keys = {"source": {"url": "postgresql://h/d"}, "target": {"url": "lake"}}
    config = ReplicatorConfig.model_validate(keys | ({"retry": retry} if retry else {}))
    tries = Patience.of(config, following=following).retry(has_worked=has_worked)

    tries.failed(error)
    while not tries.exhausted and clock.now < DAY:
        assert 0 < tries.wait <= 30
        clock.now += tries.wait
        tries.failed(error)

    assert min(clock.now, DAY) == seconds
