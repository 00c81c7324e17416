"""What users and their tools see of the library: docstrings, types, errors and messages."""

import ast
import doctest
import inspect
import logging
import re
import shutil
import sys
from pathlib import Path

import pytest

import scalefme
from scalefme import FME
from scalefme.cli.failures import with_flags
from scalefme.engine.build_id import _hash_of_source
from tests.fixtures.interface import public_objects
from tests.processes import call
from tests.samples import blobs

ROOT = Path(scalefme.__file__).parent
PUBLIC = dict(public_objects())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.cleandoc(PUBLIC[name].__doc__)
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    assert "Examples\n--------" in text and example.examples
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed


@pytest.mark.parametrize(
    "name", [n for n, v in PUBLIC.items() if inspect.isfunction(v) or hasattr(v, "fit")]
)
def test_the_docstring_lists_every_parameter(name):
    section = (
        inspect.cleandoc(PUBLIC[name].__doc__).partition("Parameters\n---")[2].split("\n\n")[0]
    )
    listed = {
        word
        for line in re.findall(r"^\w[^:\n]*", section, re.M)
        for word in line.strip().split(", ")
    }
    assert listed == set(inspect.signature(PUBLIC[name]).parameters)


@pytest.mark.slow
def test_type_checkers_see_the_public_names(tmp_path):
    (tmp_path / "program.py").write_text("import scalefme\nscalefme.FME(n_neighbors='many')\n")
    options = ["--config-file", ROOT.parent / "pyproject.toml", "--follow-imports=silent"]
    output = call(
        sys.executable, "-m", "mypy", *options, tmp_path / "program.py", status=1, cwd=ROOT.parent
    )
    assert 'Argument "n_neighbors" to "FME" has incompatible type' in output.stdout


def test_only_the_command_line_names_flags():
    library = (path for path in ROOT.rglob("*.py") if ROOT / "cli" not in path.parents)
    nodes = (node for path in library for node in ast.walk(ast.parse(path.read_text())))
    texts = [node.value for node in nodes if isinstance(getattr(node, "value", None), str)]
    assert len(texts) > 1000
    assert [text for text in texts if re.search(r"(^|[ (])--[a-z]", text)] == []


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("pass overwrite=True to go on", "pass --overwrite to go on"),
        ("use open_dataset(labels=...).", "use --label-column."),
        ("open_dataset(header=False) or open_dataset(skip_rows=2)", "--no-header or --skip-rows 2"),
        ("open_dataset(features='!a b')", "--features '!a b'"),
        ('mu must be "auto": raise max_iter.', '--mu must be "auto": raise --max-iter.'),
        ('Fit with out_of_sample="graph"', "Fit with --out-of-sample graph"),
        ("its weights, in 'max_iter' of a/max_iter.csv", None),
    ],
)
def test_the_command_line_words_arguments_as_flags(message, expected):
    assert with_flags(message) == (expected or message)


def test_a_bug_is_not_reported_as_a_mistake(command, monkeypatch):
    monkeypatch.setattr("scalefme.fme.fit.fit_sources", lambda *_: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        command("demo")


def test_progress_is_logged_and_printed_only_if_asked(caplog, capsys):
    X, y, _ = blobs()
    with caplog.at_level(logging.INFO, "scalefme"):
        FME().fit(X, y)
    assert "solve: done" in caplog.text and not capsys.readouterr().err
    FME(verbose=True).fit(X, y)
    assert capsys.readouterr().err.count("decide: done") == 1
    assert not logging.getLogger("scalefme").handlers


def test_a_changed_line_makes_another_build(tmp_path):
    shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    assert _hash_of_source(tmp_path / "copy") == _hash_of_source(ROOT)
    with open(tmp_path / "copy/solvers/pcg.py", "a") as file:
        file.write("_LEAST_FLOAT32_TOL = 1\n")
    assert _hash_of_source(tmp_path / "copy") != _hash_of_source(ROOT)


def test_no_folder_is_crowded():
    folders = [path.parent for path in ROOT.rglob("__init__.py")]
    assert max(sum(path.is_file() for path in folder.iterdir()) for folder in folders) <= 16


def test_every_public_function_of_the_classification_core_has_a_docstring():
    paths = [path for name in ("fme", "labelling") for path in (ROOT / name).rglob("*.py")]
    definitions = [
        (path.name, node)
        for path in paths
        for top in ast.parse(path.read_text()).body
        if isinstance(top, ast.FunctionDef | ast.ClassDef) and not top.name.startswith("_")
        for node in [top, *(top.body if isinstance(top, ast.ClassDef) else [])]
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
    ]
    assert len(definitions) > 200
    assert [
        f"{file}: {node.name}" for file, node in definitions if not ast.get_docstring(node)
    ] == []
