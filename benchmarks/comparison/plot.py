"""Results as a picture: each ratio with its spread, beside its target. Needs matplotlib."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from .results import Result

COLORS = {"met": "tab:blue", "missed": "tab:orange", "measured": "tab:gray"}
TARGET_STYLE = {"marker": "|", "markersize": 12, "color": "black", "linestyle": ""}


def _label(result: Result) -> str:
    return f"{result.name} (cores busy)" if result.disturbed else result.name


def draw(results: Sequence[Result], title: str, path: Path) -> None:
    ratios = [result for result in results if result.unit == "x"]
    figure = Figure(figsize=(9, 1.8 + 0.25 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log")
    axes.axvline(1, color="lightgray")
    for line, result in enumerate(ratios):
        if result.figures is None:
            where = axes.get_yaxis_transform()
            axes.text(0.01, line, result.status, va="center", transform=where)
            continue
        value, color = result.figures.value, COLORS[result.status]
        axes.plot([value.min, value.max], [line, line], color=color)
        axes.plot(value.median, line, "o", color=color)
        if result.target:
            axes.plot(result.target.bound, line, **TARGET_STYLE)
    axes.set_yticks(range(len(ratios)), [_label(result) for result in ratios])
    axes.set_ylim(max(len(ratios), 1) - 0.5, -0.5)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("ratio, median and range; more is better for Yoke")
    axes.grid(alpha=0.3)
    figure.suptitle(title, fontsize="small", parse_math=False)
    keys = [
        Line2D([], [], marker="o", color=color, label=status)
        for status, color in COLORS.items()
    ]
    keys.append(Line2D([], [], label="target", **TARGET_STYLE))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    figure.savefig(path)
