"""Our own files in a replica's folder. Readers and VACUUM ignore a name that starts with `_`."""

OURS = "_cdc_assets.lock"
"""Some replicator has written here. On a local disk it is also the file that writers lock."""

RELEASED = "_cdc_assets.released"
"""The table's replicator was deleted, and the next one may take it over."""

PARTIAL = "_cdc_assets.partial"
"""What is here is half copied or half removed. It is no table, and anyone may clear it."""
