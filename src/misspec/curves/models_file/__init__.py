"""A table, its rival curves and how to score them, as a TOML file."""

from misspec.curves.models_file._reading import fit_fields, fit_file, read_problem

__all__ = ["fit_fields", "fit_file", "read_problem"]
