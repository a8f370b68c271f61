"""The ways in which fused all-reduces are known to go wrong, and bad input."""

import numpy as np
import pytest
import warpsmith
from warpsmith import simulator

from tests.kernels.allreduce_oracle import assert_all_reduced, random_ranks
from tests.kernels.arrays import assert_same_bits, assert_unwritten, bits, blank, normal, place
from tests.kernels.ranks import Call, Ranks
from tests.kernels.test_allreduce import SMALL, check, compile_allreduce

PROTOCOLS = ("one_shot", "two_shot", "high_throughput")
PAIR = SMALL | {"world": 2}
# Where a rank's workspace counts the calls that have finished, above 16 other bits, and those that have begun.
FINISHED, BEGUN = 128, 256


@pytest.fixture(params=[f"{protocol}_{transport}" for protocol in PROTOCOLS for transport in ("peer", "multimem")])
def route(request, device):
    if "multimem" in request.param and device.name == "cuda":
        pytest.skip("ranks that share a GPU have no multicast")
    return request.param


def start(device, route, spec=SMALL, max_tokens=8, **options):
    kernel = compile_allreduce(device, spec)
    ranks = Ranks(device.name, [kernel], max_tokens, **options)
    return kernel, ranks, ranks.variants(kernel, route)[0]


def run_back_to_back(ranks, kernel, spec, steps):
    """No rank waits for another between its calls, which are (tokens, variant)."""
    calls = [Call(ranks, kernel, random_ranks(spec, step[0], seed), variant=step[1]) for seed, step in enumerate(steps)]
    for call in calls:
        call.launch()
    for call in calls:
        assert_all_reduced(spec, call.arrays, call.results())


def special_ranks(pattern):
    """Every rank's row 0 has these bits. Row 1 cancels to zero."""
    arrays = random_ranks(SMALL, 3)
    for rank, own in enumerate(arrays):
        bits(own["x"])[0] = np.resize(pattern, 64)
        own["x"][1], own["residual"][:2] = (-1) ** rank, -0.0
    return arrays


@pytest.mark.parametrize("pattern", [[0x8000], [0, 0x8000], [0], [1, 0x8001], [0xFFFF], [0x7F80, 0xFF80]], ids=str)
def test_no_data_is_taken_for_the_empty_mark(device, route, pattern):
    kernel, ranks, variant = start(device, route)
    results = check(ranks, kernel, SMALL, special_ranks(pattern), variant=variant)
    if pattern == [0x8000] and "throughput_multimem" not in route:
        assert (bits(results[0]["residual_out"])[0] == 0x8000).all()


def run_after_a_producer(ranks, kernel, norm, variant):
    """The kernel before lets ours start at once, and only then writes x and the residual."""
    spec = SMALL | {"world": ranks.world}
    sources = Call(ranks, norm, random_ranks(spec, 3))
    call = Call(ranks, kernel, random_ranks(spec, 3, seed=5), variant=variant)
    for rank, own in enumerate(call.tensors):
        given = sources.tensors[0] | {"out": own["x"], "residual_out": own["residual"]}
        norm(**given, stream=ranks.gpus.streams[rank])
    results = call.launch().results()
    assert_all_reduced(spec, results, results)


def test_nothing_is_read_before_the_kernel_before_has_finished(device, route):
    norm = device.compile({"op": "add_rmsnorm", "hidden": 64, "dtype": "bf16"}).raw
    kernel, ranks, variant = start(device, route, PAIR)
    norm.prepare(device.name)
    for seed in range(4):
        simulator.seed(seed)
        run_after_a_producer(ranks, kernel, norm, variant)


def test_calls_of_changing_size_leave_nothing_behind(device, route):
    spec = {"hidden": 8, "dtype": "bf16", "world": 3}
    kernel, ranks, variant = start(device, route, spec, 128)
    run_back_to_back(ranks, kernel, spec, [(tokens, variant) for tokens in (128, 1, 1, 128, 77)])


@pytest.mark.parametrize("seed", range(12))
def test_protocols_mix_under_any_schedule(device, seed):
    spec = (SMALL, PAIR, {"hidden": 8, "dtype": "bf16", "world": 3})[seed % 3]
    kernel, ranks, _ = start(device, "", spec)
    simulator.seed(seed)
    random = np.random.default_rng(seed)
    steps = zip(random.integers(1, 9, 10), random.choice(ranks.variants(kernel), 10).tolist(), strict=True)
    run_back_to_back(ranks, kernel, spec, steps)


def test_graphs_replay_with_new_data_among_plain_calls(device, route):
    kernel, ranks, variant = start(device, route, PAIR)
    calls = [Call(ranks, kernel, random_ranks(PAIR, tokens), variant=variant) for tokens in (3, 1, 4, 2)]
    graphs = {
        count: [ranks.gpus.capture(r, lambda r=r, n=count: [call.launch(r) for call in calls[:n]]) for r in range(2)]
        for count in (1, 2, 3)
    }
    for seed, count in enumerate((1, 1, 2, 3, 2, 1, 3, 3)):
        for call in calls:
            call.load(random_ranks(PAIR, len(call.arrays[0]["x"]), seed))
        for replay in graphs[count]:
            replay()
        for call in calls[:count] + [calls[3].launch() for _ in range(seed % 2)]:
            assert_all_reduced(PAIR, call.arrays, call.results())


@pytest.mark.parametrize("calls", [2**31 - 2, 2**32 - 2, 2**40 - 2, 2**48 - 2], ids=hex)
def test_the_count_of_calls_wraps(device, calls):
    kernel, ranks, _ = start(device, "", PAIR)
    one_shot, two_shot, barrier = (ranks.variants(kernel, name)[0] for name in PROTOCOLS)
    for first in (one_shot, barrier):
        ranks.reset()
        for memory in ranks.gpus.symmetric:
            for offset, value in ((FINISHED, calls << 16), (BEGUN, calls)):
                ranks.gpus.write(memory[offset : offset + 8], np.array([value], np.uint64).view(np.uint8))
        run_back_to_back(
            ranks, kernel, PAIR, [(3, each) for each in (first, first, first, two_shot, barrier, two_shot)]
        )


def test_every_rank_adds_in_rank_order(device):
    kernel, ranks, _ = start(device, "")
    arrays = random_ranks(SMALL, 5)
    for rank, own in enumerate(arrays):
        own["x"] = place(
            normal(rank, (5, 64), "f32") * 2.0 ** np.random.default_rng(rank).integers(30, size=64), "bf16"
        )
        own["x"][0], own["residual"][0] = (2.0**25, 1, -(2.0**25), 1)[rank], 0
    for variant in set(ranks.variants(kernel)) - set(ranks.variants(kernel, "high_throughput_multimem")):
        assert (check(ranks, kernel, SMALL, arrays, variant=variant)[3]["residual_out"][0] == 1).all()


def assert_all_fail_and_recover(ranks, kernel, message):
    ranks.gpus.synchronize()
    for workspace in ranks.workspaces:
        with pytest.raises(warpsmith.GroupError, match=message):
            workspace.check()
    ranks.reset()
    run_back_to_back(ranks, kernel, SMALL, [(5, ranks.variants(kernel, name)[0]) for name in PROTOCOLS * 2])


def test_a_rank_that_never_comes(device, route):
    kernel, ranks, variant = start(device, route, timeout=0.2 if device.name == "cuda" else None)
    call = Call(ranks, kernel, random_ranks(SMALL, 5), ("x", "residual_out"), variant=variant)
    call.launch(0, 1, 3).launch(0, 1, 3)
    ranks.gpus.synchronize()
    assert_unwritten(ranks.gpus.read(call.tensors[2]["residual_out"]))
    assert_all_fail_and_recover(ranks, kernel, "timed out .* for rank 2" if "throughput" in route else "timed out")


def test_one_workspace_on_two_streams(device, route):
    kernel, ranks, variant = start(device, route, timeout=0.2 if device.name == "cuda" else None)
    first, second = (Call(ranks, kernel, random_ranks(SMALL, 5), variant=variant) for _ in range(2))
    first.launch(0)
    second.launch(0, stream=ranks.gpus.streams[1])
    assert_all_fail_and_recover(ranks, kernel, "two calls used one workspace")


@pytest.mark.parametrize("difference", ["tokens", "symmetric"])
def test_ranks_that_disagree(device, difference):
    kernel, ranks, variant = start(device, "high_throughput")
    Call(ranks, kernel, random_ranks(SMALL, 8), variant=variant).launch(0, 1, 2)
    tokens, symmetric = (7, ()) if difference == "tokens" else (8, ("x",))
    other = Call(ranks, kernel, random_ranks(SMALL, tokens), symmetric, variant=variant)
    other.launch(3)
    assert_all_fail_and_recover(ranks, kernel, "the ranks disagreed")


def test_capacity(device, route):
    kernel, ranks, variant = start(device, route, max_tokens=9, spare=256)
    guards = [memory[ranks.used :] for memory in ranks.gpus.symmetric]
    before = [ranks.gpus.read(guard) for guard in guards]
    run_back_to_back(ranks, kernel, SMALL, [(9, variant)] * 2)
    for guard, old in zip(guards, before, strict=True):
        assert_same_bits(ranks.gpus.read(guard), old)
    with pytest.raises(warpsmith.ArgumentError, match="10 rows, but the group's workspace was made for 9"):
        Call(ranks, kernel, random_ranks(SMALL, 10), variant=variant).launch(0)


def test_sizes_past_4_gib(device):
    kernel = compile_allreduce(device, SMALL)
    small, large = (warpsmith.Workspace.size([kernel], tokens) for tokens in (2**20, 2**26))
    assert large - small == (2**26 - 2**20) * 128


@pytest.mark.gpu
@pytest.mark.parametrize(("mode", "tokens"), [("high_throughput", 70_000), ("low_latency", 40_000)])
def test_offsets_past_4_gib(device, mode, tokens):
    kernel = compile_allreduce(
        device, {"hidden": 32768, "dtype": "bf16", "world": 2, "mode": mode, "transport": "peer"}
    )
    torch, ranks = device.torch, Ranks(device.name, [kernel], tokens, timeout=10)
    parts = [torch.randn(tokens, 32768, dtype=torch.bfloat16, device="cuda") for _ in range(2)]
    residuals, weight = [torch.zeros_like(part) for part in parts], torch.ones_like(parts[0][0])
    for calls in (1, 2):
        outs, total = [torch.empty_like(part) for part in parts], parts[0] + parts[1]
        torch.cuda.synchronize()
        for rank, (x, residual, out) in enumerate(zip(parts, residuals, outs, strict=True)):
            place = {"workspace": ranks.workspaces[rank], "stream": ranks.gpus.streams[rank]}
            kernel(x=x, residual=residual, weight=weight, out=out, residual_out=residual, **place)
        ranks.finish()
        assert all(torch.equal(residual, calls * total) for residual in residuals)
        assert torch.equal(*outs)


BAD_GROUPS = [
    ({"rank": 4}, "the rank is 4, expected 0 to 3"),
    ({"rank": -1}, "the rank is -1"),
    ({"rank": 2**32}, "the rank is 2147483647"),
    ({"max_tokens": 9}, r"the workspace has \d+ bytes, but 9 tokens need"),
    ({"max_tokens": 0}, "max_tokens is 0"),
    ({"multicast": 8}, "the multicast address is at address 0x8, which is not aligned"),
    ({"timeout": 0}, "the timeout is 0"),
    ({"peers": lambda peers: peers[:3]}, 'the world is 3, but kernel "k" was built for 4'),
    ({"peers": lambda peers: [*peers[:3], peers[3] + 16]}, "the workspace of rank 3 is at .* not aligned to 256"),
    ({"peers": lambda peers: [*peers[:3], 0]}, "the workspace of rank 3 is null"),
    ({"peers": lambda peers: [*peers[:3], peers[1]]}, "the workspace of rank 3 overlaps that of rank 1"),
    ({"peers": lambda peers: [*peers[:3], 1 << 20]}, "cannot reach the workspace of rank 3 at 0x100000"),
]


@pytest.mark.parametrize(("change", "message"), BAD_GROUPS)
def test_a_bad_group_is_refused(device, change, message):
    kernel, ranks, _ = start(device, "")
    options = {"rank": 0, "nbytes": ranks.used, "max_tokens": 8, "device": device.name, "peers": list} | change
    with pytest.raises(warpsmith.ArgumentError, match=message):
        warpsmith.Workspace([kernel], **options | {"peers": options["peers"](ranks.gpus.peers)})


def test_a_call_that_does_not_fit_its_group_is_refused(device):
    changes = ({"world": 2}, {"hidden": 1024}, {"transport": "multimem"})
    pair, wide, multimem = (compile_allreduce(device, SMALL | change) for change in changes)
    kernel, ranks, _ = start(device, "", multicast=False)
    inside = Call(ranks, kernel, random_ranks(SMALL, 2)).tensors[0]
    inside["out"] = ranks.gpus.view(ranks.gpus.symmetric[0], 4096, blank((2, 64), "bf16"))
    for chosen, hidden, options, message in (
        (pair, 64, {}, "made for a world of 4, but the kernel for one of 2"),
        (wide, 1024, {}, "the workspace is too small for this kernel"),
        (multimem, 64, {}, "needs a multicast address"),
        (kernel, 64, {"workspace": None}, "needs the workspace of their group"),
        (kernel, 64, {"workspace": 4096}, "needs the workspace of their group"),
    ):
        with pytest.raises(warpsmith.ArgumentError, match=message):
            Call(ranks, chosen, random_ranks(SMALL | {"hidden": hidden}, 2), **options).launch(0)
    with pytest.raises(warpsmith.ArgumentError, match="the workspace overlaps out"):
        kernel(**inside, workspace=ranks.workspaces[0])
    ranks.workspaces[0].close()
    with pytest.raises(warpsmith.ArgumentError, match="the workspace has been closed"):
        kernel(**inside, workspace=ranks.workspaces[0])
