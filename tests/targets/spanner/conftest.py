import pytest
from google.cloud.spanner_v1.services.spanner import SpannerClient


@pytest.fixture(autouse=True)
def commits(monkeypatch):
    """The mutations and bytes of each commit. The emulator does not enforce Spanner's limits."""
    found, commit = [], SpannerClient.commit

    def counted(client, request, **keys):
        message, count = type(request).pb(request), 0
        for mutation in message.mutations:
            if (kind := mutation.WhichOneof("operation")) == "delete":
                keys_ = mutation.delete.key_set
                count += len(keys_.keys) + len(keys_.ranges) + keys_.all_
            else:
                count += len(getattr(mutation, kind).values) * len(getattr(mutation, kind).columns)
        found.append((count, message.ByteSize()))
        return commit(client, request, **keys)

    monkeypatch.setattr(SpannerClient, "commit", counted)
    yield found
    # The ledger's row is changed by a statement, which counts too.
    assert all(count + 20 <= 80_000 and size <= 100 * 2**20 for count, size in found)
