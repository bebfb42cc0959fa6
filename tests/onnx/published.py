"""Models that others have published, through `braze run` and as programs, beside ONNX Runtime."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from command import braze, run_file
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
# The last is the bound on the difference.
MODELS = {
    "minilm": (MINILM, "onnx/model.onnx", sentences, 1e-5),
    "minilm_quantized": (MINILM, "onnx/model_quantized.onnx", sentences, 5e-2),  # a tiny change moves a byte by a step
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", phonemes, 1e-3),
    "kokoro": (KOKORO, "onnx/model.onnx", styled_phonemes, 1e-3),
}


def cut_at_spectra(path, folder):
    """Makes each spectrum an output, and what reads it takes an input. Kokoro takes the angle of bins whose imaginary
    part is rounding noise, so two runs of ONNX Runtime with other options differ by a third after that."""
    model = onnx.load(path)
    spectra = [node for node in model.graph.node if node.op_type == "STFT"]
    for node in spectra:
        model.graph.input.append(onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, [None] * 4))
        node.output[0] += ".own"
        model.graph.output.append(onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None))
    if not spectra:
        return path, None
    onnx.save(model, folder / "cut.onnx")
    first = onnx.utils.Extractor(model).extract_model(
        [each.name for each in model.graph.input][: -len(spectra)], [node.output[0] for node in spectra]
    )
    return folder / "cut.onnx", onnxruntime.InferenceSession(first.SerializeToString())


def run_named(session, inputs):
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, inputs), strict=True))


def check(name, folder, lengths=(11, 40)):
    repository, file, make_inputs, bound = MODELS[name]
    path, up_to_spectra = cut_at_spectra(hf_hub_download(repository, file), folder)
    session = onnxruntime.InferenceSession(path)
    program = folder / "model.braze"
    start = time.perf_counter()
    braze("compile", path, "-o", program, "--target", "native")
    print(f"{name}: compiled in {time.perf_counter() - start:.1f} s")
    for inputs in map(make_inputs, lengths):
        if up_to_spectra:
            inputs |= {name.removesuffix(".own"): x for name, x in run_named(up_to_spectra, inputs).items()}
        expected = run_named(session, inputs)
        for source in (path, program):
            outputs, why_by_node = run_file(source, inputs, folder)
            assert not why_by_node, why_by_node
            for output, want in expected.items():
                assert outputs[output].shape == want.shape
                print(f"  {Path(source).suffix}: {output} {want.shape} differs by {difference(outputs[output], want):.1e}")
                assert difference(outputs[output], want) < bound


if __name__ == "__main__":
    for each in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as temporary:
            check(each, Path(temporary))
