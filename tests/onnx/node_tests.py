"""The node tests of the installed onnx package, whose inputs and outputs are tensors of Braze's dtypes."""

import argparse
import collections
import copy
import os
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from command import DTYPES, RefusedError, run_file
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

ELEMENT_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(each)) for each in DTYPES.values()}
SMALL = 16  # elements of an input that may be a shape or an option


def collect():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    return [
        case
        for case in cases
        if all(
            each.type.tensor_type.elem_type in ELEMENT_TYPES
            for each in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def to_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check_draws(case, inputs, outputs):
    """The expected numbers are NumPy's own, so these are held to what any draw must satisfy."""
    if "bernoulli" in case.name:
        assert np.isin(outputs[0], (0, 1)).all()
        return
    scaled = inputs[0] / (1 - inputs[1])
    is_kept = outputs[1] if len(outputs) > 1 else outputs[0] != 0
    np.testing.assert_allclose(outputs[0], scaled * is_kept, rtol=case.rtol)
    assert abs(is_kept.mean() - (1 - inputs[1])) < 0.25


def is_closer_than_expected(case, inputs, outputs, expected):
    """Whether each output is at least as near to the model's result in float64 as the expected one is."""
    model = copy.deepcopy(case.model)
    for attribute in (each for node in model.graph.node if node.op_type == "Cast" for each in node.attribute):
        if attribute.name == "to" and attribute.i in (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT):
            attribute.i = onnx.TensorProto.DOUBLE
    for value in model.graph.node:
        if value.op_type == "Constant" and value.attribute[0].t.data_type == onnx.TensorProto.FLOAT:
            value.attribute[0].t.CopyFrom(
                onnx.numpy_helper.from_array(to_array(value.attribute[0].t).astype(np.float64))
            )
    wide = {
        each.name: x.astype(np.float64) if x.dtype.kind == "f" else x
        for each, x in zip(model.graph.input, inputs, strict=True)
    }
    exact = ReferenceEvaluator(model).run(None, wide)
    return all(
        np.linalg.norm(ours - x) <= np.linalg.norm(theirs - x)
        for x, ours, theirs in zip(exact, outputs, expected, strict=True)
    )


def judge(case, has_constants=False, options=()):
    """With constants, each small input after the first is an initializer, as in the models that people export."""
    inputs, expected = ([to_array(each) for each in values] for values in case.data_sets[0])
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feed = {each.name: x for each, x in zip(model.graph.input, inputs, strict=True)}
    for name in list(feed)[1:] if has_constants else ():
        if feed[name].size <= SMALL:
            model.graph.initializer.append(onnx.numpy_helper.from_array(feed.pop(name), name))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        try:
            named, why_by_node = run_file(Path(folder, "model.onnx"), feed, Path(folder), *options, OMP_NUM_THREADS="1")
            outputs = [named[each.name] for each in model.graph.output]
            if "bernoulli" in case.name or ("training_dropout" in case.name and inputs[1] != 0):
                assert [(x.dtype, x.shape) for x in outputs] == [(x.dtype, x.shape) for x in expected]
                check_draws(case, inputs, outputs)
            else:
                Runner.assert_similar_outputs(expected, outputs, case.rtol, case.atol)
        except RefusedError as error:
            return "refused", str(error).rpartition("model.onnx: ")[2]
        except AssertionError as error:
            is_close = "Not equal to tolerance" in str(error) and is_closer_than_expected(
                case, inputs, outputs, expected
            )
            return "nearer to exact" if is_close else "wrong", " ".join(str(error).split())[:300]
    return ("passed node by node", why_by_node) if why_by_node else ("passed", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--constants", action="store_true", help="make the small inputs initializers")
    given = parser.parse_args()
    cases = [case for case in collect() if not given.names or any(name in case.name for name in given.names)]
    counts = collections.Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for case, (verdict, why) in zip(cases, pool.map(lambda case: judge(case, given.constants), cases), strict=True):
            counts[verdict] += 1
            if why:
                print(f"{verdict}: {case.name}: {why}", flush=True)
    passed = counts["passed"] + counts["passed node by node"]
    print(f"{passed} of {len(cases)} pass ({passed / len(cases):.1%}): {dict(counts)}")
    return counts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main())
