"""Models that others have published, through `braze run` and as programs, beside ONNX Runtime."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from command import braze, run_file, write_arrays
from huggingface_hub import hf_hub_download

RANDOM = np.random.default_rng(0)


def sentences(length):
    mask = (np.arange(length) < np.array([[length], [length - 3]])).astype(np.int64)
    return {"input_ids": RANDOM.integers(1000, 20000, mask.shape), "attention_mask": mask, "token_type_ids": mask * 0}


def phonemes(length):
    """With no noise, so that two runtimes draw nothing."""
    scales = np.array([0, 1, 0], np.float32)
    return {"input": RANDOM.integers(3, 100, (1, length)), "input_lengths": np.array([length]), "scales": scales}


def styled_phonemes(length):
    style = RANDOM.normal(0, 0.1, (1, 256)).astype(np.float32)
    return {"input_ids": RANDOM.integers(1, 170, (1, length)), "style": style, "speed": np.ones(1, np.float32)}


def difference(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# Kokoro's is of sines of long running sums. With and without its optimizer, ONNX Runtime differs by up to 8e-3 there.
SPECTRUM_BOUND = 2e-2
# The last is the bound on the difference.
MODELS = {
    "minilm": (MINILM, "onnx/model.onnx", sentences, 1e-5),
    "minilm_quantized": (MINILM, "onnx/model_quantized.onnx", sentences, None),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", phonemes, 1e-3),
    "kokoro": (KOKORO, "onnx/model.onnx", styled_phonemes, 1e-3),
}


def cut_at_spectrum(path, folder):
    """Makes the spectrum an output, and what reads it takes an input. Kokoro takes the angle of bins whose imaginary
    part is rounding noise, so two runs of ONNX Runtime with other options differ by a third after that."""
    model = onnx.load(path)
    places = [i for i, node in enumerate(model.graph.node) if node.op_type == "STFT"]
    if not places:
        return path, None
    (place,), helper = places, onnx.helper
    name, model.graph.node[place].output[0] = model.graph.node[place].output[0], "spectrum"
    model.graph.output.append(helper.make_tensor_value_info("spectrum", onnx.TensorProto.FLOAT, None))
    first = onnx.utils.Extractor(model).extract_model([each.name for each in model.graph.input], ["spectrum"])
    model.graph.input.append(helper.make_tensor_value_info("given", onnx.TensorProto.FLOAT, [None]))
    text = f"""g () => () {{
        zero = Constant <value_int = 0> ()  one = Constant <value_int = 1> ()  count = Size (spectrum)
        positions = Range (zero, count, one)  taken = Gather (given, positions)
        sizes = Shape (spectrum)  "{name}" = Reshape (taken, sizes) }}"""
    for i, node in enumerate(onnx.parser.parse_graph(text).node):
        model.graph.node.insert(place + 1 + i, node)
    onnx.save(model, folder / "cut.onnx")
    return folder / "cut.onnx", onnxruntime.InferenceSession(first.SerializeToString())


def run_named(session, inputs):
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, inputs), strict=True))


def bound_of_quantized(inputs, want):
    """A change in the last bit can move a byte by a step, after which two runs round apart. Each then lies as far from
    the model in floats as the other, so they are at most twice that apart."""
    (exact,) = onnxruntime.InferenceSession(hf_hub_download(*MODELS["minilm"][:2])).run(None, inputs)
    return 2 * difference(exact, want)


def check(name, folder, lengths=(11, 40)):
    repository, file, make_inputs, bound = MODELS[name]
    path, up_to_spectrum = cut_at_spectrum(hf_hub_download(repository, file), folder)
    session = onnxruntime.InferenceSession(path)
    program = folder / "model.braze"
    for inputs in map(make_inputs, lengths):
        if up_to_spectrum:
            inputs["given"] = up_to_spectrum.run(None, inputs)[0].ravel()
        if not program.exists():
            write_arrays(folder / "example.safetensors", inputs)
            start = time.perf_counter()
            braze("compile", path, folder / "example.safetensors", "-o", program, "--target", "native")
            print(f"{name}: compiled in {time.perf_counter() - start:.1f} s")
        expected = run_named(session, inputs)
        for source in (path, program):
            outputs, why_by_node = run_file(source, inputs, folder)
            assert not why_by_node, why_by_node
            for output, want in expected.items():
                assert outputs[output].shape == want.shape
                print(
                    f"  {Path(source).suffix}: {output} {want.shape} differs by {difference(outputs[output], want):.1e}"
                )
                limit = SPECTRUM_BOUND if output == "spectrum" else bound or bound_of_quantized(inputs, want)
                assert difference(outputs[output], want) < limit


if __name__ == "__main__":
    for each in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as temporary:
            check(each, Path(temporary))
