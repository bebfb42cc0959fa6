"""examples/llama, against transformers."""

import json
import subprocess

import numpy as np
import pytest
import torch
import transformers as hf
from helpers import BUILD, run

SIZES = {
    "vocab_size": 1500,
    "hidden_size": 192,
    "intermediate_size": 330,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "initializer_range": 0.08,
    "eos_token_id": None,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama": lambda: hf.LlamaConfig(**SIZES, rope_parameters=LLAMA3, tie_word_embeddings=True),
    "linear": lambda: hf.LlamaConfig(
        **SIZES, rope_parameters={"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}, mlp_bias=True
    ),
    "mistral": lambda: hf.MistralConfig(**SIZES, sliding_window=64),
    "qwen2": lambda: hf.Qwen2Config(**SIZES),
    "qwen3": lambda: hf.Qwen3Config(**SIZES, head_dim=48),
}
PROMPT = list(range(5, 150, 4))


def save(name, folder):
    model = hf.AutoModelForCausalLM.from_config(CONFIGS[name]()).eval()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:  # gains and biases start as ones and zeros
                weight += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder, max_shard_size="1MB")
    return model


def generate(folder, prompt, *options):
    done = run("examples/llama", folder, *prompt, "--logits", folder / "logits.npy", *options)
    assert "traces: 1" in done.stderr
    return list(map(int, done.stdout.split())), torch.from_numpy(np.load(folder / "logits.npy"))


def logits_of(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([PROMPT + tokens[:-1]])).logits[0, -len(tokens) :].float()


def rounded(x, largest):
    groups = torch.nn.functional.pad(x, (0, -x.shape[-1] % 32)).unflatten(-1, (-1, 32))
    scales = groups.abs().amax(-1, keepdim=True) / largest
    return ((groups / scales).round() * scales).flatten(-2)[..., : x.shape[-1]]


def narrowed(model, precision):
    if precision == "bf16":
        return model.bfloat16()
    for weight in model.parameters():
        if weight.dim() == 2:
            weight.data = rounded(weight.data, 2 ** (int(precision) - 1) - 1)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0], 127))
    return model


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_agree_with_transformers(name, tmp_path):
    model = save(name, tmp_path)
    tokens, logits = generate(tmp_path, PROMPT, "--count", 6, "--precision", "f32")
    assert tokens == logits.argmax(1).tolist()
    torch.testing.assert_close(logits, logits_of(model, tokens), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "precision"), [("llama", "bf16"), ("qwen2", "8"), ("llama", "4")])
def test_fewer_bits_cost_what_they_cost_in_transformers(name, precision, tmp_path):
    model = save(name, tmp_path)
    tokens, logits = generate(tmp_path, PROMPT, "--count", 6, "--precision", precision)
    exact = logits_of(model, tokens)
    assert (logits - exact).norm() < 1.5 * (logits_of(narrowed(model, precision), tokens) - exact).norm()


@pytest.mark.parametrize("top_p", [0.3, 0.97])
def test_sampling_keeps_to_the_likeliest_tokens(top_p, tmp_path):
    save("llama", tmp_path)
    options = ("--count", 40, "--precision", "f32", "--temperature", 0.7, "--top-p", top_p)
    tokens, logits = generate(tmp_path, [7], *options)
    odds = (logits / 0.7).softmax(1)
    before = (odds * (odds > odds[range(40), tokens][:, None])).sum(1)
    assert top_p * 0.8 < before.max() < top_p + 1e-5
    assert generate(tmp_path, [7], *options)[0] == tokens
    assert generate(tmp_path, [7], *options, "--seed", 1)[0] != tokens


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"model_type": "gemma"}, [1], "not in the Llama family"),
        ({"hidden_size": "wide"}, [1], "wrong type for hidden_size"),
        ({"num_attention_heads": 0}, [1], "has 0 for num_attention_heads"),
        ({"intermediate_size": 64}, [1], "does not fit the shape of model.layers.0.mlp"),
        ({"num_hidden_layers": 3}, [1], "has no model.layers.2"),
        ({"num_hidden_layers": 1}, [1], "does not account for model.layers.1"),
        ({"rope_parameters": {"rope_type": "yarn"}}, [1], "yarn"),
        ({}, [1, "--count", 65], "only 64 positions"),
        ({}, [1500], "out of bounds"),
    ],
)
def test_a_folder_that_cannot_be_run_is_refused(changes, arguments, message, tmp_path):
    save("mistral", tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    command = [BUILD / "examples/llama", tmp_path, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert message in done.stderr
