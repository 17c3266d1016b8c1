"""What was recorded, and what is read from it: spikes, bursts, cycles and slow waves."""

from misspec.neuro.pyloric.rhythms._bursts import find_bursts
from misspec.neuro.pyloric.rhythms._cycles import cycle_features, cycle_table, pacemaker_of
from misspec.neuro.pyloric.rhythms._recording import Recording, checked_recording, unit_doubts
from misspec.neuro.pyloric.rhythms._rhythm import CellSummary, Rhythm, rhythm, summary_table
from misspec.neuro.pyloric.rhythms._spikes import Electrode, find_spikes
from misspec.neuro.pyloric.rhythms._trains import SpikeTrains
from misspec.neuro.pyloric.rhythms._waves import levels, swings

__all__ = [
    "CellSummary",
    "Electrode",
    "Recording",
    "Rhythm",
    "SpikeTrains",
    "checked_recording",
    "cycle_features",
    "cycle_table",
    "find_bursts",
    "find_spikes",
    "levels",
    "pacemaker_of",
    "rhythm",
    "summary_table",
    "swings",
    "unit_doubts",
]
