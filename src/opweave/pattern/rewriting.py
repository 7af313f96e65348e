"""The driver that applies rules to a graph until none applies."""

import contextlib
from collections import deque
from collections.abc import Collection, Generator, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from opweave.errors import Error, ValidationError
from opweave.ir import Graph, Node, Op, Value, name_scope
from opweave.ir.printing import is_automatic
from opweave.pattern.matching import canonical
from opweave.pattern.rules import Rule
from opweave.pattern.usage import Usage

# Replacements are rewritten as they are made, so sweeps only repeat when consumers have changed.
_MAX_SWEEPS = 64
_SPARE_DEPTH = 256

_Task: TypeAlias = Generator[Node, Sequence[Value], Sequence[Value]]
"""Rewrites a node. It yields each node that it adds, and is sent what that has become."""


class RewriteError(ValidationError):
    """A rule gave a replacement of another type, or rules never came to an end."""


class Firing(NamedTuple):
    """One use of a rule: its name, and the name of the value that it replaced."""

    rule: str
    value: str


def rewrite(graph: Graph, rules: Iterable[Rule] | Rule, log: list[Firing] | None = None) -> Graph:
    """Apply `rules` until none applies, in the bodies of control flow too.

    Nodes are visited from the inputs on, and the first rule that gives a replacement wins. A rule
    that loops is offered a chain once, at its last node. What fired is appended to `log`. If
    nothing did, the result is `graph` itself.
    """
    chosen = [rules] if isinstance(rules, Rule) else list(rules)
    for each in chosen:
        if not isinstance(each, Rule):
            raise ValidationError(f"expected a Rule, as @rule makes, but found {each!r:.80}")

    def to_fixed_point(graph: Graph) -> Graph:
        recent: deque[list[Firing]] = deque(maxlen=_MAX_SWEEPS // 4)
        for _ in range(_MAX_SWEEPS):
            sweep = _Sweep(graph, chosen)
            graph = sweep.run()
            if not sweep.fired:
                return graph
            recent.append(sweep.fired)
            if log is not None:
                log.extend(sweep.fired)
        raise _cycle([firing for fired in recent for firing in fired])

    return to_fixed_point(graph.map_bodies(to_fixed_point))


class _Sweep:
    """One pass over a graph, in topological order."""

    def __init__(self, graph: Graph, rules: Sequence[Rule]) -> None:
        self.fired: list[Firing] = []
        self._graph = graph
        self._rules = rules
        self._index({type(node.op) for node in graph.nodes})
        self._usage = Usage(graph)
        self._inside_chains = self._find_chains()

    def run(self) -> Graph:
        return self._graph.rebuild(self._visit) if any(self._by_root.values()) else self._graph

    def _index(self, classes: Collection[type[Op]]) -> None:
        """List the rules by root op, leaving out those that need an op that the graph lacks."""
        viable = [each for each in self._rules if each.pattern.may_occur_among(classes)]
        self._by_root = {
            cls: [each for each in viable if each.pattern.may_start_at(cls)] for cls in classes
        }

    def _rules_for(self, node: Node) -> Sequence[Rule]:
        if (cls := type(node.op)) not in self._by_root:
            self._index({cls, *self._by_root})
        return self._by_root[cls]

    def _find_chains(self) -> dict[Node, list[Rule]]:
        """The looping rules that can pass a node by, as it only feeds a longer match."""
        if not any(each.pattern.loops for rules in self._by_root.values() for each in rules):
            return {}
        covered: dict[Node, list[Rule]] = {}
        uses = self._usage.counts
        for node in reversed(self._graph.nodes):
            for each in self._rules_for(node):
                if each.pattern.loops and each not in covered.get(node, ()):
                    match = next(each.matches(node.outputs[0], uses), None)
                    for inner in match.nodes[1:] if match else ():
                        covered.setdefault(inner, []).append(each)
        return {
            node: rules
            for node, rules in covered.items()
            if sum(uses.get(value, 0) for value in node.outputs) == 1
        }

    def _visit(self, node: Node, inputs: tuple[Value, ...]) -> Sequence[Value]:
        rules = self._rules_for(node)
        if passed := self._inside_chains.get(node):
            rules = [each for each in rules if each not in passed]
        node = self._usage.reconnect(node, inputs)
        if not rules:
            return node.outputs

        # A replacement may be replaced in turn, to any depth, so the tasks have their own stack.
        tasks = [self._settle(node, rules)]
        result: Sequence[Value] | None = None
        while True:
            try:
                added = next(tasks[-1]) if result is None else tasks[-1].send(result)
            except StopIteration as finished:
                tasks.pop()
                result = outputs = tuple(finished.value)
                if not tasks:
                    return outputs
            else:
                tasks.append(self._settle(added, self._rules_for(added)))
                result = None
                if len(tasks) > len(self._graph.nodes) + _SPARE_DEPTH:
                    raise _cycle(self.fired[-_SPARE_DEPTH // 2 :])

    def _settle(self, node: Node, rules: Sequence[Rule]) -> _Task:
        outputs = list(node.outputs)
        for old in node.outputs:
            if old not in self._usage.counts or (new := self._fire(old, rules)) is None:
                continue
            moved: dict[Value, Value] = {}
            for added in self._usage.replace(old, new):
                inputs = tuple([moved.get(value, value) for value in added.inputs])
                settled = yield self._usage.reconnect(added, inputs)
                moved.update(zip(added.outputs, settled, strict=True))
            outputs[old.index] = moved.get(new, new)
        return outputs

    def _fire(self, old: Value, rules: Sequence[Rule]) -> Value | None:
        for each in rules:
            for match in each.matches(old, self._usage.counts):
                try:
                    with layer_scope(old):
                        new = each.apply(match)
                    if new is None or (new := _checked(old, new)) is old:
                        continue
                except Error as error:
                    raise error.at(f"{each} at {old.node}") from None
                self.fired.append(Firing(each.name, old.name))
                return new if self._usage.is_live(new.node) else _named_after(old, new)
        return None


def _checked(old: Value, new: object) -> Value:
    if not isinstance(new, Value):
        raise RewriteError(f"must return a value or None, but returned {new!r:.80}")
    if new.dtype != old.dtype or not old.shape.admits(new.shape):
        raise RewriteError(f"the replacement must be {old.type}, but is {new.type}")
    return canonical(new)


def layer_scope(value: Value) -> contextlib.AbstractContextManager[None]:
    """New nodes belong to the layer that they replace a part of, so that errors can name it."""
    layer = value.node.name.rpartition("/")[0] if is_automatic(value) else value.node.name
    return name_scope(layer) if layer else contextlib.nullcontext()


def _named_after(old: Value, new: Value) -> Value:
    node = new.node
    if is_automatic(old) or not is_automatic(new) or not node.op.pure or len(node.outputs) > 1:
        return new
    return Node(node.op, node.inputs, old.node.name, [old.name]).outputs[0]


def _cycle(fired: Sequence[Firing]) -> RewriteError:
    names = ", ".join(map(repr, sorted({firing.rule for firing in fired})))
    return RewriteError(f"these rules cycle, and keep firing at {fired[-1].value!r}: {names}")
