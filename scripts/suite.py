"""The problems on which constants are fitted, and those on which they are checked.

`scripts/fit_constants` sees only `DEVELOPMENT` and `MORE_LARGE`. No constant is fitted to
`HELD_OUT`, `STEEP` or `HELD_OUT_TABLES`. Only a "-large" problem has over 1,500 rows.
"""

import numpy as np

from scripts.datasets import FOLDER, features, keel, load, shifted

FITTED = [
    "umist",
    "yaleb",
    "mnist5k",
    "mnist5k-tail",
    "basehock",
    "trec",
    "goemotions",
    "segment",
    "segment-tail",
    "pbmc",
]
HELD_OUT = [
    "coil20",
    "pie27",
    "digits",
    "tdt2",
    "banking77",
    "banking77-tail",
    "sst2",
    "fashion_r18",
    "fashion_r18-tail",
    "spambase",
]
# Two classes hold 80% of the rows.
STEEP = [f"{name}-steep" for name in ("digits", "tdt2", "banking77", "fashion_r18", "coil20")]
# Raw tables. All but the first of each list are KEEL's.
FITTED_TABLES = ["table_chile_vote", "australian", "chess", "contraceptive", "magic", "marketing"]
FITTED_TABLES += ["penbased", "pima", "ring", "splice", "vehicle", "wdbc"]
HELD_OUT_TABLES = ["table_hpc_jobs", "titanic", "banana", "crx", "german", "mushroom", "phoneme"]
HELD_OUT_TABLES += ["satimage", "texture", "tic-tac-toe", "twonorm", "vowel"]
LARGE = ["fashion-large", "mnist5k-large", "trec-large", "magic-large", "shifted-large"]
DEVELOPMENT = [
    *FITTED,
    *FITTED_TABLES,
    *LARGE,
    *(f"{name}-steep" for name in ("mnist5k", "trec", "segment", "text_hwu64")),
    *(f"{name}-pair" for name in ("mnist5k", "trec", "goemotions", "pbmc")),
    *("umist-tail", "orl", "fashion", "fashion-tail", "spd_eth80", "spd_eeg_mi"),
    *("text_hwu64", "text_hwu64-tail", "text_products", "text_isear_emotion", "lang_de_news"),
    *("blobs", "blobs-tail", "moons", "circles", "islands"),
]
# Only for the interval, which must learn how much a sample understates, on data of every kind.
MORE_LARGE = [f"{name}-large" for name in ("goemotions", "blobs", "chess", "marketing")]
MORE_LARGE += [f"{name}-large" for name in ("penbased", "ring", "splice")]
FOR_INTERVAL = [*DEVELOPMENT, *MORE_LARGE]
_SHAPES = ("tail", "steep", "pair", "large")


def table(name):
    """A raw table as a frame without its labels, and its true classes."""
    import pandas as pd

    if name == "titanic":
        frame = pd.read_csv(FOLDER / "titanic.csv").rename(columns={"survived": "label"})
        frame = frame.drop(columns="rownames")
    elif name.startswith(("table_", "text_", "lang_")):
        frame = pd.read_csv(FOLDER / "raw" / f"{name}.csv")
    else:
        frame = keel(name)
    truth = pd.factorize(frame.pop("label"), sort=True)[0]
    return frame, truth


def _generated(name):
    from sklearn import datasets

    if name == "moons":
        return datasets.make_moons(1500, noise=0.08, random_state=0)
    if name == "circles":
        return datasets.make_circles(1500, noise=0.06, factor=0.6, random_state=0)
    if name == "islands":
        return datasets.make_blobs(600, 2, centers=30, cluster_std=0.15, random_state=0)
    return datasets.make_blobs(3000, 30, centers=6, cluster_std=12, random_state=0)


def _matrix_logarithms(matrices):
    values, vectors = np.linalg.eigh(matrices.astype(float))
    logarithms = vectors * np.log(values)[:, None] @ vectors.mT
    return logarithms[:, *np.triu_indices(matrices.shape[1])]


def read(name):
    """All rows of a data set as features, and their true classes."""
    if name == "pbmc":
        import anndata

        cells = anndata.read_h5ad(FOLDER / "pbmc_batches.h5ad")
        return cells.obsm["X_pca"], cells.obs["cell_type"].cat.codes.to_numpy()
    if name in ("segment", "spambase"):
        values = np.loadtxt(FOLDER / f"{name}.csv", delimiter=",", skiprows=1)
        X = values[:, :-1] - values[:, :-1].mean(axis=0)
        return X / np.maximum(X.std(axis=0), 1e-12), values[:, -1]
    if name in FITTED_TABLES + HELD_OUT_TABLES:
        frame, truth = table(name)
        return features(frame, kind="table"), truth
    if name.startswith(("text_", "lang_")):
        frame, truth = table(name)
        encoder = "tfidf" if name.startswith("lang_") else None
        return features(frame, kind="text", encoder=encoder), truth
    if name in ("blobs", "moons", "circles", "islands"):
        return _generated(name)
    if name == "shifted":
        pixels, truth = load("fashion")
        return shifted(pixels[-5000:]), np.tile(truth[-5000:], 25)
    X, truth = load(name)
    return _matrix_logarithms(X) if name.startswith("spd_") else X, truth


def problem(name, n_rows=1500):
    """X and its true classes. A "-tail" has sizes from 20 to 1, and a "-pair" two classes."""
    shape = next((shape for shape in _SHAPES if name.endswith(f"-{shape}")), "")
    name = name.removesuffix(f"-{shape}")
    if name == "shifted":  # in their order, so that the unmoved images come first
        return read(name)
    (X, y), rng = read(name), np.random.default_rng(0)
    classes = rng.permutation(np.unique(y))
    classes = classes[: 2 if shape == "pair" else 20 if shape or len(classes) > 70 else None]
    members = [rng.permutation(np.flatnonzero(y == label)) for label in classes]
    sizes = list(map(len, members))
    if shape == "tail":
        sizes = min(sizes[:3]) * np.geomspace(1, 1 / 20, len(classes))
    elif shape == "steep":
        members = sorted(members, key=len, reverse=True)[:8]
        sizes = min(len(members[1]), 0.4 * n_rows) * np.array([1, 1] + [1 / 12] * 6)
        sizes = sizes[: len(members)]
    members = [rows[: max(6, int(size))] for rows, size in zip(members, sizes, strict=True)]
    rows = rng.permutation(np.concatenate(members))[: 30_000 if shape == "large" else n_rows]
    rows = rows[np.isin(y[rows], [label for label in classes if (y[rows] == label).sum() > 1])]
    return X[rows].astype(float), np.unique(y[rows], return_inverse=True)[1]
