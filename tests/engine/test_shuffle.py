import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from scalefme.engine import tables
from scalefme.engine.execution import compute, gather, map_reduce
from scalefme.engine.job import Job, materialize
from scalefme.engine.resources import even_bounds
from scalefme.engine.shards import Sharded
from scalefme.engine.shuffle import fetch_rows, permute
from scalefme.engine.storage.scratch import Folder, Scratch
from scalefme.engine.tasks import Blocks, add_up, map_blocks


def table_of(n):
    rng = np.random.default_rng(n)
    return {
        "dense": rng.normal(size=(n, 3)),
        "sparse": sparse.random_array((n, 9), density=0.3, rng=rng, format="csr"),
        "text": rng.choice(["a", "ünï", ""], n),
        "flag": rng.random(n) < 0.5,
    }


def assert_tables_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name, column in expected.items():
        assert actual[name].dtype == column.dtype
        np.testing.assert_array_equal(tables.dense(actual[name]), tables.dense(column))


@given(st.integers(0, 40))
def test_tables_survive_encoding(n):
    assert_tables_equal(tables.decode(tables.encode(table_of(n))), table_of(n))


@given(st.integers(1, 60), st.integers(1, 9), st.data())
def test_windows_cross_shards(n, count, data):
    start = data.draw(st.integers(0, n - 1))
    stop = data.draw(st.integers(start + 1, n))
    table = Sharded.of(table_of(n)).recut(even_bounds(n, count))
    assert_tables_equal(
        table.window(start, stop).read(), tables.take(table_of(n), slice(start, stop))
    )


def check_permutation(scratch, readable_by_workers, n, senders, targets):
    places = np.random.default_rng(0).permutation(n)
    table = readable_by_workers(
        Sharded.of(table_of(n) | {"to": places}).recut(even_bounds(n, senders))
    )
    moved = permute(
        scratch, table.select(*table_of(n)).blocks, table.blocks["to"], even_bounds(n, targets)
    )
    assert_tables_equal(
        materialize(scratch, moved.blocks).read(), tables.take(table_of(n), np.argsort(places))
    )
    return moved


@given(st.integers(1, 60), st.integers(1, 7), st.integers(1, 7))
def test_permute_in_memory(n, senders, targets):
    check_permutation(Scratch(), lambda table: table, n, senders, targets)


@pytest.mark.parametrize("most_pieces", [10**6, 1])
def test_permute_through_files(anywhere, configure, tmp_path, most_pieces):
    configure(shuffle_pieces=most_pieces)
    with Job(0, tmp_path) as job:
        moved = check_permutation(job.scratch, job.readable_by_workers, 2000, 25, 25)
    pieces = sum(len(shard.shards) for shard in moved.shards)
    assert pieces > 550 if most_pieces > 1 else pieces <= 25 * 5


def test_fetch_rows():
    table = Sharded.of(table_of(50)).recut(even_bounds(50, 4))
    wanted = [np.array([0, 3, 49]), np.array([3, 20]), np.array([1])]
    for rows, fetched in zip(
        wanted, gather(dict, fetch_rows(Scratch(), table, Blocks(wanted))), strict=True
    ):
        assert_tables_equal(fetched, tables.take(table_of(50), rows))


def test_tree_reduction(anywhere):
    assert map_reduce(divmod, Blocks(range(100)), 7) == (665, 295)
    squares = map_blocks(pow, Blocks(range(20)), 2)
    assert compute(add_up(map_blocks(np.subtract, squares, add_up(squares)))) == [-19 * 2470]


@pytest.mark.parametrize("damage", ["flip", "truncate"])
def test_damaged_scratch_is_an_error(tmp_path, damage):
    piece = Folder(str(tmp_path)).write(table_of(10))
    (file,) = tmp_path.iterdir()
    data = file.read_bytes()
    file.write_bytes(data[:-1] + (bytes([data[-1] ^ 1]) if damage == "flip" else b""))
    with pytest.raises(OSError, match="is damaged"):
        piece.read()
