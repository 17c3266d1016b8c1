"""The dimension, states and curvature of a recording, and whether a flow describes it better than simpler models.

    python examples/neural_manifold.py                  # simulates a bowl and a saddle in 12 channels
    python examples/neural_manifold.py spikes.csv --behaviour vx vy --condition target --trial trial --ignore time
    python examples/neural_manifold.py session.mat --activity Yte --behaviour Xte --condition Tte --states 4

Rows are time points and columns are channels. Names are columns of a table, or arrays of a .mat or .npz file.
"""

import argparse
import sys
import warnings
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from scipy.stats import ortho_group
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV

import misspec
from misspec import InputError
from misspec.flows import OrderedFlow


def simulate(rng):
    """Two states that take turns: a bowl and a saddle, of sectional curvature +0.25 and -0.25 at their centres."""
    plane = rng.normal(0, [1.0, 0.7], (4000, 2))
    saddle = np.arange(len(plane)) // 250 % 2
    height = (plane[:, 0] ** 2 + (1 - 2 * saddle) * plane[:, 1] ** 2) / 4
    points = np.column_stack([plane, height, 8 * saddle]) @ ortho_group.rvs(12, random_state=rng)[:4]
    activity = points + rng.normal(0, 0.03, points.shape)
    return activity, pd.DataFrame(plane, columns=["u", "v"]), np.where(saddle, "saddle", "bowl"), None


def read_arrays(path):
    try:
        stored = loadmat(path) if path.suffix.lower() == ".mat" else np.load(path)
        if isinstance(stored, np.ndarray):
            return {path.stem: stored}
        return {key: stored[key] for key in stored if not key.startswith("__")}
    except (ValueError, IndexError, EOFError, NotImplementedError, MatReadError, BadZipFile) as error:
        raise InputError(f"cannot be read ({error}). Save plain arrays; in MATLAB, with -v7.") from None


def numbers(values, name):
    """The values as a table of finite numbers. An array's columns are called name[0], name[1] and so on."""
    if isinstance(values, np.ndarray):
        if values.ndim not in (1, 2):
            raise InputError(f"{name!r} has the shape {values.shape}. Reshape it to (time points, columns).")
        values = pd.DataFrame(values).rename(columns=lambda column: f"{name}[{column}]")
    table = pd.DataFrame(values)
    converted = table.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(~np.isfinite(converted.to_numpy()))[:1]:
        raise InputError(
            f"{table.index.name or 'row'} {table.index[row]}, column {table.columns[column]!r} holds "
            f"{str(table.iat[row, column])!r}, not a number. Mend it, or pass a column that is no channel to --ignore."
        )
    return converted.reset_index(drop=True)


def read(options):
    """The activity, a table of behaviour, and for each row its condition and its trial, or None."""
    arrays = options.file.suffix.lower() in (".mat", ".npz", ".npy")
    source = read_arrays(options.file) if arrays else misspec.data.read_table(options.file)
    described = [*options.behaviour, *filter(None, [options.condition, options.trial])]
    for name in [*described, *options.ignore, *options.activity]:
        if name not in source:
            raise InputError(f"there is no {name!r} among {list(source)}.")
    chosen = options.activity or [name for name in source if name not in described + options.ignore]
    if not chosen or (arrays and len(chosen) > 1 and not options.activity):
        raise InputError(f"choose the activity among {list(source)} with --activity.")
    lengths = {name: len(np.atleast_1d(source[name])) for name in chosen + described}
    if len(set(lengths.values())) > 1:
        raise InputError(f"each array needs one row for each time point, but their rows number {lengths}.")

    def joined(names):
        return pd.concat([numbers(source[name], name) for name in names], axis=1) if names else pd.DataFrame()

    def labels(name):
        values = np.ravel(source[name])
        if len(values) != lengths[name] or pd.isna(values).any():
            raise InputError(f"{name!r} must hold one label in every row.")
        return values

    activity = joined(chosen)
    for name, values in activity.items():
        if values.is_monotonic_increasing and values.nunique() > 3:
            raise InputError(f"{name!r} only rises, like a time or a row number. Pass it to --ignore or --trial.")
    return activity, joined(options.behaviour), *(name and labels(name) for name in (options.condition, options.trial))


def show(title, table):
    text = table.to_string(float_format="{:.3g}".format)
    print("", title, text.replace("\x1b", r"\x1b"), sep="\n")  # labels from a file must not steer the terminal


def relate_to_behaviour(flow, activity, behaviour, test):
    kept = min(4, flow.n_ordered_)
    codes = {"flow": flow.transform(activity)[:, :kept], "PCA": PCA(kept).fit(activity[~test]).transform(activity)}
    correlations, explained = {}, {}
    for model, code in codes.items():
        for axis in range(kept):
            correlations[model, axis + 1] = behaviour[test].corrwith(pd.Series(code[:, axis])).abs()
            readout = LinearRegression().fit(code[~test, : axis + 1], behaviour[~test])
            explained[model, axis + 1] = readout.score(code[test, : axis + 1], behaviour[test])
    show("|r| of each dimension with behaviour, on the test rows", pd.DataFrame(correlations))
    show("R² of behaviour from the first dimensions, on the test rows", pd.Series(explained).unstack())
    if flow.n_states > 1:
        show("Mean behaviour in each state", behaviour.groupby(flow.predict(activity)).mean().rename_axis("state"))


def main(options):
    rng = np.random.default_rng(options.seed)
    activity, behaviour, condition, trial = read(options) if options.file else simulate(rng)
    n_states = options.states or (1 if options.file else 2)
    # Neighbouring time points are alike, so whole blocks are set aside for the test and count as one observation.
    blocks = np.arange(len(activity)) // options.block if trial is None else pd.factorize(trial)[0]
    test = blocks % 4 == 3
    if not test.any():
        raise InputError(
            f"{len(activity)} rows make fewer than 4 blocks or trials. Use a lower --block, without --trial."
        )
    training = activity[~test]
    flow = OrderedFlow(n_states=n_states, n_starts=options.starts, random_state=rng)
    flow.fit(training, groups=blocks[~test])
    print(f"{len(training)} rows to fit and {test.sum()} to test, in {flow.means_.shape[1]} channels.")

    errors = flow.reconstruction(activity[test])
    show(f"Squared error per channel on the test rows; dimension {errors.dimension}", errors.table.T)
    if len(behaviour):
        relate_to_behaviour(flow, activity, behaviour, test)
    if condition is not None and n_states > 1:
        states = flow.predict(activity)
        shared = adjusted_mutual_info_score(condition[test], states[test])
        counts = pd.crosstab(states, condition, rownames=["state"], colnames=["condition"])
        show(f"Rows by state and condition; adjusted mutual information on the test rows {shared:.2f}", counts)
    dimension = min(errors.dimension or 2, flow.n_ordered_)
    # From here on each result prints its own doubts.
    warnings.simplefilter("ignore", misspec.MisspecWarning)
    curvatures = [flow.curvature(state, dimension=dimension) for state in range(n_states)]
    print("", *curvatures, sep="\n")

    sizes = np.unique(np.geomspace(1, flow.means_.shape[1] - 1, 12).astype(int))
    rivals = {
        "probabilistic PCA": GridSearchCV(PCA(svd_solver="full"), {"n_components": sizes}),
        "factor analysis": FactorAnalysis(flow.n_ordered_),
        "Gaussian mixture": GridSearchCV(
            GaussianMixture(n_states, random_state=options.seed), {"covariance_type": ["diag", "tied", "full"]}
        ),
    }
    models = {"flow": flow} | {name: flow.rival(rival, training) for name, rival in rivals.items()}
    print("", misspec.compare(models, activity[test], groups=blocks[test], rng=rng), sep="\n")

    if options.out:
        misspec.flows.save(flow, options.out / "flow", overwrite=options.overwrite)
        plots = misspec.plot.flows
        figures = {
            "reconstruction": plots.reconstruction(errors),
            "latents": plots.latents(flow, activity, colour=condition, name="condition"),
            "manifold": plots.manifold(flow, activity, dimension=dimension),
            "curvature": plots.curvature(curvatures),
            "training": plots.training(flow),
        }
        for name, figure in figures.items():
            figure.savefig(options.out / f"{name}.png")
        misspec.report.write(flow, options.out / "report.html", activity)
        print(f"\nThe flow, its plots and report.html are in {options.out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, help="a table, or a .mat, .npz or .npy file")
    parser.add_argument(
        "--activity", nargs="+", default=[], help="the channels; by default all that is not named below"
    )
    parser.add_argument("--ignore", nargs="+", default=[], help="columns that are no channels, such as the time")
    parser.add_argument("--behaviour", nargs="+", default=[], help="numbers to relate to the latent dimensions")
    parser.add_argument("--condition", help="labels to relate to the states")
    parser.add_argument("--trial", help="labels of the rows that are set aside together; replaces --block")
    parser.add_argument("--states", type=int, help="the number of states (1; 2 in the simulation)")
    parser.add_argument("--starts", type=int, default=3, help="independent fits (3)")
    parser.add_argument("--block", type=int, default=20, help="neighbouring rows that depend on each other (20)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a folder for the fitted flow, its plots and its report")
    parser.add_argument("--overwrite", action="store_true", help="replace a flow that is already in that folder")
    options = parser.parse_args()
    if options.block < 1:
        parser.error("--block must be at least 1")
    if options.out and (options.out / "flow").exists() and not options.overwrite:
        parser.error(f"{options.out} already holds a flow; choose another folder or pass --overwrite")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
            main(options)
    except (InputError, OSError) as error:
        place = f"{options.file}: " if options.file and str(options.file) not in str(error) else ""
        parser.exit(2, f"{place}{error}\n")
