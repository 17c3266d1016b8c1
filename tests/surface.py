"""The public surface, a line for each name: `python tests/surface.py` records what has been added to it."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

import typer

RECORD = Path(__file__).parent / "fixtures" / "surface.txt"
NAMESPACES = [
    f"misspec.{name}".rstrip(".")
    for name in (
        *("", "curves", "data", "diagnostics", "emd", "emdcmp", "flows", "neuro.population", "neuro.pyloric", "nn"),
        *("plot", "plot.flows", "plot.networks", "plot.population", "plot.pyloric", "report", "robustness", "study"),
    )
]
# Users receive the other classes as results, so those may gain fields.
BUILT_BY_USERS = {
    *("Losses", "Posterior", "Replication", "Curve", "Variation", "OrderedFlow", "Quadratic", "Recipe"),
    *("StochasticClassifier", "StochasticRegressor", "MesoscopicModel", "MicroscopicNetwork", "Network", "Recording"),
    *("Circuit", "CircuitModel", "InputNoise", "LPExperiment", "Neuron", "Synapse"),
}
# The other members of these classes serve the engine, and may change.
PROMISED_ALONE = {
    "Law": {"name", "arguments", "discrete", "positive", "loss", "cdf", "quantile"},
    "Outcomes": {
        *("from_distribution", "from_mixture", "from_chances", "y", "low", "high", "centre", "width", "name"),
        *("columns", "inputs", "labels", "series", "discrete", "censored", "zero", "chances", "classes"),
    },
}
# Records that have no public name, but whose members users read from a result.
PARTS_OF_RESULTS = {
    "misspec.Comparison.replications": "misspec.selection.verdict._forecast:Replications",
    "misspec.Comparison.windows": "misspec.selection.verdict._widths:WindowSensitivity",
    "misspec.curves.Improvement.trials": "misspec.curves.rivals._improvement:RemedyTrial",
}


def public_names():
    for namespace in NAMESPACES:
        module = importlib.import_module(namespace)
        for name in module.__all__:
            if not inspect.ismodule(member := getattr(module, name)):
                yield namespace, name, member


def current():
    """Each public name, member and command option, with its signature if it has one."""
    from misspec.cli import app

    surface = {}
    for namespace, name, member in public_names():
        if inspect.isclass(member):
            surface[f"{namespace}.{name}"] = signature(member) if name in BUILT_BY_USERS else ""
            parts = dict(members(member))
            surface |= {f"{namespace}.{name}.{part}": parts[part] for part in PROMISED_ALONE.get(name, parts)}
        else:
            surface[f"{namespace}.{name}"] = signature(member) if callable(member) else ""
    for path, home in PARTS_OF_RESULTS.items():
        surface |= {f"{path}.{part}": text for part, text in members(pkgutil.resolve_name(home))}
    for name, command in typer.main.get_command(app).commands.items():
        options = [option for parameter in command.params for option in parameter.opts if option.startswith("-")]
        surface |= {f"misspec {name} {option}": "" for option in options}
    return surface


def members(cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    yield from ((name, "") for name in fields if not name.startswith("_"))
    for base in [base for base in reversed(cls.__mro__) if base.__module__.startswith("misspec.")]:
        for node in ast.walk(ast.parse(inspect.getsource(base))):
            assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if assigned and ast.unparse(node.value) == "self" and not node.attr.startswith("_"):
                yield node.attr, ""
        for name in vars(base):
            # pydantic and scikit-learn add members of their own.
            if not name.startswith(
                ("_", "model_config", "model_fields", "model_computed_fields")
            ) and not name.endswith("_request"):
                member = getattr(cls, name, None)
                yield name, signature(member) if inspect.isroutine(member) and callable(member) else ""


def signature(function):
    def plain(parameter):
        literal = parameter.default is parameter.empty or isinstance(parameter.default, str | int | float | None)
        return parameter.replace(annotation=parameter.empty, default=parameter.default if literal else ...)

    parameters = [plain(p) for p in inspect.signature(function).parameters.values() if not p.name.startswith("_")]
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def recorded(record=RECORD):
    lines = (line.partition("(") for line in record.read_text(encoding="utf-8").splitlines())
    return {name: bracket + rest for name, bracket, rest in lines}


def breaks(old, new):
    """What a program that was written against the ``old`` surface could trip over in the ``new`` one."""
    for name, before in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif not before or not new[name]:
            if before != new[name]:
                yield f"{name} has changed between a call and a value"
        else:
            (old_order, old_defaults), (new_order, new_defaults) = arguments(before), arguments(new[name])
            if new_order[: len(old_order)] != old_order:
                yield f"{name} takes other positional arguments"
            for argument, default in old_defaults.items():
                if argument not in new_defaults or default not in (None, new_defaults[argument]):
                    yield f"{name} has lost {argument} or its default"
            for argument in new_defaults.keys() - old_defaults.keys():
                if new_defaults[argument] is None:
                    yield f"{name} demands {argument}"


def arguments(text):
    """The positional names, and each name's default as text: None if it has none."""
    parsed = ast.parse(f"def f{text}: pass").body[0].args
    positional = [*parsed.posonlyargs, *parsed.args]
    values = [None] * (len(positional) - len(parsed.defaults)) + parsed.defaults + parsed.kw_defaults
    defaults = {a.arg: v and ast.unparse(v) for a, v in zip(positional + parsed.kwonlyargs, values, strict=True)}
    defaults |= {star: "any" for star, present in (("*", parsed.vararg), ("**", parsed.kwarg)) if present}
    return [argument.arg for argument in positional], defaults


if __name__ == "__main__":
    surface = current()
    if problems := list(breaks(recorded(), surface)):
        raise SystemExit("\n".join(problems))
    RECORD.write_text("".join(f"{name}{text}\n" for name, text in sorted(surface.items())), encoding="utf-8")
