import doctest
import re
from pathlib import Path

import torch

import braze


def test_the_examples_of_the_backends_page_do_what_it_says():
    layer, x = torch.nn.Linear(3, 2), torch.ones(3)
    names = {"model": layer, "braze": braze}
    compiles, explains, registers = re.findall(r"```python\n(.*?)```", Path("docs/pytorch.md").read_text(), re.DOTALL)

    exec(compiles, names)
    torch.testing.assert_close(names["model"](x), layer(x))

    session = doctest.DocTestParser().get_doctest(explains.replace('File "example.py"', "File ..."), names, "", "", 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session) == (0, 2)

    exec(registers, names)
    arguments = torch.randn(2, 2), torch.randn(3, 2, 4), torch.randn(3, 4, 2)
    assert not braze.explain(torch.addbmm, *arguments).fallbacks
    torch.testing.assert_close(torch.compile(torch.addbmm, backend="braze")(*arguments), torch.addbmm(*arguments))
