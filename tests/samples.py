"""Small seeded data sets, and the real ones where this machine has them."""

import numpy as np
import pytest
import zarr
from PIL import Image, ImageDraw
from scipy import sparse

from scripts import datasets


def blobs(n=240, d=8, classes=3, labels=4, seed=0, spread=1.5):
    """X, y with `labels` labelled rows a class, and the true classes."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(n) % classes)
    X = spread * rng.normal(size=(classes, d))[truth] + rng.normal(size=(n, d))
    y = np.full(n, -1)
    for label in range(classes):
        y[np.flatnonzero(truth == label)[:labels]] = label
    return X, y, truth


def sparse_blobs(n=240, d=40, **options):
    X, y, truth = blobs(n, d, **options)
    return sparse.csr_array(np.where(X > 0.8, X, 0)), y, truth


def sheet(n, d=12, seed=0):
    """A curved surface, which cells can cut with little overlap."""
    rng = np.random.default_rng(seed)
    return np.sin(rng.uniform(-1, 1, (n, 3)) @ rng.normal(size=(3, d)) + rng.normal(size=d))


def store(path, chunk=50, **arrays):
    """A data set as users write one, with plain zarr."""
    group = zarr.open_group(path, mode="w")
    for name, values in arrays.items():
        if sparse.issparse(values):
            matrix = group.create_group(name)
            matrix.attrs.update({"encoding-type": "csr_matrix", "shape": list(values.shape)})
            for part in ("data", "indices", "indptr"):
                matrix.create_array(part, data=getattr(values, part), chunks=(7 * chunk,))
        else:
            dtype = str if values.dtype.kind == "U" else values.dtype
            chunks = (chunk, *values.shape[1:])
            group.create_array(name, shape=values.shape, dtype=dtype, chunks=chunks)[:] = values
    return str(path)


def real(name):
    try:
        return datasets.load(name)
    except FileNotFoundError as error:
        pytest.skip(str(error))


def sentences():
    """Model-written texts on three topics, and those topics."""
    topics = {
        "weather": ["rain", "snow", "a storm", "wind", "sunshine", "frost"],
        "food": ["soup", "bread", "pasta", "cheese", "a salad", "a cake"],
        "sport": ["football", "tennis", "golf", "rugby", "cricket", "hockey"],
    }
    forms = {
        "weather": [
            "The forecast says {}",
            "Clouds will bring {} tomorrow",
            "Cold weather with {}",
        ],
        "food": ["A recipe for {}", "We ate {} for dinner", "Cooking {} in the kitchen"],
        "sport": ["The team won at {}", "A league match of {}", "The coach of our {} players"],
    }
    places = list(np.ndindex(3, 6))
    texts = [forms[name][i].format(words[j]) for i, j in places for name, words in topics.items()]
    return texts, np.array(list(topics) * len(places))


def drawings(folder, count=30):
    """Pictures of two shapes, two of each in their class's subfolder. Gives the shapes by path."""
    rng, shapes = np.random.default_rng(0), {}
    for at in range(count):
        picture, shape = Image.new("RGB", (48, 48), "white"), ("ellipse", "rectangle")[at % 2]
        box = [*rng.integers(2, 12, 2), *rng.integers(36, 46, 2)]
        getattr(ImageDraw.Draw(picture), shape)(box, fill=("red", "blue")[at % 2])
        name = f"{shape if at < 4 else 'unlabelled'}/{at}.{('png', 'jpg', 'webp')[at % 3]}"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / name)
        shapes[name] = shape
    return shapes


def cell_counts(seed):
    """Raw counts of three types of cell, with four labels each, and all cells' types."""
    import anndata
    import pandas as pd

    fixed, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    truth = np.array(["B", "NK", "T"])[types := np.arange(90) % 3]
    rates = fixed.lognormal(1, 1.2, 120) * fixed.lognormal(0, 0.6, (3, 120))
    counts = random.poisson(rates[types] * random.lognormal(0, 0.4, (90, 1))).astype(np.float32)
    labels = pd.Categorical(np.where(np.arange(90) < 12, truth, None))
    obs = pd.DataFrame({"label": labels}, [f"c{row}" for row in range(90)])
    var = pd.DataFrame(index=[f"g{gene}" for gene in range(120)])
    return anndata.AnnData(sparse.csr_matrix(counts), obs, var), truth
