"""`Op`: the one class that holds everything about an operation."""

import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from numpy.typing import NDArray

from opweave.errors import ValidationError
from opweave.ir.attributes import attribute_types, coerce
from opweave.ir.inputs import Input, declared_inputs
from opweave.ir.interval import Limit
from opweave.ir.tensor_type import TensorType
from opweave.kernels import Kernels

if TYPE_CHECKING:
    from opweave.ir.graph import Graph


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Op:
    """An operation with its attributes, apart from any use of it in a graph.

    Every subclass is a frozen, keyword-only dataclass whose fields are the attributes. It defines
    `infer` and `compute`; the rest is optional. Calling an op on values builds a node.
    """

    name: ClassVar[str]
    version: ClassVar[int | None] = None
    """The version in OpenVINO's opsets; None for an op from outside them."""

    signature: ClassVar[str | None] = None
    """The builder's arguments, where they are not just the inputs and then the attributes.

    `"node=data, axis"` takes `node` and `axis`, and passes `node` on as `data`.
    """

    commutative: ClassVar[bool] = False

    pure: ClassVar[bool] = True
    """Whether the outputs follow from the inputs alone, so that a node may be folded or shared."""

    rounds: ClassVar[bool] = True
    """Whether `compute` does arithmetic. If so, floats below 32 bits reach it as float32."""

    reads_contents: ClassVar[bool] = True
    """False for an op that only looks at shapes. It is given stand-ins, and runs on the host."""

    runs_graphs: ClassVar[bool] = False
    """Whether `compute` calls `k.run`, which only the interpreter provides."""

    places_inputs: ClassVar[bool] = False
    """Whether `compute` calls `k.place` itself, and so gets constants while they are in NumPy."""

    decodes: ClassVar[bool] = False
    """Whether the op, applied to a constant, can be the unpacking of a compressed weight."""

    codomain: ClassVar[tuple[float | None, float | None]] = (None, None)
    """A range that real results never leave, whatever the inputs."""

    settings: ClassVar[tuple[str, ...]] = ()
    """The inputs that configure the op. A constant that feeds one is not a weight."""

    omitted: ClassVar[tuple[str, ...]] = ()
    """The optional inputs that a builder fills with a zero if it is given later ones only."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        # A later version that has nothing to add to the account keeps its predecessor's.
        cls.__doc__ = cls.__doc__ or cls.__mro__[1].__doc__
        # Most classes add no field, and making a dataclass is much of the time that import takes.
        parents = cls.__bases__
        if inspect.get_annotations(cls) or len(parents) > 1 or parents == (Op,):
            dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        for name, annotation in attribute_types(type(self)).items():
            try:
                object.__setattr__(self, name, coerce(name, annotation, getattr(self, name)))
            except ValidationError as error:
                raise error.at(self.label()) from None

    def infer(self, *inputs: Any, **_: Any) -> TensorType | Sequence[TensorType]:
        """Validate the inputs' `TensorType`s and give the outputs'.

        It may ask for a rank or for contents without checking that they are known. If they are
        not, the node gets the result of `infer_unranked` instead.
        """
        raise NotImplementedError

    def infer_unranked(self, *inputs: TensorType) -> TensorType | Sequence[TensorType]:
        """The outputs' types when too little is known for `infer`."""
        return inputs[0].with_shape(None)

    def infer_contents(self, *inputs: Any, **_: Any) -> NDArray[Any] | list[NDArray[Any]] | None:
        """What is known of a small integer result, given inputs that are partly known."""
        return None

    def confirm(self, inferred: Sequence[TensorType], *inputs: Any, **_: Any) -> None:
        """Refuse the real `inputs` if they break what `infer` took on trust to give `inferred`."""

    def compute(self, k: Kernels, *inputs: Any, **_: Any) -> Any:
        """The op's meaning, in calls to `k.xp` and the kernels of `k`.

        It returns an array, or a sequence for several outputs. In a sequence, a function of no
        arguments stands for an output that is only worth computing if something uses it.
        """
        raise NotImplementedError

    def limits(self, *inputs: Any, **_: Any) -> Sequence[Limit]:
        """The ranges that inputs of these static types must lie in."""
        return ()

    def bounds(self, k: Kernels, *inputs: Any, **_: Any) -> Any:
        """An `Interval` for each output, given one for each input that is not static.

        None means that nothing is known, and stands for the whole range of the type.
        """
        return None

    @classmethod
    def declared_inputs(cls) -> tuple[Input, ...]:
        return declared_inputs(cls.compute)

    def input_at(self, position: int) -> Input:
        """The declaration that covers an input. The last one covers the rest if it is variadic."""
        declared = self.declared_inputs()
        return declared[position] if position < len(declared) else declared[-1]

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in attribute_types(type(self))}

    @property
    def bodies(self) -> dict[str, "Graph"]:
        """The attributes that are graphs."""
        op_class: type = type(self)
        names = _body_names(op_class)
        return {name: getattr(self, name) for name in names} if names else {}

    def fitted_bodies(self, *inputs: Any, **_: Any) -> dict[str, "Graph"]:
        """The bodies, declaring the shapes that they are given when the op has these inputs.

        A body runs on whatever it is given, so a pass cannot go by the shapes it was built with.
        """
        return self.bodies

    def replace(self, **attributes: Any) -> Self:
        """The same op with some attributes changed."""
        return type(self)(**self.attributes | attributes)

    @classmethod
    def label(cls) -> str:
        """The name and version, such as `Gather-8`."""
        return cls.name if cls.version is None else f"{cls.name}-{cls.version}"

    def __call__(self, *inputs: Any, name: str | None = None) -> Any:
        """Build a node. Returns its `Value`, or a tuple if it has several."""
        from opweave.ir.builder import build  # nodes are made of ops, so they are defined later

        return build(self, inputs, name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.attributes == other.attributes

    def __hash__(self) -> int:
        return hash((type(self), *self.attributes.values()))

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in self.attributes.items())
        return f"{self.label()}({attributes})"


@functools.cache
def _body_names(cls: type) -> list[str]:
    return [name for name, kind in attribute_types(cls).items() if hasattr(kind, "rebuild")]
