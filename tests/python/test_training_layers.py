"""Layers whose gradients need more than PyTorch's decompositions, with the fallback off."""

import copy

import pytest
import torch
from helpers import strict
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import braze


def check_gradients(module, *arguments, compiled=None, **keywords):
    def outcome(run):
        results = tree_leaves(run(*arguments, **keywords))
        leaves = [*getattr(module, "parameters", list)(), *tree_leaves((arguments, keywords))]
        loss = sum((each * torch.arange(each.numel()).view(each.shape).cos()).sum() for each in results)
        return results, torch.autograd.grad(loss, [each for each in leaves if each.requires_grad])

    torch.testing.assert_close(outcome(compiled or strict(module)), outcome(module))


def real(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


RECURRENT = {
    "lstm": lambda: nn.LSTM(3, 4, 2, bidirectional=True),
    "projected": lambda: nn.LSTM(3, 4, bias=False, batch_first=True, proj_size=2),
    "gru": lambda: nn.GRU(3, 4, 2),
    "tanh": lambda: nn.RNN(3, 4, bidirectional=True),
    "relu": lambda: nn.RNN(3, 4, nonlinearity="relu"),
}


@pytest.mark.parametrize("name", RECURRENT)
def test_a_recurrent_layer(name):
    check_gradients(RECURRENT[name]().double(), real(5, 2, 3))


def test_an_lstm_is_a_loop_at_any_length():
    layer = nn.LSTM(3, 4).double()
    check_gradients(layer, real(6, 3), (real(1, 4), real(1, 4)))
    short, long = (braze.explain(layer, real(length, 2, 3)) for length in (4, 40))
    assert short.kernels == long.kernels


def test_dropout_between_recurrent_layers_is_drawn():
    layer, x = strict(nn.LSTM(3, 40, 2, dropout=0.5)), torch.randn(5, 2, 3)
    assert not torch.equal(layer(x)[0], layer(x)[0])


def test_recurrent_operators_run_in_pytorch_too():
    given, first, weights = real(3, 2, 8), [real(2, 2), real(2, 2)], [real(8, 2)]

    def run(given, h, c, weight):
        return tuple(torch.ops.braze.recur("lstm", True, given, [h, c], [weight], False))

    assert torch.autograd.gradcheck(run, (given, *first, *weights))


def test_packed_sequences_give_pytorchs_results():
    layer = nn.LSTM(3, 4).double()

    def run(x):
        return layer(nn.utils.rnn.pack_padded_sequence(x, [5, 2]))[0].data.tanh()

    check_gradients(run, real(5, 2, 3), compiled=torch.compile(run, backend="braze"))


def test_other_backends_still_leave_recurrent_layers_alone():
    with pytest.raises(Exception, match="RNN"):
        torch.compile(nn.LSTM(3, 4), backend="eager", fullgraph=True)(torch.randn(2, 3))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("settings", [{}, {"padding_idx": 2, "include_last_offset": True}])
def test_an_embedding_bag(mode, settings):
    bag = nn.EmbeddingBag(6, 3, mode=mode, **settings).double()
    bag.weight.data[1] = bag.weight.data[4]  # the first of equal maxima gets the gradient
    indices, offsets = torch.tensor([4, 1, 2, 2, 0, 5, 5, 3]), torch.tensor([0, 3, 3, 4, 8])
    check_gradients(bag, indices, offsets, **({"per_sample_weights": real(8)} if mode == "sum" else {}))
    check_gradients(copy.deepcopy(bag), indices.view(2, 4))


@pytest.mark.parametrize("dim", [0, 1, 2, None])
def test_weight_norm(dim):
    check_gradients(nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 3, 2).double(), dim=dim), real(2, 2, 5))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "how", [{"size": (4, 15)}, {"scale_factor": (0.37, 1.6)}, {"size": (1, 3), "align_corners": True}]
)
def test_antialiased_resizing(mode, how):
    check_gradients(lambda x: functional.interpolate(x, mode=mode, antialias=True, **how), real(2, 2, 13, 9))


@pytest.mark.parametrize("shape", [(2, 3, 9, 11), (3, 9, 11), (2, 2, 7, 8, 9)])
def test_fractional_pooling_takes_pytorchs_windows(shape):
    rank = 3 if len(shape) == 5 else 2
    pool = getattr(functional, f"fractional_max_pool{rank}d")
    samples = torch.rand(*(1, *shape)[-rank - 2 : -rank], rank, dtype=torch.float64)
    check_gradients(lambda x: pool(x, (2, 3, 2)[:rank], (4, 3, 5)[:rank], _random_samples=samples), real(*shape))
