"""The keys of `--json`, a line for each: `python tests/json_keys.py` records those that have been added."""

import contextlib
import io
import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

FIXTURES = Path(__file__).parent / "fixtures"
RECORD = FIXTURES / "json-keys.txt"
SMALL = "--hidden 4 --epochs 2 --test-samples 8"
# In this order: later commands read the runs of earlier ones.
COMMANDS = {
    "formulas": "compare models.toml --criteria --sensitivity --c auto --jobs 1",
    "losses": "compare seen.csv --simulated made.csv --criteria",
    "calibrate": "calibrate models.toml --jobs 1",
    "train-classes": f"train images.npz --out classes --kl-weight 0.1 {SMALL}",
    "train-rival": f"train images.npz --out rival --objective vi --kl-weight 0.1 {SMALL}",
    "train-numbers": f"train numbers.csv --target y --out numbers --kl-weight 0.1 {SMALL}",
    "predict-classes": "predict classes images.npz --samples 8",
    "predict-numbers": "predict numbers numbers.csv --samples 8",
    "evaluate-classes": "evaluate classes --attack --epsilons 0,0.1 --corruptions --ood far.npy --examples 2",
    "evaluate-numbers": "evaluate numbers",
    "runs": "compare classes rival",
    "study": "study study.toml --out study --jobs 1",
    "demo": "demo",
    "check": "check bent.csv --y y --model line=a*x+b --start a=1,b=0",
    "improve": "compare bent.csv --y y --model line=a*x+b --model flat=b --start line.a=1,b=0 --improve",
    "replications": "compare bent.csv --y y --model line=a*x --model parabola=a*x**2 --start a=1 --replications run",
    "plan": "plan bent.csv --y y --model line=a*x --model parabola=a*x**2 --start a=1 --range x=0:2",
}
STUDY = """\
data = "images.npz"
objective = ["vi", "ml"]
hidden = [4]
epochs = 1
kl_weight = 0.1
seeds = 2
evaluate = { samples = 8, ood = "far.npy", attack = true, method = "fgsm", epsilons = [0, 0.1], examples = 4 }
"""


def write_inputs():
    shutil.copytree(FIXTURES / "models-v1", ".", dirs_exist_ok=True)
    rng = np.random.default_rng(0)
    for name in ("seen.csv", "made.csv"):
        pd.DataFrame(rng.exponential(size=(200, 2)) + np.array([0, 3]), columns=["a", "b"]).to_csv(name, index=False)
    labels = np.arange(200) % 2
    pixels = rng.integers(128, size=(200, 8, 8)) + 127 * labels[:, None, None]
    np.savez("images.npz", x=pixels.astype(np.uint8), y=labels)
    np.save("far.npy", rng.integers(256, size=(20, 8, 8), dtype=np.uint8))
    x = np.linspace(0, 2, 120)
    table = pd.DataFrame({"x": x, "y": x**2 + rng.normal(0, 0.1, x.size)})
    table.to_csv("numbers.csv", index=False)
    table.assign(run=np.arange(x.size) % 4).to_csv("bent.csv", index=False)
    Path("study.toml").write_text(STUDY, encoding="utf-8")


def current():
    """Run the commands in the working folder, and give the kind of value at each path of their results."""
    from misspec.cli import main

    write_inputs()
    found = {}
    for name, command in COMMANDS.items():
        out = io.StringIO()
        with contextlib.redirect_stdout(out), mock.patch("misspec.report.write"), contextlib.suppress(SystemExit):
            main([*command.split(), "--json"])
        result = json.loads(out.getvalue() or "{}")
        # Elsewhere in that result, the keys are the names of whichever rivals the remedies gave.
        for path, kind in kinds({"improve": result.get("improve")} if name == "improve" else result, name):
            found[path] = found.get(path, kind) if kind == "null" else kind
    return found


def kinds(value, path):
    names = {dict: "object", list: "list", str: "text", bool: "flag", int: "number", float: "number"}
    yield path, names.get(type(value), "null")
    if isinstance(value, dict):
        for key, part in value.items():
            yield from kinds(part, f"{path}.{key}")
    elif isinstance(value, list):
        for part in value:
            # Whether a list of warnings or names is empty depends on the draw.
            if isinstance(part, dict | list):
                yield from kinds(part, f"{path}[]")


def recorded():
    return dict(line.rsplit(" ", 1) for line in RECORD.read_text(encoding="utf-8").splitlines())


def breaks(old, new):
    """A key may not go, nor hold another kind of value. A value that is unknown or not finite is null."""
    for path, kind in old.items():
        if path not in new:
            yield f"{path} is gone"
        elif kind != new[path] and "null" not in (kind, new[path]):
            yield f"{path} was {kind} and is {new[path]}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        keys = current()
    if problems := list(breaks(recorded(), keys)):
        raise SystemExit("\n".join(problems))
    RECORD.write_text("".join(f"{path} {kind}\n" for path, kind in sorted(keys.items())), encoding="utf-8")
