"""TLS with a client certificate, and passwords from a command."""

import pickle
import shutil
import subprocess

import pytest

from cdc_assets.machine import account
from cdc_assets.machine.postgres import ThrowawayPostgres
from cdc_assets.model.errors import CdcError
from cdc_assets.model.source import CopyRequest
from tests.support.lab import Lab


def certificate(folder, name, subject, *options):
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    command = ["openssl", "req", "-x509", *new_key, *files, "-subj", f"/CN={subject}", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.mark.slow
def test_verified_tls_with_a_client_certificate(follower_on, tmp_path):
    signed = ("-CA", "ca.crt", "-CAkey", "ca.key")
    certificate(tmp_path, "ca", "authority")
    certificate(tmp_path, "stranger", "app")
    certificate(tmp_path, "client", "app", *signed)
    certificate(tmp_path, "server", "server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    server = ThrowawayPostgres()
    with follower_on(server) as follower:
        follower.sql("CREATE ROLE app LOGIN SUPERUSER")
        server.stop()
        for name in ("ca.crt", "server.crt", "server.key"):
            shutil.copy(tmp_path / name, server.data)
        rules = "hostssl all app 127.0.0.1/32 cert\nhost all postgres 127.0.0.1/32 trust\n"
        (server.data / "pg_hba.conf").write_text(rules)
        account.give_to_server(server.data)
        server.settings |= {"ssl": "on", "ssl_ca_file": "ca.crt"}
        server.start()

        follower.url = server.url(user="app")
        tls = {"mode": "verify-full", "ca": "ca.crt", "cert": "client.crt", "key": "client.key"}
        follower.configure(source={"tls": tls})
        follower.sync().sql(
            "INSERT INTO t SELECT n, repeat('x', 99) FROM generate_series(3, 999) n"
        )
        follower.sync().assert_equal("t")

        other_name = follower.url.replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1"
        for wrong in (
            {"tls": tls | {"ca": "stranger.crt"}},
            {"tls": tls | {"ca": "absent.crt"}},
            {"tls": tls | {"cert": None, "key": None}},
            {"tls": tls, "url": other_name},
        ):
            follower.configure(source=wrong)
            with pytest.raises(CdcError) as caught:
                follower.capture()
            assert (caught.type, caught.value.problem.code) == (CdcError, "tls_failed")


@pytest.fixture
def tokens(follower_on, tmp_path):
    """A follower whose password is in a file, and a function that replaces the password."""
    server = ThrowawayPostgres(password="admin")
    with follower_on(server) as follower:

        def rotate(token):
            follower.sql(f"ALTER ROLE app PASSWORD '{token}'")
            (tmp_path / "token").write_text(f"{token}\n")

        follower.sql("CREATE ROLE app LOGIN SUPERUSER")
        rotate("first-token")
        follower.url = f"postgresql://app@127.0.0.1:{server.port}/postgres"
        follower.configure(source={"password_command": "cat token"})
        yield follower, rotate


def test_each_connection_asks_for_the_password(tokens):
    follower, rotate = tokens
    table = follower.sync().info("t")
    request = CopyRequest(table.id, table.schema, 10)
    with follower.source.snapshot() as snapshot:
        task = pickle.dumps(snapshot.reader(request, snapshot.plan(request)[0]))
        rotate("second-token")
        assert sum(map(len, pickle.loads(task)())) == 2
    assert b"first-token" not in task
    follower.sql("DELETE FROM t WHERE id = 1")
    follower.sync().assert_equal("t")


@pytest.mark.slow
def test_sparks_tasks_run_the_password_command(tokens, tmp_path, engine):
    follower, _ = tokens
    lab = Lab(follower.url, tmp_path, engine)
    lab.configure(source={"password_command": ["cat", "token"]})
    lab.url = follower.database.url
    lab.sync()
    lab.assert_equal()
