"""Seeing through the way that converters write one item of a list.

A Keras layer that is exported as a WHILE collects its outputs with
`concat(list[:i], item, list[i + 1:])`. Those slices change size from round to round, which would
force a loop to be unrolled. As one scatter, every round has the same shapes.
"""

import dataclasses

import numpy as np

from opweave.formats.circle.model import Operator, Subgraph, Tensor

SET_ITEM = "CONCATENATION into a list"
"""The code of an operator on `(list, index, item)`."""


def with_list_writes(subgraph: Subgraph) -> list[Operator]:
    """The subgraph's operators, with a `SET_ITEM` for each concatenation that amounts to one."""
    finder = _Finder({t: operator for operator in subgraph.operators for t in operator.outputs})
    return [finder.list_write(operator) or operator for operator in subgraph.operators]


def _is_all(tensor: Tensor | None, number: int) -> bool:
    """Whether a tensor is a constant of plain integers that all equal `number`."""
    if not tensor or tensor.type_name not in ("INT32", "INT64"):
        return False
    if tensor.quantization or tensor.is_stored_elsewhere:
        return False
    return isinstance(contents := tensor.contents, np.ndarray) and bool((contents == number).all())


@dataclasses.dataclass(frozen=True)
class _Finder:
    sources: dict[Tensor, Operator]

    def list_write(self, join: Operator) -> Operator | None:
        if join.code != "CONCATENATION" or len(join.inputs) != 3:
            return None
        before, item, after = join.inputs
        head, tail = self._inputs(before, "SLICE"), self._inputs(after, "SLICE")
        if not (len(head) == len(tail) == 3 and head[0] is tail[0] and item and _is_plain(join)):
            return None
        index, following = self._first(head[2], rest=-1), self._first(tail[1], rest=0)
        step = self._inputs(following, "ADD")
        is_next = len(step) == 2 and any(
            a is index and _is_all(b, 1) for a, b in (step, step[::-1])
        )
        one_item = item.shape.rank and item.shape[0] == 1 and not item.quantization
        if index and is_next and one_item and _is_all(head[1], 0) and _is_all(tail[2], -1):
            return dataclasses.replace(join, code=SET_ITEM, inputs=(head[0], index, item))
        return None

    def _inputs(self, tensor: Tensor | None, *codes: str) -> tuple[Tensor | None, ...]:
        """The inputs of the operator that makes `tensor`, if it is one of `codes`."""
        source = tensor and self.sources.get(tensor)
        return source.inputs if source and source.code in codes and _is_plain(source) else ()

    def _first(self, vector: Tensor | None, rest: int) -> Tensor | None:
        """The scalar that a vector starts with, if its other elements all equal `rest`."""
        first, *others = self._inputs(vector, "CONCATENATION", "PACK") or [vector]
        first, *_ = self._inputs(first, "RESHAPE", "EXPAND_DIMS") or [first]
        is_scalar = first and first.shape.size == 1
        return first if is_scalar and all(_is_all(each, rest) for each in others) else None


def _is_plain(operator: Operator) -> bool:
    """Whether it has no activation and, if it joins, does so along the first axis."""
    return not any(getattr(operator.options, f, 0) for f in ("axis", "fusedActivationFunction"))
