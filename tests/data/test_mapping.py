"""Chunks that are read in place give what zarr gives."""

import mmap
import warnings

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from zarr.codecs import BytesCodec, TransposeCodec

from scalefme import NMF, open_dataset
from scalefme.data.partitions import matrices
from scalefme.engine.resources import Resources
from scalefme.errors import StorageError
from scalefme.io.opening import open_source
from scalefme.io.store import mapping
from tests.oracles import assert_close

X = np.random.default_rng(0).uniform(1, 99, (100, 6))
LAYOUTS = {
    "plain": ({}, True),
    "bytes": ({"dtype": "u1"}, True),
    "keys with dots": ({"chunk_key_encoding": {"name": "v2", "separator": "."}}, True),
    "compressed": ({"compressors": "auto"}, False),
    "half precision": ({"dtype": "f2"}, False),
    "big-endian": ({"serializer": BytesCodec(endian="big")}, False),
    "transposed": ({"filters": [TransposeCodec(order=(1, 0))]}, False),
    "cut by columns": ({"chunks": (30, 3)}, False),
    "sharded": ({"shards": (60, 6)}, False),
    "format 2": ({"zarr_format": 2, "order": "F"}, False),
}


@pytest.fixture(autouse=True)
def any_chunk_is_large(monkeypatch):
    monkeypatch.setattr(mapping, "_LEAST_CHUNK_BYTES", 0)


def write(path, **options):
    defaults = {"shape": X.shape, "dtype": "f4", "chunks": (30, 6), "compressors": None}
    array = zarr.create_array(path, overwrite=True, **defaults | options)
    array[:] = X
    return array


def views(path, start=0, stop=100):
    with warnings.catch_warnings(action="ignore"):  # of a missing chunk
        table = open_source(open_dataset(path, check=False)).shards(Resources.available())
    return [view for _, view in matrices([table.window(start, stop)])]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_rows_of_any_layout(tmp_path, layout):
    options, is_mapped = LAYOUTS[layout]
    expected = write(tmp_path / "X.zarr", **options)[:]

    @given(st.integers(0, 99), st.integers(1, 100))
    def check(start, count):
        found = views(tmp_path / "X.zarr", start, min(100, start + count))
        np.testing.assert_array_equal(np.concatenate(found), expected[start : start + count])
        assert all(view.flags.writeable != is_mapped for view in found)

    check()


def test_zarr_decides_on_a_chunk_that_is_missing_or_cut_short(tmp_path):
    write(path := tmp_path / "X.zarr", fill_value=7)
    (path / "c/1/0").unlink()
    np.testing.assert_array_equal(views(path)[1], np.full((30, 6), 7))
    (path / "c/2/0").write_bytes(bytes(8))
    with pytest.raises(StorageError, match="Cannot read"):
        views(path)


def test_a_fit_that_reads_them_in_every_pass(tmp_path, configure):
    array, model = write(tmp_path / "X.zarr"), NMF(n_components=2, max_iter=5, tol=0)
    expected = model.fit(array[:]).embedding_
    configure(memory_share=0, partitions=3)
    assert_close(model.fit(tmp_path / "X.zarr").embedding_, expected, 1e-4)


def test_only_the_rows_pages_are_mapped(tmp_path):
    values = np.arange(600_000.0).reshape(-1, 6)
    array = zarr.create_array(tmp_path, data=values, chunks=values.shape, compressors=None)
    rows = mapping.mapped_rows(array, 70_001, 70_011)
    np.testing.assert_array_equal(rows, values[70_001:70_011])
    assert len(rows.base.base.obj) < rows.nbytes + mmap.ALLOCATIONGRANULARITY
