"""DistributedDataParallel over gloo, on two ranks and loopback."""

import copy
import datetime

import torch
from torch import distributed, multiprocessing, nn
from torch.nn.parallel import DistributedDataParallel

import braze

RANKS = 2


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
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
    # With small buckets Dynamo cuts the graph at each, so that their reduction overlaps with the backward pass.
    for bucket_cap_mb, wraps_compiled in [(25, False), (0.1, False), (25, True)]:
        torch.compiler.reset()
        alone = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 256), nn.Linear(256, 10))
        shared, graphs = copy.deepcopy(alone), []

        def backend(graph, inputs, graphs=graphs):
            graphs.append(graph)
            return braze.backend(graph, inputs, options={"fallback": False})

        if wraps_compiled:
            model = DistributedDataParallel(torch.compile(shared, backend="braze"), bucket_cap_mb=bucket_cap_mb)
        else:
            model = torch.compile(DistributedDataParallel(shared, bucket_cap_mb=bucket_cap_mb), backend=backend)
        train(model, shares[:1])
        assert wraps_compiled or (len(graphs) > 1) == (bucket_cap_mb < 1) and graphs
        train(model, shares[1:])
        train(alone, batches[:1])
        train(alone, batches[1:])
        torch.testing.assert_close(shared.state_dict(), alone.state_dict())
    distributed.destroy_process_group()


def test_two_ranks_follow_one_process_on_the_joint_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(follow_one_process, (tmp_path / "store",), nprocs=RANKS)
