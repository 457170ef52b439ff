"""Reads a replicator's tables as its copies do, but in this process."""

import pickle

import pyarrow as pa

from cdc_assets.model.source import CopyRequest


def readers(lab, name, chunk_rows=2):
    table = next(table for table in lab.store.view().selected if table.name == name)
    schema = lab.store.schema(table.table_id, table.schema_version)
    memory = lab.store.memory(table.table_id)
    request = CopyRequest(table.table_id, schema, chunk_rows, memory=memory)
    with lab.replicator.source.snapshot() as snapshot:
        made = [snapshot.reader(request, chunk) for chunk in snapshot.plan(request)]
    return pickle.loads(pickle.dumps(made))


def ids_in(pieces):
    return sorted(n for p in pieces if isinstance(p, pa.Table) for n in p[0].to_pylist())


def copied_ids(lab, name):
    return ids_in(piece for reader in readers(lab, name) for piece in reader())
