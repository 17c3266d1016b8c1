"""The dimension, states and curvature of a recording, and whether a flow describes it better than simpler models.

    python examples/neural_manifold.py                  # simulates a bowl and a saddle in 12 channels
    python examples/neural_manifold.py spikes.csv --behaviour vx vy --condition target
    python examples/neural_manifold.py session.mat --activity Yte --behaviour Xte --condition Tte --states 4

Rows are time points and columns are channels. Names are columns of a table, or arrays of a .mat or .npz file.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.stats import ortho_group
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV

import misspec
from misspec.flows import OrderedFlow


def simulate(rng):
    """Two states that take turns: a bowl and a saddle, of sectional curvature +0.25 and -0.25 at their centres."""
    plane = rng.normal(0, [1.0, 0.7], (4000, 2))
    saddle = np.arange(len(plane)) // 250 % 2
    height = (plane[:, 0] ** 2 + (1 - 2 * saddle) * plane[:, 1] ** 2) / 4
    points = np.column_stack([plane, height, 8 * saddle]) @ ortho_group.rvs(12, random_state=rng)[:4]
    activity = points + rng.normal(0, 0.03, points.shape)
    return activity, pd.DataFrame(plane, columns=["u", "v"]), np.where(saddle, "saddle", "bowl")


def read(options):
    """The activity, a table of behaviour, and the condition of each row or None."""
    named = [*options.behaviour, *filter(None, [options.condition])]
    suffix = options.file.suffix.lower()
    if suffix in (".mat", ".npz", ".npy"):
        stored = loadmat(options.file) if suffix == ".mat" else np.load(options.file)
        source = {"": stored} if suffix == ".npy" else {key: stored[key] for key in stored if key[:2] != "__"}
        others = [key for key in source if key not in named]
        if options.activity is None and len(others) != 1:
            raise misspec.InputError(f"{options.file} holds {', '.join(source)}. Choose one with --activity.")
        named.append(options.activity or others[0])
    else:
        source = misspec.data.read_table(options.file)
    for name in named:
        if name not in source:
            raise misspec.InputError(f"{options.file} has no {name!r}. It holds {', '.join(source)}.")
    activity = source.drop(columns=named) if isinstance(source, pd.DataFrame) else source[named[-1]]
    if any(len(source[name]) != len(activity) for name in named):
        raise misspec.InputError(f"{options.file}: {', '.join(named)} must all have one row for each time point.")
    behaviour = {}
    for name in options.behaviour:
        columns = np.asarray(source[name], dtype=float).reshape(len(activity), -1).T
        behaviour |= {f"{name}[{i}]" if len(columns) > 1 else name: values for i, values in enumerate(columns)}
    return activity, pd.DataFrame(behaviour), np.ravel(source[options.condition]) if options.condition else None


def show(title, content):
    print(f"\n{title}\n{content.to_string(float_format='{:.3g}'.format) if hasattr(content, 'index') else content}")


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
    activity, behaviour, condition = read(options) if options.file else simulate(rng)
    n_states = options.states or (1 if options.file else 2)
    # Neighbouring time points are alike, so whole blocks are set aside for the test and count as one observation.
    blocks = np.arange(len(activity)) // options.block
    test = blocks % 4 == 3
    if not test.any():
        raise misspec.InputError(f"{len(activity)} rows make fewer than 4 blocks. Lower --block.")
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
        print(f"\nThe flow and its plots are in {options.out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, help="a table, or a .mat, .npz or .npy file")
    parser.add_argument("--activity", help="the array of activity; in a table it is every column not named below")
    parser.add_argument("--behaviour", nargs="+", default=[], help="numbers to relate to the latent dimensions")
    parser.add_argument("--condition", help="labels to relate to the states")
    parser.add_argument("--states", type=int, help="the number of states (1; 2 in the simulation)")
    parser.add_argument("--starts", type=int, default=3, help="independent fits (3)")
    parser.add_argument("--block", type=int, default=20, help="neighbouring rows that depend on each other (20)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a folder for the fitted flow and its plots")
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
    except (misspec.InputError, OSError) as error:
        parser.exit(2, f"{error}\n")
