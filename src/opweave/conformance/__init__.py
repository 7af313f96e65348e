"""Generated cases for every op, and the means to hold a backend to them.

`run` tests a backend on every op, `suite` does so from pytest, and `compare` finds the first tensor
of a model on which a backend differs. `cases` and `graphs` are Hypothesis strategies;
`sample_cases` and `sample_graphs` give the same cases from a seed.
"""

from opweave.conformance import families
from opweave.conformance.case import Case, OpCase
from opweave.conformance.choices import Difficulty, Draw
from opweave.conformance.comparison import Comparison, Deviation, Layer
from opweave.conformance.divergence import compare
from opweave.conformance.generators import OpDraw, generates, has_cases
from opweave.conformance.judging import Outcome, check
from opweave.conformance.report import Cell, Finding, Report
from opweave.conformance.running import run
from opweave.conformance.strategies import cases, graphs, sample_cases, sample_graphs
from opweave.conformance.testing import suite
from opweave.conformance.tolerances import difference

__all__ = [
    "Case",
    "Cell",
    "Comparison",
    "Deviation",
    "Difficulty",
    "Draw",
    "Finding",
    "Layer",
    "OpCase",
    "OpDraw",
    "Outcome",
    "Report",
    "cases",
    "check",
    "compare",
    "difference",
    "families",
    "generates",
    "graphs",
    "has_cases",
    "run",
    "sample_cases",
    "sample_graphs",
    "suite",
]
