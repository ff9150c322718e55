"""The main figures as bars for the medians, with a line over each range."""

from statistics import median

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.contenders import ALL, OURS
from bench.report import MEASURES

SHOWN = ("up", "down", "cpu", "memory", "in_burst", "rest_calls")


def draw(race, count, file):
    figure = Figure(figsize=(10, 4), layout="constrained")
    figure.suptitle(f"{count:,} objects. Shorter is better.")
    for axes, measure in zip(figure.subplots(2, 3).flat, SHOWN, strict=True):
        for name in reversed(ALL):
            if values := [run[measure] for run in race.get(name, ()) if measure in run]:
                middle = median(values)
                spread = [[middle - min(values)], [max(values) - middle]]
                axes.barh(name, middle, xerr=spread, color="tab:blue" if name == OURS else "silver")
        axes.set_title(MEASURES[measure], fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
