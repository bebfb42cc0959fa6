"""Times whole models under PyTorch, and exports them for the engines that read ONNX.

python torch_models.py export FOLDER MODEL ...
python torch_models.py ENGINE DTYPE MODEL ...
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from harness import report_model

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x)[0]


def pretrained(name: str, kind: Any = hf.AutoModel) -> Any:
    return kind.from_pretrained(name, dtype=torch.float32)


def mobilenet() -> Any:
    """Its weights are random, so its error in bf16 means nothing on any engine."""
    model = hf.MobileNetV2Model(hf.MobileNetV2Config(tf_padding=False, initializer_range=0.2))
    for _ in range(20):  # gives batch norm the statistics of those weights
        model(torch.randn(2, 3, 64, 64))
    return model


def tokens(*shape: int) -> torch.Tensor:
    return torch.randint(1000, 20000, shape)


def image() -> torch.Tensor:
    return torch.randn(1, 3, 224, 224)


MODELS: dict[str, Callable[[], tuple[Any, torch.Tensor]]] = {
    "minilm_1x32": lambda: (pretrained(MINILM), tokens(1, 32)),
    "minilm_8x128": lambda: (pretrained(MINILM), tokens(8, 128)),
    "distilbert_1x128": lambda: (pretrained("distilbert/distilbert-base-uncased"), tokens(1, 128)),
    "vit_base_1": lambda: (pretrained("google/vit-base-patch16-224", hf.ViTForImageClassification), image()),
    "resnet50_1": lambda: (pretrained("microsoft/resnet-50", hf.ResNetForImageClassification), image()),
    "mobilenet_1": lambda: (mobilenet(), image()),
}


def make(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    model, x = MODELS[name]()
    return FirstOutput(model).eval(), x


def export(folder: Path, name: str) -> None:
    model, x = make(name)
    torch.onnx.export(model, (x,), folder / f"{name}.onnx", verbose=False)
    np.savez(folder / f"{name}.npz", input=x.numpy(), wanted=model(x).numpy())


def measure(engine: str, dtype: str, name: str) -> None:
    model, x = make(name)
    wanted = model(x).numpy()
    if dtype == "bf16":
        model, x = model.bfloat16(), x.bfloat16() if x.is_floating_point() else x
    torch._dynamo.reset()
    options: dict[str, Any] = {"freezing": True} | ({"fallback": False} if engine == "braze" else {})
    compiled = torch.compile(model, backend=engine, dynamic=False, options=options)
    report_model(name, lambda: lambda: compiled(x), lambda result: result.float().numpy(), wanted)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    action, argument, *names = sys.argv[1:]
    with torch.no_grad():
        for each in names:
            export(Path(argument), each) if action == "export" else measure(action, argument, each)
