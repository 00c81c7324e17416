"""Rows of several kinds, other languages and photographs, from their raw files."""

import io
import tempfile
import time
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

from scalefme import FME, open_dataset
from scalefme.engine.resources import local_threads
from scalefme.prepare.encoders import models
from scripts.benchmarks.common import header, logistic_regression, row, timed
from scripts.benchmarks.raw import by_forest, cell, scores
from scripts.datasets import FOLDER, accuracy, draw_labels, features, load

RAW = FOLDER / "raw"


def read(name, count=None):
    table = pd.read_csv(RAW / f"{name}.csv")[:count]
    return table, pd.factorize(table.pop("label"))[0]


def at_random(truth, count, seed):
    return np.where(np.random.default_rng(seed).permutation(len(truth)) < count, truth, -1)


def mean_accuracy(X, truth, draws, method=lambda X, y: FME().fit(X, y).labels_):
    return np.mean([accuracy(np.asarray(method(X, y)), truth, y) for y in draws])


@click.group()
def main():
    """Accuracy on the unlabelled rows, in percent."""
    warnings.simplefilter("ignore")


@main.command()
def wine():
    """At 40 / 150 / 500 random labels."""
    from scalefme.cli.main import cli

    table, truth = read("textcols_wine")
    with tempfile.TemporaryDirectory() as folder:
        line = ["convert", str(RAW / "textcols_wine.csv"), "-o", store := f"{folder}/wine.zarr"]
        cli([*line, "--quiet"], standalone_mode=False)
        whole = open_dataset(store).X.compute()
        for block in np.split(whole, [2, -384], axis=1):  # the peers get equal shares
            block /= np.sqrt(block.var(axis=0).sum())
        draws = [[at_random(truth, count, seed) for seed in range(5)] for count in (40, 150, 500)]
        cases = {
            "FME on the file": (store,),
            "FME on the text": (whole[:, -384:],),
            "FME on the other columns": (table.drop(columns="description"),),
            "Logistic regression on all": (whole, logistic_regression),
            "Random forest on all": (whole, by_forest),
        }
        header("Method", "40 / 150 / 500 labels")
        for name, (X, *method) in cases.items():
            row(name, cell(mean_accuracy(X, truth, own, *method) for own in draws))


def idle_blocks(count):
    rng = np.random.default_rng(0)
    return {
        "numbers": {f"idle {name}": rng.lognormal(size=count) for name in "abc"},
        "categories": {f"idle {n}": rng.choice(list("uvwxyz"[:n]), count) for n in (2, 6)},
        "text": {"idle": list(load("trec")[0][:count].astype(np.float32))},
    }


@main.command()
def idle():
    """What a block that says nothing costs, at 3 / 10 labels a class. Texts come as vectors."""
    problems = {}
    for name in ("text_products", "text_isear_emotion", "text_finance_sentiment", "text_hwu64"):
        table, truth = read(name, 1200)
        problems[name] = pd.DataFrame({"v": list(features(table))}), truth
    X, truth = load("fashion_r18")
    problems["fashion_r18"] = pd.DataFrame({"v": list(X[:1200].astype("f4"))}), truth[:1200]
    problems |= {name: read(name, 1200) for name in ("table_chile_vote", "table_hpc_jobs")}
    table = pd.read_csv(FOLDER / "segment.csv").sample(1200, random_state=0)
    problems["segment"] = table, pd.factorize(table.pop("class"))[0]
    header("Problem", "Alone", *(f"With idle {name}" for name in idle_blocks(1)))
    for name, (table, truth) in problems.items():
        draws = [[draw_labels(truth, count, seed) for seed in range(5)] for count in (3, 10)]
        tables = [table, *(table.assign(**more) for more in idle_blocks(1200).values())]
        alone, *others = (np.array([mean_accuracy(t, truth, d) for d in draws]) for t in tables)
        row(name, cell(alone), *(" / ".join(f"{d:+.1f}" for d in own - alone) for own in others))


def own_seconds(encode, inputs):
    """The library's own time on one core, as if it had every core."""
    from scalefme.prepare.encoders.torch_models import inference

    with inference():
        encode(inputs[:8])
        return timed(encode, inputs)[0] / local_threads()


@main.command()
def languages():
    """At 3 / 10 labels a class."""
    from sentence_transformers import SentenceTransformer

    header("File", "Default", "Rows a second", "tf-idf")
    for name in ("lang_zh_news", "lang_de_news"):
        table, truth = read(name)
        features(table[:50])
        seconds, X = timed(features, table)
        words = features(table, encoder="tfidf")
        found = (cell(scores(own, truth, draws=5)) for own in (X, words))
        row(name, next(found), round(len(X) / seconds), next(found))
        if name == "lang_zh_news":  # whose texts are short enough for the library to take whole
            encode = SentenceTransformer(models.MULTILINGUAL).encode
            ratio = seconds / own_seconds(encode, table["text"].tolist())
    print(f"Time over the library's own: {ratio:.2f}")


def photographs(folder, count):
    from PIL import Image

    flowers = np.load(RAW / "img_flowers.npz")
    pixels, clothes = load("fashion")
    sets = {
        "img_flowers": (
            [Image.open(io.BytesIO(data)) for data in flowers["jpeg"]],
            pd.factorize(flowers["labels"])[0],
        ),
        "Fashion-MNIST": (
            [Image.fromarray(own.reshape(28, 28)) for own in pixels[:count]],
            clothes,
        ),
    }
    for name, (pictures, truth) in sets.items():
        Path(folder, name).mkdir()
        for at, picture in enumerate(pictures):
            picture.save(Path(folder, name, f"{at}.png"))
        yield name, Path(folder, name), truth[: len(pictures)]


@main.command()
def pictures():
    """At 3 / 10 labels a class."""
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel

    header("Pictures", "Default", "Rows a second", "fast", "Rows a second")
    with tempfile.TemporaryDirectory() as folder:
        for name, path, truth in photographs(folder, 1600):
            cells = []
            few = pd.DataFrame({"path": [str(path / f"{at}.png") for at in range(256)]})
            for encoder in (None, "fast"):
                features(few[:4], encoder=encoder)
                seconds, X = timed(lambda: features(path, encoder=encoder))  # noqa: B023
                cells += [cell(scores(X, truth, draws=5)), round(len(X) / seconds)]
            row(name, *cells)
        model = AutoModel.from_pretrained(models.PICTURES)
        process = AutoImageProcessor.from_pretrained(models.PICTURES)

        def encode(paths):
            for first in range(0, len(paths), 16):
                opened = [Image.open(path).convert("RGB") for path in paths[first : first + 16]]
                model(**process(opened, return_tensors="pt"))

        start = time.perf_counter()
        features(few, encoder=models.PICTURES)
        seconds = time.perf_counter() - start
        print(f"Time over the library's own: {seconds / own_seconds(encode, [*few['path']]):.2f}")


if __name__ == "__main__":
    main()
