"""The command `scripts/fit_constants`."""

import json
import subprocess
import sys
from pathlib import Path

import click
import numpy as np

from scalefme import fitted
from scripts import suite
from scripts.benchmarks.common import in_parallel
from scripts.fitting import ablation, combination, interval

_HEAD = '''"""The coefficients that `scripts/fit_constants` derives from the development problems.

Do not edit them: run that script after any change to a source, a rule or a term.
"""
'''


def _rounded(value):
    if isinstance(value, dict):
        return {name: _rounded(part) for name, part in value.items()}
    return float(np.format_float_positional(value, 3, fractional=False))


def _write(**tables):
    vars(fitted).update(tables)
    names = "MEMBER_WEIGHTS", "GAINS", "ACCURACY"
    lines = [f"{name} = {json.dumps(_rounded(getattr(fitted, name)))}\n" for name in names]
    Path(fitted.__file__).write_text("\n".join([_HEAD, *lines]))
    subprocess.run([sys.executable, "-m", "ruff", "format", "-q", fitted.__file__], check=True)
    click.echo(f"Wrote {', '.join(tables)} into {fitted.__file__}")


@click.command()
@click.option("--only", type=click.Choice(["combination", "interval"]), help="Fit just this part.")
@click.option("--ablate", is_flag=True, help="Also show what each term gains on unseen problems.")
def main(only, ablate):
    """Derive the constants of the default decision, and then those of its interval."""
    if only != "interval":
        problems = in_parallel(combination.observe, suite.DEVELOPMENT)
        coefficients = combination.fit(problems)
        if ablate:
            ablation.of_combination(coefficients, problems)
        gains = {name: own for name, own in coefficients.items() if name != "members"}
        _write(MEMBER_WEIGHTS=coefficients["members"], GAINS=gains)
    if only != "combination":
        problems = in_parallel(interval.observe, suite.FOR_INTERVAL)
        if ablate:
            ablation.of_interval(problems)
        _write(ACCURACY=interval.fit(problems))


if __name__ == "__main__":
    main()
