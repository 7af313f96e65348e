"""Cases for ops that work along axes. Any `Reduction` is covered by its trait."""

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ops import accumulation, normalization, reductions, sorting


@generates(reductions.Reduction)
def reduction(draw: OpDraw) -> OpCase:
    data = draw.tensor(draw.op_class.accepts)
    axes = draw.axes(data.ndim)
    return draw.case(data, axes[0] if len(axes) == 1 and draw.one_in(2) else axes)


@generates(accumulation.CumSum)
def cumulative_sum(draw: OpDraw) -> OpCase:
    data = draw.tensor("numeric", min_rank=1)
    return draw.case(data) if draw.one_in(4) else draw.case(data, draw.axis(data.ndim))


@generates(sorting.TopK1)
def top_k(draw: OpDraw) -> OpCase:
    data = draw.tensor("numeric", min_rank=1)
    index_type = draw.choice(["i32", "i64"])
    # A stable order needs something to be sorted by.
    stable = draw.attribute("sort") != "none" and draw.one_in(2)
    axis = draw.axis(data.ndim)
    return draw.case(
        data,
        draw.integer(min(data.shape[axis], 1), data.shape[axis]),
        axis=axis,
        index_element_type=index_type,
        stable=stable,
    )


@generates(normalization.Distribution)
def distribution(draw: OpDraw) -> OpCase:
    data = draw.tensor("float", min_rank=1)
    axis = draw.axis(data.ndim)
    return draw.case(data, axis=axis % data.ndim if draw.op_class.version == 1 else axis)


@generates(normalization.MVN6, normalization.NormalizeL2)
def normalization_over_axes(draw: OpDraw) -> OpCase:
    data = draw.tensor("float", min_rank=1)
    return draw.case(data, draw.axes(data.ndim), eps=draw.choice([0.01, 2.0]))


@generates(normalization.MVN0)
def spatial_normalization(draw: OpDraw) -> OpCase:
    return draw.case(draw.tensor("float", 3, 5), eps=draw.choice([0.01, 2.0]))


@generates(normalization.LRN)
def local_response(draw: OpDraw) -> OpCase:
    return draw.case(
        draw.tensor("float", 4, 4),
        draw.choice([[1], [2, 3], [3], [1, 2, 3]]),
        alpha=draw.choice([1, 0.1]),
        beta=draw.choice([0.5, 0.75]),
        bias=draw.choice([1, 2, 0.5]),
        size=draw.integer(1, 5),
    )


@generates(normalization.BatchNormInference5)
def batch_normalization(draw: OpDraw) -> OpCase:
    data = draw.tensor("float", min_rank=2)
    gamma, beta, mean = (draw.array(data.dtype, data.shape[1:2]) for _ in range(3))
    variance = draw.uniform(data.dtype, data.shape[1:2], 0.5, 4)
    first = (gamma, beta, data) if draw.op_class.version == 0 else (data, gamma, beta)
    return draw.case(*first, mean, variance, epsilon=draw.choice([1e-5, 0.5]))


@generates(normalization.GroupNormalization)
def group_normalization(draw: OpDraw) -> OpCase:
    dtype, groups = draw.dtype("float"), draw.integer(1, 3)
    channels = groups * draw.integer(1, 3)
    data = draw.array(dtype, [draw.size(2), channels, *draw.shape(0, 2)])
    scale, bias = (draw.array(dtype, [channels]) for _ in range(2))
    return draw.case(data, scale, bias, num_groups=groups, epsilon=draw.choice([0.01, 2.0]))
