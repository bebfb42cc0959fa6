import copy
import gc

import pytest
import torch
from torch import nn

import braze
from braze import _freezing

OPTIONS = {"freezing": True, "fallback": False}


def network():
    stem = [nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 3, groups=16)]
    model = nn.Sequential(*stem, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))
    model(torch.randn(4, 3, 8, 8))
    return model.eval()


def frozen(model, **settings):
    return torch.compile(model, backend="braze", options=OPTIONS, **settings)


@pytest.fixture(autouse=True)
def _no_copies_left():
    torch._dynamo.reset()
    gc.collect()
    _freezing._copies.clear()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_graphs_of_one_model_share_its_constants(mode):
    with mode():
        model = network()
        compiled = frozen(model)
        counts = set()
        for batch in (1, 2, 5, 3):
            x = torch.randn(batch, 3, 9, 7)
            torch.testing.assert_close(compiled(x), model(x))
            counts.add(len(_freezing._copies))
    assert len(counts) == 1
    assert counts.pop() >= 8


@torch.no_grad()
def test_another_module_of_the_same_class_gets_its_own_weights():
    x = torch.randn(2, 3, 8, 8)
    for _ in range(3):
        model = network()
        torch.testing.assert_close(frozen(model)(x), model(x))


@torch.no_grad()
def test_weights_that_are_loaded_or_changed_in_place_are_seen():
    model, x = network(), torch.randn(2, 3, 8, 8)
    compiled = frozen(model)
    for _ in range(6):
        torch.testing.assert_close(compiled(x), model(x))
        model.load_state_dict(network().state_dict())


@torch.no_grad()
def test_buffers_that_the_graph_writes_stay_live():
    model = network().train()
    twin, compiled = copy.deepcopy(model), frozen(model)
    for _ in range(3):
        x = torch.randn(4, 3, 8, 8)
        torch.testing.assert_close(compiled(x), twin(x))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_a_graph_with_gradients_is_not_frozen():
    model, x = network(), torch.randn(2, 3, 8, 8)
    got = torch.autograd.grad(frozen(model)(x).sum(), list(model.parameters()))
    torch.testing.assert_close(got, torch.autograd.grad(model(x).sum(), list(model.parameters())))
    assert not _freezing._copies


@torch.no_grad()
def test_constants_end_with_their_module():
    model = network()
    frozen(model)(torch.randn(2, 3, 8, 8))
    assert _freezing._copies
    del model
    torch._dynamo.reset()
    gc.collect()
    assert not _freezing._copies


@torch.no_grad()
def test_bf16_weights_are_frozen_too():
    model, x = nn.Linear(64, 40).bfloat16(), torch.randn(3, 64).bfloat16()
    torch.testing.assert_close(frozen(model)(x), model(x))
    assert len(_freezing._copies) == 2


def test_freezing_takes_only_true_or_false():
    with pytest.raises(Exception, match="`freezing`, each True or False") as raised:
        torch.compile(torch.sin, backend="braze", options={"freezing": 1})(torch.ones(2))
    assert isinstance(raised.value.inner_exception, braze.Error)
