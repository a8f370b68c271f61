"""What only a real GPU can show: a long run of ranks that share it, and ranks in processes of their own."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
import warpsmith

from tests.kernels.ranks import Ranks
from tests.kernels.test_allreduce import compile_allreduce

pytestmark = pytest.mark.gpu

CALLS = 100_000
HIDDEN = 2304
MOST_TOKENS = 96
CALLS_PER_GRAPH = 125


class Soak:
    """Each call adds its sum to the residual in place, and a later call takes the same sum away again.

    All numbers are small integers. So after each graph the residual is exactly what it was, unless any call on any rank
    has read a stale, torn or missing value.
    """

    def __init__(self, torch, kernel):
        self.torch, self.kernel, self.random = torch, kernel, np.random.default_rng(kernel.world)
        pool = (4 * MOST_TOKENS, HIDDEN)
        # Fewer blocks than multiprocessors, since a kernel of another kind, such as the delay, may need an idle one.
        share = max(torch.cuda.get_device_properties(0).multi_processor_count // (8 * kernel.world), 1)
        self.ranks = Ranks("cuda", [kernel], MOST_TOKENS, spare=8 * pool[0] * HIDDEN, sm_limit=share)
        self.start, self.weight = self.integers(MOST_TOKENS, HIDDEN), torch.ones(HIDDEN, device="cuda").bfloat16()
        parts = [self.integers(*pool) for _ in range(kernel.world)]
        signed = [torch.stack([part, -part]) for part in parts]
        self.parts = [signed, self.symmetric(signed)]
        self.residuals = self.symmetric([self.start] * kernel.world)
        self.outs = [torch.empty_like(self.start) for _ in parts]

    def integers(self, *shape):
        return self.torch.randint(-3, 4, shape, device="cuda").bfloat16()

    def symmetric(self, tensors):
        offset = self.ranks.reserve(tensors[0].nbytes)
        views = (memory[offset : offset + tensors[0].nbytes] for memory in self.ranks.gpus.symmetric)
        return [view.view(each.dtype).view(each.shape).copy_(each) for view, each in zip(views, tensors, strict=True)]

    def capture(self):
        """One graph for each rank. A step and its undoing each have a variant, and a place for x, of their own."""
        steps, pending = [], []
        for _ in range(CALLS_PER_GRAPH):
            tokens = int(self.random.choice([1, 2, 7, self.random.integers(1, MOST_TOKENS + 1), MOST_TOKENS]))
            pending.append((tokens, int(self.random.integers(3 * MOST_TOKENS))))
            steps.append((0, *pending[-1]))
            while len(pending) > self.random.integers(4):
                steps.append((1, *pending.pop(0)))
        steps += [(1, *each) for each in pending]
        variants = self.ranks.variants(self.kernel)
        steps = [(*step, int(self.random.choice(variants)), self.random.integers(2)) for step in steps]
        return [self.ranks.gpus.capture(rank, lambda r=rank: self.launch(r, steps)) for rank in range(self.ranks.world)]

    def launch(self, rank, steps):
        for sign, tokens, first, variant, place in steps:
            if self.random.random() < 0.1:
                self.torch.cuda._sleep(int(self.random.integers(40_000)))
            residual, x = self.residuals[rank][:tokens], self.parts[place][rank][sign, first : first + tokens]
            outputs = {"out": self.outs[rank][:tokens], "residual_out": residual}
            self.kernel(x, residual, self.weight, **outputs, workspace=self.ranks.workspaces[rank], variant=variant)


@pytest.mark.parametrize("world", [2, 4, 8])
def test_100_000_calls_of_changing_size_with_random_delays(device, world):
    spec = {"hidden": HIDDEN, "dtype": "bf16", "world": world, "transport": "peer", "one_shot_tokens": MOST_TOKENS}
    soak = Soak(kernel=compile_allreduce(device, spec), torch=(torch := device.torch))
    torch.cuda._sleep(1)
    graphs, calls, began = [soak.capture() for _ in range(4)], 0, time.monotonic()
    torch.cuda.synchronize()
    while calls < CALLS:
        replays = graphs[soak.random.integers(len(graphs))]
        for rank in soak.random.permutation(world):
            replays[rank]()
        calls += 2 * CALLS_PER_GRAPH
        soak.ranks.finish()
        assert all(torch.equal(residual, soak.start) for residual in soak.residuals), f"after {calls} calls"
        assert all(torch.equal(out, soak.outs[0]) for out in soak.outs), f"after {calls} calls"
        torch.cuda.synchronize()
    print(f"{calls} calls on each of {world} ranks in {time.monotonic() - began:.1f} s")


@pytest.mark.parametrize("world", [2, 4])
def test_selftest_in_real_processes(device, world):
    keys = {"hidden": 1024, "dtype": "bf16"}
    entries = [{"name": "norm", "op": "add_rmsnorm", **keys}] + [
        {"name": residual, "op": "allreduce_rmsnorm", "world": world, "residual": residual, **keys}
        for residual in ("replicated", "sharded")
    ]
    bundle = device.bundle_path(entries)
    assert device.torch.cuda.is_available()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    selftest = ["-m", "warpsmith.selftest", "--hidden=1024", f"--bundle={bundle}", "--tokens", "1", "37"]
    path = os.pathsep.join([os.path.dirname(warpsmith.__path__[0]), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [*torchrun, f"--nproc-per-node={world}", *selftest],
        env=os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "transport fallback" not in done.stdout, done.stderr[-3000:]
    assert "Every result agrees" in done.stdout
