"""Pictures of population activity and of fitted population models."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from misspec._checks import Seed, integer, of_type, one_of
from misspec._errors import InputError
from misspec.neuro.population import Fit, MesoscopicModel, MicroscopicNetwork, Recording
from misspec.plot._style import COLOURS, GREY, label, line, new_figure

__all__ = ["activity", "estimates"]


def activity(
    data: Recording,
    models: MesoscopicModel | Fit | Mapping[str, MesoscopicModel | Fit | MicroscopicNetwork] | None = None,
    *,
    prediction: str = "free",
    width: float = 0.02,
    n_trials: int = 40,
    rng: Seed = None,
) -> Figure:
    """The recorded activity of each population against what models predict, after the burn-in, above the input.

    Parameters
    ----------
    prediction
        ``"free"``: the mean and the central 90 % of ``n_trials`` trials that see the input alone. ``"conditional"``:
        the expectation given all earlier recorded counts, which is what the likelihood scores.
    width
        Activity is averaged over windows of this many seconds.
    """
    of_type(data, "data", Recording)
    one_of(prediction, "prediction", ("free", "conditional"))
    n_trials, rng = integer(n_trials, "n_trials", minimum=2), np.random.default_rng(rng)
    named = models if isinstance(models, Mapping) else {} if models is None else {"model": models}
    observed, count = data.activity(width), len(data.sizes)
    times = data._window_means((np.arange(len(data.counts)) + 0.5) * data.dt, width)
    neuron_seconds = np.array([size * data.dt or np.nan for size in data.sizes.values()])

    figure, grid = new_figure(count + 1, size=(8, 1.8 + 1.9 * count), sharex=True, height_ratios=[2] * count + [1])
    *panels, bottom = grid[:, 0]
    for column, (axes, name) in enumerate(zip(panels, data.sizes, strict=True)):
        axes.plot(times, observed[:, column], color=GREY, linewidth=0.8, label="recorded")
        axes.set_ylabel(f"Activity of {label(name, longest=12)} (Hz)")
        if not data.sizes[name]:
            axes.text(0.5, 0.5, "No neuron was seen", transform=axes.transAxes, ha="center", color=GREY)
    for index, (name, given) in enumerate(named.items()):
        model = given.model if isinstance(given, Fit) else given
        if not isinstance(model, MesoscopicModel | MicroscopicNetwork):
            raise InputError(f"Model {name!r} is a {type(model).__name__}, not a MesoscopicModel.")
        if prediction == "free":
            trials = np.array([model.simulate(data, rng=stream).activity(width) for stream in rng.spawn(n_trials)])
            mean, (low, high) = trials.mean(axis=0), np.quantile(trials, [0.05, 0.95], axis=0)
            for column, axes in enumerate(panels):
                axes.fill_between(times, low[:, column], high[:, column], color=line(index)["color"], alpha=0.2, lw=0)
        elif isinstance(model, MesoscopicModel):
            mean = data._window_means(model.expected_counts(data), width) / neuron_seconds
        else:
            raise InputError(f"Model {name!r} is microscopic, and has no conditional prediction. Use 'free'.")
        for column, axes in enumerate(panels):
            axes.plot(times, mean[:, column], linewidth=1.4, label=label(name), **line(index))

    for column, (name, current) in enumerate(zip(data.sizes, data._window_means(data.current, width).T, strict=True)):
        dashes = ("-", "--", ":", "-.")[column % 4]
        bottom.plot(times, current, color="black", linestyle=dashes, linewidth=1, label=f"to {label(name, longest=12)}")
    bottom.set(xlabel="Time (s)", ylabel="Input (mA)")
    bottom.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    panels[0].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    if named:
        free = f"Mean and central 90 % of {n_trials} trials from the input alone"
        panels[0].set_title(free if prediction == "free" else "Expected from the recorded past", loc="left", size=10)
    for axes in panels:
        axes.set_ylim(bottom=0)
    return figure


def estimates(result: Fit, *, n_optima: int = 4) -> Figure:
    """The values at the best ``n_optima`` optima, with two errors each way. Hollow marks are undetermined.

    A positive parameter's bar is symmetric in its logarithm, and ends at a factor of 1,000.
    """
    if not isinstance(result, Fit):
        raise InputError(f"result must be what population.fit returns, not a {type(result).__name__}.")
    optima = result.optima[: integer(n_optima, "n_optima", maximum=len(COLOURS))]
    tables = [optimum.table for optimum in optima]
    by_kind = {kind: list(rows.index) for kind, rows in tables[0].groupby("kind", sort=False)}
    heights = [len(names) for names in by_kind.values()]
    height = 0.6 + 0.55 * len(heights) + (0.14 + 0.07 * len(optima)) * sum(heights)
    figure, grid = new_figure(len(by_kind), size=(7, height), height_ratios=heights)
    for axes, (kind, names) in zip(grid[:, 0], by_kind.items(), strict=True):
        for index, table in enumerate(tables):
            colour, own = COLOURS[index], table.loc[names]
            rows = np.arange(len(names)) + 0.8 * (index + 0.5) / len(optima) - 0.4
            axes.hlines(rows, own["low"], own["high"], color=colour)
            faces = [colour if determined else "white" for determined in own["determined"]]
            axes.scatter(own["value"], rows, s=22, facecolors=faces, edgecolors=colour, zorder=3)
        axes.set_yticks(range(len(names)), [label(name) for name in names])
        axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"{kind} ({own['unit'].iloc[0]})".removesuffix(" ()"))
        if own["unit"].iloc[0] != "mV" and 0 < 30 * axes.dataLim.x0 < axes.dataLim.x1:
            axes.set_xscale("log")
    for index, optimum in enumerate(optima):
        behind = optima[0].log_posterior - optimum.log_posterior
        title = f"optimum {index}" + (f", {behind:.1f} nats lower" if index else "")
        grid[0, 0].plot([], [], "o-", color=COLOURS[index], markersize=4.5, label=title)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, title="Value ± 2 errors; hollow if undetermined")
    return figure
