"""Times llama.cpp on the shapes and the tokens of decoding.cpp, with random weights.

python llama_cpp_peer.py [135m | 1b ...] [f32 | bf16 | 8 | 4 ...]
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator

import gguf
import llama_cpp as cpp
import numpy as np

PROMPT, DECODED, ROUNDS, HEAD_WIDTH = 128, 32, 3, 64
# The vocabulary, width, hidden width, layers, heads and heads of keys.
SHAPES = {"135m": (49152, 576, 1536, 30, 9, 3), "1b": (128256, 2048, 8192, 16, 32, 8)}
TYPES = {"f32": "F32", "bf16": "BF16", "8": "Q8_0", "4": "Q4_0"}


def tensors_of(name: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    vocabulary, width, hidden, layers, heads, key_heads = SHAPES[name]
    queries, keys = heads * HEAD_WIDTH, key_heads * HEAD_WIDTH
    yield from {"token_embd": (vocabulary, width), "output_norm": (width,)}.items()
    layer = {
        "attn_norm": (width,),
        "attn_q": (queries, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, queries),
        "ffn_norm": (width,),
        "ffn_gate": (hidden, width),
        "ffn_up": (hidden, width),
        "ffn_down": (width, hidden),
    }
    yield from ((f"blk.{number}.{part}", shape) for number in range(layers) for part, shape in layer.items())


def write_model(path: str, name: str, precision: str) -> None:
    vocabulary, width, hidden, layers, heads, key_heads = SHAPES[name]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_vocab_size(vocabulary)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    kind, random = gguf.GGMLQuantizationType[TYPES[precision]], np.random.default_rng(0)
    for part, shape in tensors_of(name):
        if len(shape) == 1:
            writer.add_tensor(f"{part}.weight", np.ones(shape, np.float32))
        else:  # a few rows are converted and repeated, which is quicker and makes no difference to the speed
            rows = gguf.quantize(random.uniform(-0.02, 0.02, (64, shape[1])).astype(np.float32), kind)
            writer.add_tensor(f"{part}.weight", np.tile(rows, (shape[0] // 64, 1)), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tokens_a_second(path: str) -> tuple[float, float]:
    """In decoding, and in the prompt."""
    model = cpp.llama_model_load_from_file(os.fsencode(path), cpp.llama_model_default_params())
    settings = cpp.llama_context_default_params()
    settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
    settings.n_ctx = 256
    context = cpp.llama_init_from_model(model, settings)

    def seconds_for(count: int) -> float:
        tokens = (cpp.llama_token * count)(*range(count))
        start = time.perf_counter()
        if cpp.llama_decode(context, cpp.llama_batch_get_one(tokens, count)) != 0:
            sys.exit("llama.cpp could not decode.")
        cpp.llama_synchronize(context)
        return time.perf_counter() - start

    prompts, steps = [], []
    for _ in range(1 + ROUNDS):
        cpp.llama_memory_clear(cpp.llama_get_memory(context), True)
        prompts.append(seconds_for(PROMPT))
        steps += [seconds_for(1) for _ in range(DECODED)]
    cpp.llama_free(context)
    cpp.llama_model_free(model)
    return 1 / statistics.median(steps[DECODED:]), PROMPT / statistics.median(prompts[1:])


def chosen(names: Iterable[str]) -> list[str]:
    return [each for each in names if each in sys.argv] or list(names)


def main() -> None:
    cpp._logger.set_verbose(verbose=False)
    print("| Model | Weights | llama.cpp's decoding, tokens/s | Its prompt, tokens/s |\n| --- | --- | ---: | ---: |")
    for name in chosen(SHAPES):
        for precision in chosen(TYPES):
            with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
                write_model(file.name, name, precision)
                decoding, prompt = tokens_a_second(file.name)
            print(f"| {name} | {precision} | {decoding:.1f} | {prompt:.0f} |", flush=True)


if __name__ == "__main__":
    main()
