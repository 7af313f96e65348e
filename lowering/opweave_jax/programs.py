"""Specialising a graph to the inputs of a call, and compiling it."""

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from opweave import (
    Array,
    EvaluationError,
    Graph,
    Node,
    Shape,
    TensorType,
    ValidationError,
    Value,
    collector,
)
from opweave.ir import dtypes
from opweave.kernels import HOST, NumPyKernels
from opweave.runtime import Interpreter, proven_in_range
from opweave.runtime.arguments import check_shapes, conformed
from opweave_jax.batches import Function, in_parts_when_mapped, one_row, over_rows
from opweave_jax.checks import enforce
from opweave_jax.kernels import JaxKernels
from opweave_jax.keys import with_next_key
from opweave_jax.library import NeedsDataError, is_traced
from opweave_jax.preparation import weights_in
from opweave_jax.products import Precision
from opweave_jax.sharding import with_automatic_sharding
from opweave_jax.streams import side_by_side
from opweave_jax.stretches import Cut, cut
from opweave_jax.symbols import SymbolicInterpreter, is_symbolic
from opweave_jax.tuning import tuned_jit
from opweave_jax.wide import with_wide_types

Supplies: TypeAlias = Mapping[str, Array]
Program: TypeAlias = Callable[[Supplies, Sequence[Array]], list[Array]]
"""From the arrays for a graph's `Supplied` nodes and its inputs, to its outputs."""

MAX_SPECIALIZATIONS = 64
"""How many compiled programs a model keeps. The least recently used makes way."""

# A graph's first few programs have its large constants compiled in, so that XLA can prepare them.
# That takes a few times their size for each program, so later ones share them as arguments.
_MAX_FROZEN_PROGRAMS, _MAX_FROZEN_BYTES = 4, 64 << 20

# An integer input up to this size that goes into a shape or a branch is compiled in by value.
_MAX_SETTING_SIZE = 8


class Specializer:
    """A program for any inputs that the graph allows. It compiles one for each kind of call."""

    def __init__(self, graph: Graph, constants: Supplies, precision: Precision) -> None:
        self.graph = graph
        self.constants = constants
        self.precision = precision
        concrete = graph.concrete | graph.leading_to(_steers)
        self._inputs = [(value, value.dtype, value in concrete) for value in graph.inputs]
        small = sum(each.nbytes for each in constants.values()) <= _MAX_FROZEN_BYTES
        self._freezes = itertools.repeat(small, _MAX_FROZEN_PROGRAMS)
        self._program = functools.lru_cache(MAX_SPECIALIZATIONS)(self._specialize)

    def __call__(self, supplies: Supplies, arguments: Sequence[Any]) -> list[Array]:
        arrays, signature = [], []
        for (value, dtype, decides), array in zip(self._inputs, arguments, strict=True):
            fits = isinstance(array, jax.Array) or (
                type(array) is np.ndarray and array.dtype == dtype
            )
            if not fits:
                array = conformed(
                    HOST, value, np.asarray(array) if hasattr(array, "dtype") else array
                )
            contents = _setting(value, array) if decides else None
            signature.append((array.shape, array.dtype, contents))
            arrays.append(array)
        return self._program(*signature)(supplies, arrays)

    def _specialize(self, *signature: tuple[tuple[int, ...], Hashable, Hashable]) -> Program:
        check_shapes(self.graph, [Shape(shape) for shape, _, _ in signature])
        types = [
            TensorType(value.dtype, shape)
            if setting is None
            else TensorType.of(np.array(setting, value.dtype).reshape(shape))
            for value, (shape, _, setting) in zip(self.graph.inputs, signature, strict=True)
        ]
        try:
            graph = self.graph.specialized(types, confirm=True)
        except ValidationError as error:
            raise EvaluationError(str(error)) from None
        symbolic = any(is_symbolic(shape) for shape, _, _ in signature)
        if not symbolic and (parts := cut(graph)):
            return self._sharing(_Staged(graph, parts, self.precision))
        row = one_row(self.graph, graph)
        if next(self._freezes, False):
            return _Compiled(graph, self.precision, row, self.constants)
        return self._sharing(_Compiled(graph, self.precision, row))

    def _sharing(self, program: Program) -> Program:
        shared = self._constants_on_device
        return lambda supplies, arrays: program({**shared, **supplies}, arrays)

    @functools.cached_property
    def _constants_on_device(self) -> Supplies:
        # The first call may come from inside a trace, which must not capture what is kept.
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return {key: jax.device_put(array) for key, array in self.constants.items()}


def _setting(value: Value, array: Array) -> tuple[int, ...] | None:
    short = array.ndim <= 1 and array.size <= _MAX_SETTING_SIZE
    if is_traced(array) or not short or dtypes.is_float(value.dtype):
        return None
    return tuple(conformed(HOST, value, np.asarray(array)).ravel().tolist())


def _steers(node: Node, position: int) -> bool:
    """Whether an input chooses a branch or counts iterations."""
    return bool(node.op.bodies) and node.op.input_at(position).role == "independent"


def _run(
    k: Any, graph: Graph, supplies: Supplies, arrays: Sequence[Array], **options: Any
) -> list[Array]:
    with k.scope():
        arrays = [conformed(k, *pair) for pair in zip(graph.inputs, arrays, strict=True)]
        symbolic = any(is_symbolic(array.shape) for array in arrays)
        interpreter = SymbolicInterpreter if symbolic else Interpreter
        return interpreter(k, dict(supplies), **options).run(graph, arrays)


def _run_eagerly(
    graph: Graph, precision: Precision, supplies: Supplies, arrays: Sequence[Array]
) -> list[Array]:
    """On the host, unless the caller is transforming the model."""
    if any(map(is_traced, [*arrays, *supplies.values()])):
        k = JaxKernels(precision=precision)
        with k.scope():
            return k.finish(_run(k, graph, supplies, arrays))
    on_host = jax.tree.map(np.asarray, (dict(supplies), list(arrays)))
    results = _run(NumPyKernels(), graph, *on_host)
    with jax.enable_x64(True):
        return [jax.numpy.asarray(each) for each in results]


class _Compiled:
    """One XLA computation. It may be a `row` graph's, mapped. `frozen` supplies are compiled in."""

    def __init__(
        self,
        graph: Graph,
        precision: Precision,
        row: Graph | None = None,
        frozen: Supplies | None = None,
    ) -> None:
        self.graph = graph
        self.precision = precision
        self.frozen = frozen or {}
        self.rules: list[str] = []
        traced = self._traced(graph) if row is None else over_rows(self._traced(row))

        @collector.paused()
        def model(supplies: Supplies, arrays: Sequence[Array]) -> Any:
            return with_automatic_sharding(traced, graph, supplies, arrays)

        self.jitted = with_wide_types(tuned_jit(model, graph), graph)
        if row is not None:
            self.jitted = side_by_side(self.jitted, graph.inputs[0].shape.static[0])

    def _traced(self, graph: Graph) -> Function:
        proven = proven_in_range(graph)

        def traced(supplies: Supplies, arrays: Sequence[Array]) -> tuple[list[Array], Array]:
            k = JaxKernels(precision=self.precision, weights=weights_in(supplies))
            results = _run(k, graph, {**self.frozen, **supplies}, arrays, proven=proven)
            self.rules = k.checks.rules
            with k.scope():
                return [k.place(each) for each in results], k.checks.broken if self.rules else None

        return in_parts_when_mapped(traced, graph)

    def __call__(self, supplies: Supplies, arrays: Sequence[Array]) -> list[Array]:
        try:
            results, broken = self.jitted(supplies, arrays)
        except NeedsDataError:
            # Somewhere in a body, out of the reach of `cut`. Under a trace this fails again.
            return _run_eagerly(self.graph, self.precision, {**self.frozen, **supplies}, arrays)
        if broken is None or not (is_traced(broken) or np.asarray(broken)):
            return list(results)
        if not is_traced(broken):
            # The slow way can also say which value it was.
            _run_eagerly(self.graph, self.precision, {**self.frozen, **supplies}, arrays)
        return enforce(self.rules, broken, results)


class _Staged:
    """Compiled stretches on either side of the nodes that need to see data."""

    def __init__(self, graph: Graph, parts: Cut, precision: Precision) -> None:
        head, barrier, tail = parts.parts
        self.inputs = graph.inputs
        programs: list[Program] = [
            _Compiled(head, precision),
            functools.partial(_run_eagerly, barrier, precision),
            Specializer(tail, {}, precision),
        ]
        self.stages = list(zip(programs, parts.reads, parts.writes, strict=True))

    def __call__(self, supplies: Supplies, arrays: Sequence[Array]) -> list[Array]:
        held = dict(zip(self.inputs, arrays, strict=True))
        for program, reads, writes in self.stages:
            results = program(supplies, [held[value] for value in reads])
            held.update(zip(writes, results, strict=True))
            supplies = with_next_key(supplies)
        return results
