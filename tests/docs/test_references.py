"""What the pages name exists, and the limits that they give are the code's."""

import builtins
import inspect
import re
import tomllib

import pytest
import yaml

import scalefme
from scalefme.cli.forking import LOCAL_MALLOC_SETTINGS
from scalefme.cli.main import cli
from scalefme.data import limits
from scalefme.data.sources import MOST_ROWS
from scalefme.factorization.target import MOST_LANDMARKS
from scalefme.io.export.writers import MOST_SHEET_ROWS
from scalefme.io.readers.tables.table_file import LONGEST_TEXT
from scalefme.spd.geometry.stack import MOST_CHANNELS
from scalefme.web.items import MOST_ROWS as MOST_ROWS_ON_THE_PAGE
from tests.docs.pages import PAGES, PATHS, ROOT, blocks, commands, prose, spans, table
from tests.fixtures.interface import interface, public_objects
from tests.samples import blobs

# These also name the flags of scripts, private code, and the entries of stores.
USERS_PAGES = sorted(PAGES.keys() - {"benchmarks.md", "development.md", "formats.md"})
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")
# Classes and parameters of other projects, placeholders, and columns of tables.
NOT_OURS = {"Client", "Covariances", "DaskCluster", "DaskJob", "Job", "LocalCluster", "Pipeline"}
NOT_OURS |= {"ConvergenceWarning", "NotFittedError", "kullback_sym", "save_npz", "storage_options"}
NOT_OURS |= {"Cat", "DATA", "given_label", "sample_id", "suggested_label"}
NOT_OURS |= {"order_date", "probability_cat", "second_confidence", "second_label", "seg_val"}
NOT_OURS |= {"Testing", "set_params", "digit_of", "disagrees_with_hint", "given_value"}
NOT_OURS |= {"suggested_value", "labelled_by", "labelled_at", "all_answers"}


@pytest.fixture(scope="module")
def known():
    """Such as "FME(n_neighbors)" and "scalefme fit fme --labels"."""
    return set(interface())


@pytest.fixture(scope="module")
def python_names(known):
    """Of public objects, their members and parameters, and the attributes that a fit sets."""
    X, y, _ = blobs()
    models = scalefme.FME(prepare="table").fit(X, y), scalefme.SLCF().fit(X, y)
    models += scalefme.MultiLabelFME().fit(X, y), scalefme.FMERegressor().fit(X, y)
    audit = models[0].audit(20)
    models += audit.certify(audit.predictions), models[0].watch(X)
    attributes = {name for model in models for name in vars(model)}
    words = {word for line in known if " " not in line for word in re.findall(r"\w+", line)}
    return words | attributes | {"fit_transform", "logeuclid_approx"}


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[name]):
        target = PATHS[name].parent / (path or name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("name", USERS_PAGES)
def test_the_flags_in_the_prose_exist(name, known):
    flags = {line.split()[-1] for line in known} | {"--help"}
    if name == "deployment.md":
        flags |= set(FLAG.findall((ROOT / "deploy/submit").read_text())) | {"--build-arg"}
    shown = {flag for span in spans(prose(name)) for flag in FLAG.findall(span)}
    assert {flag for flag in shown if flag.startswith("--")} <= flags


@pytest.mark.parametrize("name", USERS_PAGES)
def test_the_names_in_the_prose_exist(name, python_names):
    """Classes, attributes such as `labels_`, names such as `n_neighbors`, and `parameter=`."""
    pattern = r"(?:\w+\.)*([A-Z][a-z]\w+|[A-Z]{3,4}|[a-z]+_[a-z_]*|[a-z_]+(?==))(?:[(=].*)?"
    shown = {match[1] for span in spans(prose(name)) if (match := re.fullmatch(pattern, span))}
    assert shown - python_names - NOT_OURS - set(dir(builtins)) == set()


def test_each_command_takes_the_flags_shown_with_it(known):
    usages = [spans(usage)[0] for usage, _ in table("commands.md", "Command")]
    assert {usage.split()[0] for usage in usages} == set(cli.commands)
    # The examples in `console` blocks wait for a person, so no test runs them.
    lines = [line for n in PAGES for _, code in blocks(n, "console") for line in commands(code)]
    for line in usages + lines:
        command = "fit fme" if line.startswith("fit") else line.split()[0]
        assert {f"scalefme {command} {flag}" for flag in FLAG.findall(line)} <= known


def test_the_api_page_lists_every_public_name():
    listed = [span for names, *_ in table("api.md", "Name") for span in spans(names)]
    assert {name.partition(".")[0] for name in listed} | {"errors"} == set(scalefme.__all__)
    public = dict(public_objects())
    assert {name for name in listed if "." in name and "*" not in name} <= public.keys()


def test_the_errors_are_what_the_api_page_says():
    rows = table("api.md", "In `scalefme.errors`")
    bases = {name.strip("`"): base.strip("`") for name, base, _ in rows}
    assert {*bases, "ScalefmeError"} == set(scalefme.errors.__all__)
    for name, base in bases.items():
        parents = getattr(scalefme.errors, name).__bases__
        assert [parent.__name__ for parent in parents] == ["ScalefmeError", base]


def test_the_options_for_files_are_those_of_open_dataset():
    listed = {name for _, names, _ in table("files.md", "Flag") for name in spans(names)}
    assert listed | {"source"} == set(inspect.signature(scalefme.open_dataset).parameters)


def test_the_factorizations_have_the_defaults_in_their_table():
    for name, _, alpha, *_ in table("factorization.md", "Estimator"):
        assert getattr(scalefme, name.strip("`"))().alpha == (alpha if alpha == "auto" else 0)


def test_the_settings_of_the_chart_exist():
    values = yaml.safe_load((ROOT / "deploy/chart/values.yaml").read_text())
    shown = re.findall(r"(?:`|--set )(\w+)\.(\w+)[`=]", PAGES["deployment.md"])
    assert shown and [(group, key) for group, key in shown if key not in values[group]] == []


def test_the_readme_names_the_python_and_the_extras_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert f"Python {project['requires-python'].removeprefix('>=')} or newer" in prose("README.md")
    (everything,) = project["optional-dependencies"]["light"]
    listed = spans(re.search(r"leaves out the extras (.*?)\.", prose("README.md"))[1])
    assert everything == f"scalefme[{','.join(sorted(listed))}]"


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("README.md", f"{MOST_ROWS:,} rows"),
        ("README.md", f"{limits.MOST_FEATURES:,} features"),
        ("README.md", f"{limits.MOST_CLASSES:,} classes"),
        ("README.md", f"{limits.MOST_NEIGHBORS:,} neighbours"),
        ("README.md", f"{limits.MOST_COMPONENTS:,} components"),
        ("README.md", f"at most {limits.MOST_SHARED_BYTES // 8 // 10**6} million"),
        ("factorization.md", f"{limits.MOST_COMPONENTS:,} components"),
        ("factorization.md", f"{MOST_LANDMARKS:,} landmarks"),
        ("factorization.md", f"over {limits.MOST_SHARED_BYTES // 2**30} GiB"),
        ("files.md", f"up to {LONGEST_TEXT:,} characters"),
        ("commands.md", f"up to {MOST_SHEET_ROWS:,} rows"),
        ("labelling.md", f"up to {MOST_ROWS_ON_THE_PAGE:,} rows"),
        ("spd.md", f"D is at most {MOST_CHANNELS:,}."),
        *(("clusters.md", f"`{name}={value}`") for name, value in LOCAL_MALLOC_SETTINGS.items()),
    ],
)
def test_the_numbers_are_those_of_the_code(name, claim):
    assert f" {claim}" in prose(name)


def test_the_changelog_begins_with_this_version():
    versions = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert versions[0] == scalefme.__version__ and len(set(versions)) == len(versions)
    assert f"\nversion: {versions[0]}\n" in (ROOT / "CITATION.cff").read_text()
