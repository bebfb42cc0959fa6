"""The cases of layers_client.cpp against PyTorch's layers, optimizers and schedules, from the same weights."""

import pytest
import torch
from helpers import run
from safetensors.torch import load_file, save_file
from torch import nn, optim
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.optim import lr_scheduler
from torch.utils._pytree import tree_leaves

STEPS = 20


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.middle, self.head = nn.Embedding(5, 4), nn.Linear(4, 4), nn.Linear(4, 5)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        return self.head(self.middle(self.embed(ids)).tanh())


def plainly(layer, x, **_):
    return layer(x)


def padded(layer, x, lengths, state=None, **_):
    output, state = layer(pack_padded_sequence(x, lengths, enforce_sorted=False), state)
    return pad_packed_sequence(output, total_length=len(x))[0], state


def on_ids(model, ids, **_):
    return model(ids)


def with_momentum(model):
    return lr_scheduler.ConstantLR(optim.SGD(model.parameters(), 0.1, momentum=0.9), 1)


def grouped(model):
    groups = [
        {"params": [model.middle.weight]},
        {"params": [model.middle.bias], "weight_decay": 0},
        {"params": [model.head.weight]},
        {"params": [model.head.bias], "weight_decay": 0},
    ]
    optimizer = optim.AdamW(groups, weight_decay=0.3)
    return lr_scheduler.OneCycleLR(optimizer, [0.05, 0.05, 0.025, 0.025], STEPS, cycle_momentum=False)


def rmsprop(model):
    return lr_scheduler.CosineAnnealingLR(optim.RMSprop(model.parameters()), STEPS, 0.001)


def centered(model):
    return lr_scheduler.StepLR(optim.RMSprop(model.parameters(), weight_decay=0.1, momentum=0.5, centered=True), 7, 0.5)


CASES = {
    "lstm": (lambda: nn.LSTM(4, 6, 2, bidirectional=True), padded),
    "projected": (lambda: nn.LSTM(4, 6, bias=False, batch_first=True, proj_size=2), plainly),
    "gru": (lambda: nn.GRU(4, 6, 2, bidirectional=True), lambda layer, h, **batch: padded(layer, state=h, **batch)),
    "rnn": (lambda: nn.RNN(4, 6, 2), lambda layer, x, **_: layer(x[0])),
    "relu": (lambda: nn.RNN(4, 6, nonlinearity="relu"), padded),
    "transposed1d": (lambda: nn.ConvTranspose1d(3, 6, 3, 2, 1, 1, groups=3), plainly),
    "transposed2d": (lambda: nn.ConvTranspose2d(5, 2, (2, 3), (2, 1), dilation=2), plainly),
    "transposed3d": (lambda: nn.ConvTranspose3d(1, 2, 2, bias=False), lambda layer, x, **_: layer(x[None])),
    "encoder": (
        lambda: nn.TransformerEncoderLayer(4, 2, 7, dropout=0),
        lambda layer, x, lengths, **_: layer(x, src_key_padding_mask=torch.arange(5) >= lengths[:, None]),
    ),
    "decoder": (
        lambda: nn.TransformerDecoderLayer(4, 2, 7, dropout=0, activation="gelu", norm_first=True),
        lambda layer, x, memory, **_: layer(x, memory, tgt_mask=torch.ones(5, 5, dtype=torch.bool).triu(1)),
    ),
    "groups": (Tied, on_ids, grouped),
    "rmsprop": (Tied, on_ids, rmsprop),
    "centered": (Tied, on_ids, centered),
}


@pytest.mark.parametrize("name", CASES)
def test_twenty_steps_follow_pytorchs(name, tmp_path):
    make, forward, make_schedule, *_ = *CASES[name], with_momentum
    model = make().double()
    batch = {"x": torch.randn(5, 3, 4), "h": torch.randn(4, 3, 6), "memory": torch.randn(6, 3, 4)}
    batch = {key: each.double() for key, each in batch.items()}
    batch |= {"lengths": torch.tensor([2, 5, 1]), "ids": torch.tensor([0, 3, 3, 4, 1])}
    save_file({key: each.clone() for key, each in model.state_dict().items()}, tmp_path / "model")
    save_file(batch, tmp_path / "batch")
    ours = run("tests/layers_client", name, tmp_path / "model", tmp_path / "batch").stdout.split()

    schedule, losses = make_schedule(model), []
    for _ in range(STEPS):
        model.zero_grad()
        loss = sum((each - 0.5).square().mean() for each in tree_leaves(forward(model, **batch)))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        schedule.optimizer.step()
        schedule.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert list(map(float, ours)) == pytest.approx(losses, rel=1e-9)
    torch.testing.assert_close(load_file(tmp_path / "model"), dict(model.state_dict()))
