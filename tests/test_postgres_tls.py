"""`source.tls` and the URL's own parameters."""

import pytest

from cdc_assets.model.errors import CdcError
from cdc_assets.sources.postgres.config import PostgresConfig
from cdc_assets.sources.postgres.connection import Server


def test_only_keys_that_are_set_override_the_url(tmp_path):
    url, ca = "postgresql://me@db/shop?sslmode=verify-full&sslcert=mine", str(tmp_path / "ca.pem")
    parameters = Server.of(PostgresConfig(url=url, tls={"ca": ca})).parameters
    ssl = {key: value for key, value in parameters.items() if key.startswith("ssl")}
    assert ssl == {"sslmode": "verify-full", "sslcert": "mine", "sslrootcert": ca}


def test_required_tls_is_not_given_up(database):
    url = f"{database}?sslmode=disable"
    Server.of(PostgresConfig(url=url)).connect().close()
    with pytest.raises(CdcError, match="SSL"):
        Server.of(PostgresConfig(url=url, tls={"mode": "require"})).connect()
