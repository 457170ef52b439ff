"""Every test here runs on every source: `lab` is a database on each kind of server in turn."""

import pytest

from tests.support.lab import Lab
from tests.support.sources import every_kind, new_database


@pytest.fixture(params=every_kind(quick=["postgres", "mysql"]))
def kind(request):
    return request.param


@pytest.fixture
def lab(request, kind, tmp_path, engine):
    with new_database(request.getfixturevalue(kind.name)) as url:
        yield Lab(url, tmp_path, engine)
