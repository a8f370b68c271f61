"""What allreduce_rmsnorm and the plain collectives compute, on every variant."""

import numpy as np
import pytest

from tests.cli.tool import ROOT
from tests.kernels.allreduce_oracle import assert_all_reduced, owners, random_ranks, sum_in_rank_order
from tests.kernels.arrays import assert_same_bits, blank, normal, place
from tests.kernels.harness import case_id
from tests.kernels.ranks import Call, Ranks
from tests.kernels.test_quantize import FP8, NVFP4

SMALL = {"hidden": 64, "dtype": "bf16", "world": 4}
SHARDED = {"hidden": 1032, "dtype": "f16", "world": 3, "residual": "sharded", "weight_offset": 1}
SPECS = [
    SMALL,
    SHARDED,
    {"hidden": 8, "dtype": "f16", "world": 2, "eps": 0.25, "transport": "multimem"},
    {"hidden": 7168, "dtype": "bf16", "world": 2, "quantize": FP8, "transport": "peer"},
    {"hidden": 8200, "dtype": "f16", "world": 2, "mode": "low_latency", "transport": "peer"},
    {"hidden": 96, "dtype": "bf16", "world": 5, "quantize": NVFP4, "residual": "sharded", "transport": "peer"},
    {"hidden": 40, "dtype": "bf16", "world": 16, "transport": "peer"},
]


def compile_allreduce(device, spec, arch="sm_90a"):
    return device.compile({"op": "allreduce_rmsnorm", **spec}, arch).raw


def check(ranks, kernel, spec, arrays, symmetric=(), **options):
    results = Call(ranks, kernel, arrays, symmetric, **options).launch().results()
    assert_all_reduced(spec, arrays, results)
    return results


def ranks_for(device, spec, kernel, max_tokens, **options):
    if device.name == "cuda" and spec.get("transport") == "multimem":
        pytest.skip("ranks that share a GPU have no multicast")
    return Ranks(device.name, [kernel], max_tokens, **options)


@pytest.mark.parametrize("spec", SPECS, ids=case_id)
def test_every_variant_in_turn_on_one_workspace(device, spec):
    kernel = compile_allreduce(device, spec)
    counts = (1, 3) if spec["hidden"] > 2000 else (1, spec["world"] + 1, 19)
    ranks = ranks_for(device, spec, kernel, max(counts))
    for tokens in counts:
        for variant in ranks.variants(kernel):
            check(ranks, kernel, spec, random_ranks(spec, tokens, seed=variant), variant=variant)


def test_64_ranks(device):
    spec = {"hidden": 16, "dtype": "bf16", "world": 64}
    kernel = compile_allreduce(device, spec)
    if device.name == "cuda":
        pytest.skip("a GPU has 32 hardware queues")
    ranks = Ranks(device.name, [kernel], 67, sm_limit=1)
    for name, tokens in (("one_shot_peer", 2), ("two_shot_multimem", 5), ("high_throughput_peer", 67)):
        check(ranks, kernel, spec, random_ranks(spec, tokens), variant=ranks.variants(kernel, name)[0])


@pytest.mark.parametrize("arch", ["sm_80", "sm_120a"])
def test_other_archs(device, arch):
    spec = SMALL | {"transport": "peer"}
    kernel = compile_allreduce(device, spec, arch)
    ranks = Ranks(device.name, [kernel], 6)
    for variant in ranks.variants(kernel):
        check(ranks, kernel, spec, random_ranks(spec, 6), variant=variant)


@pytest.mark.parametrize("spec", [SMALL, SHARDED], ids=case_id)
@pytest.mark.parametrize("symmetric", [(), ("x",), ("x", "residual", "out", "residual_out")], ids=len)
@pytest.mark.parametrize("aliases", [(), ("x", "residual"), ("residual", "x")], ids="-".join)
def test_symmetric_and_in_place(device, spec, symmetric, aliases):
    kernel = compile_allreduce(device, spec)
    ranks = Ranks(device.name, [kernel], 7)
    for variant in ranks.variants(kernel, "" if aliases else "high_throughput"):
        arrays = random_ranks(spec, 7, seed=variant)
        for own in arrays:
            own["x"] = place(own["x"], pad=8)
            own |= {output: own[name] for output, name in zip(("out", "residual_out"), aliases, strict=False)}
        check(ranks, kernel, spec, arrays, symmetric, variant=variant)


@pytest.mark.parametrize("tokens", [2, 9, 30])
def test_auto_agrees_when_one_rank_is_misaligned(device, tokens):
    spec = SMALL | {"one_shot_tokens": 2, "low_latency_tokens": 9}
    kernel = compile_allreduce(device, spec)
    ranks = Ranks(device.name, [kernel], 30)
    arrays = random_ranks(spec, tokens)
    arrays[2] = {name: place(array, shift=1, step=2) for name, array in arrays[2].items()}
    call = Call(ranks, kernel, arrays)
    chosen = [kernel.plan(**own, workspace=ranks.workspaces[0]).variant.name for own in call.tensors]
    protocol = {2: "one_shot", 9: "two_shot", 30: "high_throughput"}[tokens]
    usual = f"{protocol}_{'multimem' if ranks.multicast else 'peer'}"
    assert chosen == [usual, usual, f"{protocol}_peer_any_strides", usual]
    assert_all_reduced(spec, arrays, call.launch().results())


def test_without_multicast_auto_is_peer(device):
    kernel = compile_allreduce(device, SMALL)
    ranks = Ranks(device.name, [kernel], 4, multicast=False)
    tensors = Call(ranks, kernel, random_ranks(SMALL, 4)).tensors[0]
    assert kernel.plan(**tensors, workspace=ranks.workspaces[0]).variant.name == "one_shot_peer"


def test_quantised_output_alone(device):
    spec = SPECS[5]
    kernel = compile_allreduce(device, spec)
    ranks = Ranks(device.name, [kernel], 6)
    for variant in ranks.variants(kernel):
        arrays = random_ranks(spec, 6)
        with_out = check(ranks, kernel, spec, arrays, variant=variant)
        without = [{name: array for name, array in own.items() if name != "out"} for own in arrays]
        for got, want in zip(Call(ranks, kernel, without, variant=variant).launch().results(), with_out, strict=True):
            assert_same_bits(got["q"], want["q"])


@pytest.mark.parametrize(("hidden", "world"), [(4096, 2), (64, 5), (64, 11)])
def test_batch_invariant_rows_have_the_same_bits_in_every_protocol(device, hidden, world):
    spec = {"hidden": hidden, "dtype": "bf16", "world": world, "batch_invariant": True}
    kernel = compile_allreduce(device, spec)
    ranks, arrays = Ranks(device.name, [kernel], 6), random_ranks(spec, 6)
    # These cancel, and what is left of the parts between them depends on the order of the sum.
    arrays[0]["x"][:3], arrays[world // 2]["x"][:3] = 2.0**25, -(2.0**25)
    first, *others = (
        Call(ranks, kernel, arrays, variant=variant).launch().results() for variant in ranks.variants(kernel)
    )
    assert_all_reduced(spec, arrays, first)
    for results in others:
        assert_same_bits(results[0]["out"], first[0]["out"])


def test_no_tokens_is_a_no_op(device):
    kernel = compile_allreduce(device, SMALL)
    ranks = Ranks(device.name, [kernel], 4)
    Call(ranks, kernel, random_ranks(SMALL, 4)).launch()
    kernel(**random_ranks(SMALL, 0)[0], workspace=ranks.workspaces[0])
    check(ranks, kernel, SMALL, random_ranks(SMALL, 4))


@pytest.mark.parametrize("symmetric", [(), ("x", "out")], ids=len)
@pytest.mark.parametrize("name", ["all_reduce", "reduce_scatter", "all_gather"])
def test_plain_collectives(device, name, symmetric):
    kernel = device.compile({"mlir": (ROOT / f"kernels_spec/examples/{name}.mlir").read_text()}).raw
    ranks, tokens, x = Ranks(device.name, [kernel], 5), 5, kernel.arguments[0]
    owner, shape = owners(tokens, 4)[:, None], (tokens, x.shape[1])
    for variant in ranks.variants(kernel, "high_throughput" if symmetric else ""):
        parts = [place(np.round(normal(variant + rank, shape, "f32", 30)), x.dtype) for rank in range(4)]
        arrays = [{"x": part, "out": blank(shape, x.dtype)} for part in parts]
        whole = np.choose(owner, parts) if name == "all_gather" else sum_in_rank_order(parts)
        for rank, got in enumerate(Call(ranks, kernel, arrays, symmetric, variant=variant).launch().results()):
            kept = (owner != rank) & (name == "reduce_scatter")
            np.testing.assert_array_equal(got["out"], np.where(kept, arrays[rank]["out"], whole))


def test_a_fusion_before_between_and_after(device):
    """A computed part, and rows of another type and width gathered than were summed."""
    source = """
    fuse.kernel @k(%x: tensor<?x2400xf16>, %gain: tensor<?xf32>) -> (out: tensor<?x2400xf16>, peak: tensor<?xf32>)
        attributes {ranks = {world = 3, transport = "peer"}} {
      %wide = fuse.convert %x : tensor<?x2400xf16> -> tensor<?x2400xf32>
      %gains = fuse.broadcast %gain dims [0] : tensor<?xf32> -> tensor<?x2400xf32>
      %part = arith.mulf %wide, %gains : tensor<?x2400xf32>
      %sum = fuse.reduce_scatter %part : tensor<?x2400xf32>
      %peak = fuse.reduce max %sum dim 1 : tensor<?x2400xf32> -> tensor<?xf32>
      %narrow = fuse.convert %sum : tensor<?x2400xf32> -> tensor<?x2400xf16>
      %whole = fuse.all_gather %narrow : tensor<?x2400xf16>
      %out = arith.negf %whole : tensor<?x2400xf16>
      fuse.return %out, %peak : tensor<?x2400xf16>, tensor<?xf32>
    }"""
    kernel = device.compile({"mlir": source}).raw
    ranks, shape = Ranks(device.name, [kernel], 4), (4, 2400)
    arrays = [
        {"x": normal(rank, shape, "f16"), "gain": normal(rank, 4, "f32")}
        | {"out": blank(shape, "f16"), "peak": blank((4,), "f32")}
        for rank in range(3)
    ]
    total = sum_in_rank_order([own["x"].astype(np.float32) * own["gain"][:, None] for own in arrays])
    for variant in ranks.variants(kernel):
        for rank, got in enumerate(Call(ranks, kernel, arrays, variant=variant).launch().results()):
            assert_same_bits(got["out"], -total.astype(np.float16))
            assert_same_bits(got["peak"], np.where(owners(4, 3) == rank, total.max(1), arrays[rank]["peak"]))
