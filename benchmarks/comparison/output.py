"""Results as a table and as JSON."""

import json
import textwrap
from dataclasses import asdict

from .results import Result, Spread

COLUMNS = "{:<30} {:<26} {:<8} {:<21} {}"
HEADING = COLUMNS.format("row", "median (min to max)", "target", "status", "against")
INDENT = " " * 4


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _spread(values: Spread, unit: str) -> str:
    median = _number(values.median) + (unit if unit == "x" else f" {unit}")
    if values.min == values.max:
        return median
    return f"{median} ({_number(values.min)} to {_number(values.max)})"


def status_of(result: Result) -> str:
    if result.figures and result.simulated:
        return f"{result.status}, simulated"
    return f"{result.status}, cores busy" if result.disturbed else result.status


def as_text(result: Result) -> str:
    """A line of the table, and below it the sides' own figures or the reason for none."""
    figures = result.figures
    line = COLUMNS.format(
        result.name,
        _spread(figures.value, result.unit) if figures else "",
        str(result.target or ""),
        status_of(result),
        result.against,
    )
    detail = figures.conditions if figures else result.reason
    if figures and figures.ours and figures.theirs:
        sides = (
            f"{_number(figures.ours.median)} against {_number(figures.theirs.median)}"
        )
        detail = f"{sides} {figures.unit}; {detail}"
    return f"{line.rstrip()}\n{textwrap.indent(detail, INDENT)}"


def as_json(result: Result) -> str:
    fields: dict[str, object] = {
        "name": result.name,
        "status": result.status,
        "against": result.against,
        "simulated": result.simulated,
        "unit": result.unit,
    }
    if result.target:
        fields["at_most" if result.target.at_most else "at_least"] = result.target.bound
    figures = result.figures
    if figures is None:
        return json.dumps(fields | {"reason": result.reason})
    value = figures.value
    fields |= {"value": value.median, "min": value.min, "max": value.max}
    fields |= {"conditions": figures.conditions, "cores_busy": result.disturbed}
    if figures.ours and figures.theirs:
        fields["yoke"] = asdict(figures.ours) | {"unit": figures.unit}
        fields["other"] = asdict(figures.theirs) | {"unit": figures.unit}
    return json.dumps(fields, allow_nan=False)
