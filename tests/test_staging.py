from pathlib import Path

import pyarrow as pa
import pytest

from cdc_assets.model.errors import TransientError
from cdc_assets.staging.files import Staging

ROWS = pa.table({"_sequence_num": range(1000)})


def test_files_are_listed_and_removed_by_the_paths_that_the_state_stores(tmp_path):
    staging, other = Staging(tmp_path, "a"), Staging(tmp_path, "ab")
    paths = [staging.event_path("1", 7), staging.event_path("2", 8), staging.chunk_path("c")]
    for path in (*paths, other.event_path("1", 7)):
        staging.write(path, [ROWS, ROWS])
    assert (staging.batch_files(7), staging.copy_ids()) == (paths[:1], ["c"])
    assert sorted(path for path, _, _ in staging.files("events")) == paths[:2]
    staging.remove([paths[0], paths[0]])
    assert staging.missing(paths) == paths[:1]
    staging.remove_all()
    assert (len(staging.files()), len(other.files())) == (0, 1)


def test_full_disk_is_named_and_leaves_no_file(tmp_path):
    # Every write to this device fails as on a full disk.
    (tmp_path / "f.parquet").symlink_to(Path("/dev/full"))
    with pytest.raises(TransientError, match=r"staging folder .*No space left"):
        Staging(tmp_path, "a").write("f.parquet", [ROWS])
    assert not list(tmp_path.iterdir())
