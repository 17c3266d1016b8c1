"""Where to measure next, and how many rows it should take to tell models apart."""

from misspec.fitting.planning._plan import Plan, plan

__all__ = ["Plan", "plan"]
