"""Every op means what OpenVINO, or else an oracle in `tests/ops/oracles`, says that it does."""

import numpy as np
from hypothesis import given

import opweave as ow
from opweave.conformance import OpCase, graphs
from opweave.conformance.tolerances import TOLERANCES
from opweave.ir import dtypes
from tests.ops.harness import assert_agree, every_op, results, scaled, some_cases
from tests.ops.oracles import SAFE_RANGE, oracle_for


def suits_the_cpu_plugin(case):
    """It can crash on empty tensors, assumes finite floats, and puts integers through float32."""
    most = next((n for kind, n in SAFE_RANGE.items() if isinstance(case.op, kind)), 2**6)
    return all(x.size and (abs(x.astype(np.float64)) < most).all() for x in case.inputs)


def with_operands(case, convert):
    roles = (case.op.input_at(i).role for i in range(len(case.arrays)))
    pairs = zip(roles, case.arrays, strict=True)
    return OpCase(case.op, [x.astype(convert(x.dtype)) if r == "operand" else x for r, x in pairs])


def in_32_bits(dtype):
    return dtypes.f32 if dtypes.is_float(dtype) else dtypes.i32 if dtype.kind in "iu" else dtype


def reference(openvino, case):
    try:
        return openvino.run(case.graph, case.inputs, "reference")
    except ow.UnsupportedError as error:
        if "no reference kernel" not in str(error):
            raise
    return None


def ask(openvino, case):
    """OpenVINO's results, or None if only the CPU plugin could give them and it is not to."""
    # Its kernels for narrow floats round every step, where ours round once.
    wide = with_operands(case, dtypes.working_type) if case.op.rounds else case
    if (expected := reference(openvino, wide)) or not suits_the_cpu_plugin(case):
        return expected
    # The plugin narrows wide types unasked, and saturates narrow integers that ought to wrap.
    plain = with_operands(case, in_32_bits)
    expected = reference(openvino, plain) or openvino.run(plain.graph, plain.inputs, "cpu")
    inexact = any(y.dtype.kind == "i" and (abs(y.astype("f8")) > 2**24).any() for y in expected)
    return None if inexact else expected


def assert_matches(actual, expected, context):
    """Like `assert_agree`, for an oracle that may have worked in another type."""
    if dtypes.is_integer(actual.dtype) and dtypes.is_float(expected.dtype):
        reals = np.clip(expected, *map(float, dtypes.extremes(actual.dtype)))
        near = abs(actual - reals) <= 0.5 + TOLERANCES["f32"] * (1 + abs(reals))
        assert actual.shape == expected.shape, context
        assert near.all(), f"{actual[~near][0]} is not the nearest to {reals[~near][0]}\n{context}"
    else:
        tolerance = max(TOLERANCES.get(dtypes.name(y.dtype), 0) for y in (actual, expected))
        assert_agree([actual], [expected.astype(actual.dtype)], context, tolerance)


def check_meaning(case, openvino):
    """Returns whether anything could vouch for the case."""
    if suits_the_cpu_plugin(case):  # both sides must see the same numbers
        rounded = [x.astype("f4").astype("f8") if x.dtype == "f8" else x for x in case.arrays]
        case = OpCase(case.op, rounded)
    expected = context = case
    with np.errstate(all="ignore"):
        while isinstance(expected, OpCase) and (oracle := oracle_for(expected)):
            context = f"{case}\nOpenVINO was not simply asked, because {oracle.why}"
            if oracle.complete:
                break
            expected = oracle.compute and oracle.compute(expected.op, *expected.arrays)
        if isinstance(expected, OpCase):
            try:
                expected = ask(openvino, expected)
            except ow.Error as error:
                error.add_note(str(context))
                raise
            if expected and oracle:
                oracle.complete(case.op, expected, *case.arrays)
        if expected is None:
            return False
        expected = expected if isinstance(expected, tuple | list) else [expected]
        for found, wanted in zip(results(case), expected, strict=True):
            assert_matches(found, np.asarray(wanted), context)
    return True


@every_op
def test_results_match_an_outside_oracle(op_class, openvino):
    cases = some_cases(op_class, 10) + some_cases(op_class, 4, difficulty="smooth", seed=1)
    assert sum(check_meaning(case, openvino) for case in cases) >= scaled(4)


@given(graphs())
def test_networks_match_openvino(openvino, case):
    assert_agree(results(case), openvino.run(case.graph, case.inputs), case, tolerance=1e-4)
