"""SASL and TLS, on a broker with a listener for each."""

import pytest

from benchmarks.debezium.servers import free_ports
from cdc_assets.machine.server import HOST
from cdc_assets.model.errors import CdcError
from tests.support.certificates import write_certificate
from tests.support.kafka.broker import Kafka
from tests.support.kafka.messages import Table
from tests.support.kafka.topics import Topics

pytestmark = pytest.mark.slow

PASSWORD = "s3cret/word"
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    authority = write_certificate(folder, "ca")
    write_certificate(folder, "stranger")
    for name in ("server", "client"):
        write_certificate(folder, name, authority)
    store = folder / "store.pem"
    store.write_text((folder / "server.key").read_text() + (folder / "server.pem").read_text())
    ports = dict(zip(("SSL", "SASL_SSL", "SASL_PLAINTEXT"), free_ports(3), strict=True))
    settings = {
        "listeners": ",".join(f"{name}://localhost:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": ",".join(
            ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ("PLAINTEXT", *ports))]
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": store,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
    }
    for listener in ("listener.name.sasl_ssl", "listener.name.sasl_plaintext"):
        plain = f'{MODULES}.plain.PlainLoginModule required user_app="{PASSWORD}";'
        settings[f"{listener}.plain.sasl.jaas.config"] = plain
        scram = f"{MODULES}.scram.ScramLoginModule required;"
        settings[f"{listener}.scram-sha-512.sasl.jaas.config"] = scram
    with Kafka(folder, **settings) as kafka:
        kafka.add_scram_user("app", PASSWORD)
        yield kafka, ports, folder


@pytest.fixture
def connect(secured, tmp_path, engine):
    kafka, ports, folder = secured
    topics = Topics(kafka, tmp_path, engine)
    topics.send("t", [Table().change(1, "c", {"id": 1, "v": "a"})])

    def connect(listener, login="", tls=None, host="localhost", **keys):
        tls = {k: v if k == "mode" else str(folder / v) for k, v in (tls or {}).items()}
        url = f"kafka://{login}{host}:{ports[listener]}/{topics.prefix}"
        topics.configure({"url": url, "tls": tls} | keys)
        return topics

    return connect


VERIFIED = {"mode": "verify-full", "ca": "ca.pem"}
OURS = {"cert": "client.pem", "key": "client.key"}


@pytest.mark.parametrize(
    ("listener", "keys"),
    [
        ("SSL", {"tls": VERIFIED | OURS}),
        ("SSL", {"tls": OURS}),
        ("SASL_PLAINTEXT", {"login": "app:s3cret%2Fword@"}),
        ("SASL_SSL", {"login": "app@", "password_command": ["echo", PASSWORD]}),
        ("SASL_SSL", {"login": "app@", "password": PASSWORD, "sasl_mechanism": "SCRAM-SHA-512"}),
        ("SASL_SSL", {"login": "app:s3cret%2Fword@", "tls": VERIFIED}),
    ],
)
def test_it_logs_in(connect, listener, keys):
    topics = connect(listener, **keys)
    topics.sync()
    assert topics.values("t") == {1: "a"}


@pytest.mark.parametrize(
    ("listener", "keys", "remedy"),
    [
        ("SASL_SSL", {"login": "app:s3cret-but-wrong@"}, "password"),
        ("SSL", {"tls": VERIFIED | OURS | {"ca": "stranger.pem"}}, "source.tls"),
        ("SSL", {"tls": VERIFIED | OURS, "host": HOST}, "source.tls"),
        ("SSL", {"tls": VERIFIED}, "(?i)tls"),
        ("SASL_PLAINTEXT", {"login": "app:s3cret%2Fword@", "tls": {"mode": "require"}}, "TLS"),
    ],
)
def test_a_refusal_names_its_remedy(connect, caplog, listener, keys, remedy):
    caplog.set_level("DEBUG")
    with pytest.raises(CdcError, match=remedy) as raised:
        connect(listener, **keys).replicator.source.log_end()
    assert "s3cret" not in f"{raised.value} {caplog.text}"


@pytest.mark.parametrize(
    ("listener", "login", "keys"),
    [
        ("SSL", "", {}),
        ("SASL_SSL", "app:s3cret%2Fword@", {"sasl_mechanism": "SCRAM-SHA-512"}),
        ("SASL_PLAINTEXT", "app@", {"password_command": ["echo", PASSWORD], "tls": {}}),
    ],
)
def test_the_target_logs_in_too(secured, lab, listener, login, keys):
    kafka, ports, folder = secured
    prefix = kafka.new_prefix()
    tls = {k: v if k == "mode" else str(folder / v) for k, v in (VERIFIED | OURS).items()}
    url = f"kafka://{login}localhost:{ports[listener]}/{prefix}"
    lab.configure(target={"url": url, "tls": tls} | keys)
    lab.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    lab.sync()
    assert len(kafka.read(f"{prefix}.public.t")) == 1
    assert "s3cret" not in f"{lab.status()} {lab.store.view()}"

    lab.configure(target={"url": f"kafka://app:s3cret-no@localhost:{ports['SASL_SSL']}/{prefix}"})
    [problem] = lab.replicator.target.assess()
    assert "target.sasl_mechanism" in problem.remedy and "s3cret" not in str(problem)
