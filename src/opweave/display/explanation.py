"""`explain`: what an op means, in general or in one case."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from opweave.display import accounts
from opweave.display.cases import draw_case
from opweave.display.page import Block, Code, Heading, Page
from opweave.display.probing import parameters_of
from opweave.display.summary import known_contents
from opweave.errors import EvaluationError, ValidationError
from opweave.ir import Constant, Node, Op, Value, constant
from opweave.ir.builder import Builder
from opweave.ir.printing import format_attributes
from opweave.markup import shortened


def explain(
    subject: str | Callable[..., Any] | Node | Value | tuple[Value, ...],
    inputs: Mapping[str, Any] | None = None,
    *,
    at: Sequence[int] | None = None,
) -> Page:
    """An account of an op, given by builder, class or name; or a picture of how a value is made.

    The picture comes from running the op. `inputs` holds arrays for the parameters that the value
    depends on, and samples stand in for the rest. `at` is the element of the result to follow.

    >>> ow.explain(ops.gather([10, 20, 30], [-1, 2, 5], 0))
    Gather-8
    ...
    result: i64[3]
      30 ([2])  30 ([2])  0 (fill)
    ...
    """
    if isinstance(subject, Node | tuple):
        values = subject.outputs if isinstance(subject, Node) else subject
        subject = values[0] if values and isinstance(values[0], Value) else subject
    if isinstance(subject, Value):
        return Page(_case(subject, {} if inputs is None else inputs, at))
    cls = _op_class(subject)
    if inputs is not None or at is not None:
        raise ValidationError(f"inputs and at go with a value, but {cls.label()} is an op")
    return Page(_account(cls))


def _op_class(subject: object) -> type[Op]:
    match subject:
        case str():
            return accounts.find_op(subject)
        case Builder():
            return subject.op_class
        case Op():
            return type(subject)
        case type() if issubclass(subject, Op):
            return subject
    if subject is constant:
        return Constant
    raise ValidationError(f"explain takes an op, its name or a value, but found {subject!r:.80}")


def _account(cls: type[Op]) -> Iterator[Block]:
    yield Heading(cls.label())
    yield from accounts.meaning(cls)
    yield from accounts.example_code(cls)
    value = accounts.example(cls)
    if value is not None and value.node.inputs and not parameters_of([value]):
        yield from draw_case(value, {})
    yield from accounts.usage(cls)
    yield from accounts.versions(cls)
    yield from accounts.formats(cls)


def _case(value: Value, inputs: Mapping[str, Any], at: Sequence[int] | None) -> Iterator[Block]:
    op = value.node.op
    if not isinstance(inputs, Mapping):
        raise ValidationError(f"inputs must be a dict by name, but is {type(inputs).__name__}")
    attributes = ", ".join(shortened(each, 48) for each in format_attributes(value.node))
    yield Heading(f"{op.label()}({attributes})" if attributes else op.label())
    yield from accounts.meaning(type(op))[:1]
    if not value.node.inputs:
        yield Code(repr(value))
        yield from known_contents(value)
        return
    names = [shortened(repr(v.name), 40) for v in parameters_of([value]) if v.name not in inputs]
    notes = [f"Random samples stand in for {', '.join(names)}."] if names else []
    try:
        yield from draw_case(value, inputs, at)
    except EvaluationError as error:
        raise EvaluationError("\n".join([str(error), *notes])) from None
    yield from notes
