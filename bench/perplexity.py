"""Prints the perplexity of distilgpt2 on a text: in transformers, and in Braze with weights in each precision.

python perplexity.py BRAZE_PERPLEXITY [TEXT_FILE]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import torch
import transformers

MODEL = "distilbert/distilgpt2"
WINDOW = 512


def main(program: str, text_file: str = "/usr/share/common-licenses/GPL-3") -> None:
    text = " ".join(Path(text_file).read_text(encoding="utf-8").split())
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt", verbose=False).input_ids[0]
    if len(tokens) < WINDOW:
        sys.exit(f"{text_file} has {len(tokens)} tokens, and a window takes {WINDOW}.")
    rows = tokens.unfold(0, WINDOW, WINDOW).contiguous()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    with torch.no_grad():
        losses = torch.stack([model(row[None], labels=row[None]).loss for row in rows])
    print(f"{len(rows)} windows of {WINDOW} tokens\n\n| Weights | Perplexity | With the embedding in `f32` |")
    print("| --- | ---: | ---: |")
    print(f"| `f32`, in transformers | {losses.mean().exp():.4f} | |", flush=True)
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, rows.numpy())
        folder = Path(huggingface_hub.hf_hub_download(MODEL, "model.safetensors")).parent
        subprocess.run([program, folder, file.name], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
