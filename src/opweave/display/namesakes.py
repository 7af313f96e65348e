"""Where the formats part ways on an op. Each importer keeps the meaning of its own format."""

from typing import NamedTuple


class Difference(NamedTuple):
    case: str
    openvino: str
    onnx: str
    tflite: str


class Namesakes(NamedTuple):
    """An op's counterparts in ONNX and in TFLite, and how they differ from it."""

    onnx: str
    tflite: str
    differences: tuple[Difference, ...]


def _row(onnx: str, tflite: str, *rows: tuple[str, str, str, str]) -> Namesakes:
    return Namesakes(onnx, tflite, tuple(Difference(*row) for row in rows))


_WRAPS = "counts from the end"
_NEGATIVE_INDEX = "a negative index", _WRAPS, _WRAPS, "error"
_LAYOUT = "layout", "channels first", "channels first", "channels last"

NAMESAKES = {
    "Gather": _row(
        "Gather",
        "GATHER",
        _NEGATIVE_INDEX,
        ("an index out of range", "zeros", "error", "error"),
        ("batch axes", "`batch_dims`", "none", "`batch_dims`"),
    ),
    "GatherND": _row("GatherND", "GATHER_ND", _NEGATIVE_INDEX),
    "ScatterNDUpdate": _row(
        "ScatterND",
        "SCATTER_ND",
        ("starts from", "`data`", "`data`", "zeros of a given shape"),
        ("a repeated index", "the last update wins", "the last update wins", "updates add up"),
        _NEGATIVE_INDEX,
    ),
    "Tile": _row(
        "Tile",
        "TILE",
        ("ranks that differ", "padded with leading ones", "error", "error"),
        ("a negative repeat", "empty", "error", "error"),
    ),
    "OneHot": _row(
        "OneHot",
        "ONE_HOT",
        ("a negative index", "`negative_indices_mode`", f"{_WRAPS} (opset 11 on)", "nothing is on"),
    ),
    "Slice": _row(
        "Slice",
        "SLICE",
        ("given by", "start, stop, step", "start, stop, step", "start and size"),
        ("a range past the end", "clipped", "clipped", "error"),
    ),
    "Reshape": _row(
        "Reshape",
        "RESHAPE",
        ("0 in the shape", "copies if `special_zero`", "copies unless `allowzero`", "is a size"),
    ),
    "Squeeze": _row("Squeeze", "SQUEEZE", ("a named axis is not 1", "it stays", "error", "error")),
    "TopK": _row(
        "TopK",
        "TOPK_V2",
        ("`k` exceeds the axis", "all of the axis", "error", "error"),
        ("picks", "greatest or least", "greatest or least", "greatest, on the last axis"),
    ),
    "Divide": _row(
        "Div",
        "DIV",
        ("integers round", "down, unless `m_pythondiv` is false", "toward zero", "toward zero"),
    ),
    "Mod": _row(
        "Mod",
        "FLOOR_MOD",
        ("has the sign of", "the dividend", "the divisor, unless `fmod`", "the divisor"),
    ),
    "Softmax": _row(
        "Softmax",
        "SOFTMAX",
        ("over", "`axis`", "`axis`; before opset 13, all from it on", "the last axis"),
        ("temperature", "none", "none", "`beta`"),
    ),
    "Convolution": _row(
        "Conv",
        "CONV_2D",
        _LAYOUT,
        ("filters", "[out, in, *window]", "[out, in, *window]", "[out, *window, in]"),
        ("bias", "a separate Add", "an input", "an input"),
        ("groups", "GroupConvolution", "`group`", "follow from the shapes"),
    ),
    "MaxPool": _row("MaxPool", "MAX_POOL_2D", _LAYOUT),
    "AvgPool": _row(
        "AveragePool",
        "AVERAGE_POOL_2D",
        _LAYOUT,
        ("padding counts", "unless `exclude_pad`", "if `count_include_pad`", "never"),
    ),
    "DepthToSpace": _row(
        "DepthToSpace",
        "DEPTH_TO_SPACE",
        _LAYOUT,
        ("varies slower", "by `mode`", "by `mode`; DCR is `blocks_first`", "the block"),
    ),
}
NAMESAKES["CheckedGather"] = NAMESAKES["Gather"]
NAMESAKES["CheckedSqueeze"] = NAMESAKES["Squeeze"]
