"""Three well-known networks, each as a torch module and as an ONNX file of the same weights.

MiniLM is downloaded. The image networks have seeded random weights, with batch norm folded in.
"""

import tempfile
from pathlib import Path

import numpy as np

FOLDER = Path(tempfile.gettempdir(), "opweave-benchmarks")
NAMES = ["ResNet-18", "MobileNetV2", "MiniLM"]


def inputs_for(name, batch):
    rng = np.random.default_rng(batch)
    if name != "MiniLM":
        return [rng.standard_normal((batch, 3, 224, 224), np.float32)]
    tokens = rng.integers(1000, 30000, (batch, 128))
    return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]


def norm(gradients):
    """What can be compared, since a file may lay its weights out otherwise than the module does."""
    return np.sqrt(sum(np.square(np.asarray(each), dtype=float).sum() for each in gradients))


def onnx_file(name):
    if name == "MiniLM":
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    if not (path := FOLDER / f"{name}.onnx").exists():
        import torch

        FOLDER.mkdir(exist_ok=True)
        example = torch.from_numpy(inputs_for(name, 2)[0])
        torch.onnx.export(
            torch_module(name), (example,), path, dynamic_shapes=[{0: "batch"}], verbose=False
        )
    return path


def torch_module(name):
    import torch
    from torch import nn

    class Sum(nn.Module):
        def __init__(self, main, shortcut=None):
            super().__init__()
            self.main, self.shortcut = main, shortcut or nn.Identity()

        def forward(self, x):
            return self.main(x) + self.shortcut(x)

    class Encoder(nn.Module):
        def __init__(self):
            from transformers import AutoModel

            super().__init__()
            source = "sentence-transformers/all-MiniLM-L6-v2"
            self.bert = AutoModel.from_pretrained(source, add_pooling_layer=False)

        def forward(self, tokens, mask, kinds):
            return self.bert(tokens, mask, kinds).last_hidden_state

    def conv(inputs, outputs, side, stride=1, groups=1):
        layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, groups=groups)
        nn.init.kaiming_normal_(layer.weight)
        return layer

    def resnet():
        layers, width = [conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
        for wider in 64, 64, 128, 128, 256, 256, 512, 512:
            stride = wider // width
            main = nn.Sequential(conv(width, wider, 3, stride), nn.ReLU(), conv(wider, wider, 3))
            layers += [Sum(main, conv(width, wider, 1, 2) if stride > 1 else None), nn.ReLU()]
            width = wider
        return layers, width

    def mobilenet():
        layers = [conv(3, 32, 3, 2), nn.ReLU6(), conv(32, 32, 3, 1, 32), nn.ReLU6()]
        layers, width = [*layers, conv(32, 16, 1)], 16
        stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
        for wider, repeats, first_stride in stages:
            for stride in first_stride, *[1] * (repeats - 1):
                inner = 6 * width
                expand = conv(width, inner, 1), nn.ReLU6()
                filter_ = conv(inner, inner, 3, stride, inner), nn.ReLU6()
                block = nn.Sequential(*expand, *filter_, conv(inner, wider, 1))
                layers.append(Sum(block) if width == wider else block)
                width = wider
        return [*layers, conv(320, 1280, 1), nn.ReLU6()], 1280

    if name == "MiniLM":
        return Encoder().eval()
    torch.manual_seed(0)
    layers, width = resnet() if name == "ResNet-18" else mobilenet()
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000)
    return nn.Sequential(*layers, *head).eval()
