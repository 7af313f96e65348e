"""Quantized models of one operator, with random options, shapes and scales."""

from tests.formats.circle.quantized_cases import recurrent, weighted, weightless  # noqa: F401
from tests.formats.circle.quantized_cases.drawing import CASES, Coding, Draw, drawn

__all__ = ["CASES", "Coding", "Draw", "drawn"]
