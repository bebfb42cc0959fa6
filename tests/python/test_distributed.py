"""DistributedDataParallel over gloo, on two ranks and loopback."""

import copy
import datetime

import torch
from torch import distributed, multiprocessing, nn
from torch.nn.parallel import DistributedDataParallel

import braze

RANKS = 2


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 600), nn.GELU(), nn.LayerNorm(600), nn.Linear(600, 600))
        self.head = nn.Linear(600, 10)

    def forward(self, x):
        return self.head(self.layers(x).tanh())


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for x, labels in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()


def follow_one_process(rank, store):
    torch.set_num_threads(1)
    distributed.init_process_group(
        "gloo", f"file://{store}", rank=rank, world_size=RANKS, timeout=datetime.timedelta(minutes=5)
    )
    torch.manual_seed(0)
    batches = [(torch.randn(size, 64), torch.randint(10, (size,))) for size in (16, 16, 16, 12, 8)]
    shares = [tuple(each.chunk(RANKS)[rank] for each in batch) for batch in batches]
    for wraps_compiled in [False, True]:
        torch.compiler.reset()
        alone = Network()
        shared, graphs = copy.deepcopy(alone), []

        def backend(graph, inputs, graphs=graphs):
            graphs.append(graph)
            return braze.backend(graph, inputs, options={"fallback": False})

        if wraps_compiled:
            model = DistributedDataParallel(torch.compile(shared, backend=backend))
        else:
            model = torch.compile(DistributedDataParallel(shared), backend=backend)
        train(model, shares[:1])
        assert len(graphs) == 2  # Dynamo cuts the graph at each bucket, so that sums overlap with the backward pass
        train(model, shares[1:])
        train(alone, batches[:1])
        train(alone, batches[1:])
        torch.testing.assert_close(shared.state_dict(), alone.state_dict())
    distributed.destroy_process_group()


def test_two_ranks_follow_one_process_on_the_joint_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(follow_one_process, (tmp_path / "store",), nprocs=RANKS)
