"""The option that leaves the labels of unsure rows blank."""

from typing import Any

import click

from scalefme.errors import InputError

min_confidence_option = click.option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Leave the label blank below this confidence.",
)


def apply_min_confidence(
    model: Any, results: dict, least: float | None
) -> tuple[dict, dict[str, int], str]:
    """The results, and what to add to the summary and to its message."""
    from scalefme.io.export.columns import blank_below_confidence

    if least is None:
        return results, {}, ""
    if "confidence" not in results:
        raise InputError(f"{type(model).__name__} gives no confidence: leave out --min-confidence.")
    results, count = blank_below_confidence(results, model.classes_, least)
    return (
        results,
        {"n_blank": count},
        f" {count:,} are left blank, with confidence below {least:g}.",
    )
