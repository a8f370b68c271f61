"""The routing and merging calls of other libraries, against their conventions written out in torch."""

import math

import pytest
import warpsmith

pytest.importorskip("torch")
from warpsmith.compat import flashinfer, supports, vllm, xllm

ROUTER = {"op": "moe_route", "experts": 24, "top_k": 3, "dtype": "f32"}
MERGE = {"op": "merge_states", "head_dim": 24, "dtype": "f32"}
SPECS = [
    ROUTER,
    ROUTER | {"bias": "select", "renormalize": True, "index_type": "i64"},
    ROUTER | {"scoring": "sigmoid", "bias": "select", "scale": 7},
    ROUTER | {"scoring": "sigmoid", "bias": "select", "groups": 4, "top_groups": 2, "renormalize": True},
    MERGE | {"form": "pair", "lse_base": "e"},
    MERGE | {"form": "pair", "lse_base": "2"},
    MERGE | {"form": "stacked", "lse_base": "2"},
]


@pytest.fixture(autouse=True)
def _kernels(device):
    for spec in SPECS:
        device.compile(spec)
    if device.name == "none":
        pytest.skip("compiled")


def assert_chosen(torch, routes, scores, keys, renormalize=False, scale=1.0):
    ids = keys.topk(3).indices
    weights = scores.gather(1, ids)
    assert torch.equal(routes[1].long(), ids)
    torch.testing.assert_close(routes[0], scale * weights / (weights.sum(1, keepdim=True) if renormalize else 1))


def test_vllm_topk(torch):
    logits, bias = torch.randn(5, 24), torch.randn(24)
    weights, ids, slots = torch.empty(5, 3), torch.empty(5, 3, dtype=torch.int32), torch.empty(5, 3, dtype=torch.int32)
    vllm.topk_softmax(weights, ids, slots, logits)
    assert_chosen(torch, (weights, ids), logits.softmax(1), logits)
    assert slots.tolist() == [[slot * 5 + token for slot in range(3)] for token in range(5)]

    vllm.topk_sigmoid(weights, ids.view(torch.uint32), None, logits, False, bias)
    assert_chosen(torch, (weights, ids), logits.sigmoid(), logits.sigmoid() + bias)

    ids = ids.long()
    vllm.topk_softmax(weights, ids, None, logits, True, bias)
    assert_chosen(torch, (weights, ids), logits.softmax(1), logits.softmax(1) + bias, renormalize=True)


def test_vllm_grouped_topk(torch):
    logits, bias = torch.randn(5, 24), torch.randn(24).bfloat16()
    keys = (logits.sigmoid() + bias).view(5, 4, 6)
    dropped = keys.topk(2).values.sum(2).topk(2, largest=False).indices
    keys = keys.scatter(1, dropped[..., None].expand(5, 2, 6), -math.inf).view(5, 24)
    assert_chosen(torch, vllm.grouped_topk(logits, 4, 2, 3, True, 2.5, bias, 1), logits.sigmoid(), keys, True, 2.5)


def test_xllm_biases_only_a_sigmoid(torch):
    logits, bias = torch.randn(5, 24), torch.randn(24)
    assert_chosen(torch, xllm.moe_fused_topk(logits, 3, False, bias, "softmax"), logits.softmax(1), logits)
    routes = xllm.moe_fused_topk(logits, 3, False, bias, "sigmoid")
    assert_chosen(torch, routes, logits.sigmoid(), logits.sigmoid() + bias)
    assert routes[1].dtype == torch.int32


def merged(v, s, base):
    """Along the second axis."""
    natural = s * math.log(base)
    return (v * natural.softmax(1)[..., None]).sum(1), natural.logsumexp(1) / math.log(base)


def test_merges(torch):
    v, s = torch.randn(3, 2, 5, 24), torch.randn(3, 2, 5)
    (v_a, v_b), (s_a, s_b) = v.unbind(1), s.unbind(1)
    torch.testing.assert_close(flashinfer.merge_states(v, s), merged(v, s, 2))
    torch.testing.assert_close(flashinfer.merge_state(v_a, s_a, v_b, s_b), merged(v, s, 2))

    output, lse = torch.empty(3, 5, 24), torch.empty(5, 3)
    vllm.merge_attn_states(output, v_a, s_a.t().contiguous(), v_b, s_b.t().contiguous(), lse)
    torch.testing.assert_close((output, lse.t()), merged(v, s, math.e))

    want_v, want_s = merged(v, s, 2)
    want_v[1], want_s[1] = v_a[1], s_a[1]
    flashinfer.merge_state_in_place(v_a, s_a, v_b, s_b, torch.tensor([True, False, True]))
    torch.testing.assert_close((v_a, s_a), (want_v, want_s))


def test_supports_asks_without_writing_and_a_miss_names_the_spec(torch):
    logits, weights, ids = torch.randn(5, 24), torch.zeros(5, 3), torch.zeros(2, 5, 3, dtype=torch.int32)
    assert supports(vllm.topk_softmax, weights, *ids, logits)
    assert not weights.any()
    assert not ids.any()
    assert not supports(vllm.topk_softmax, weights[:4], *ids, logits)
    assert not supports(xllm.moe_fused_topk, logits, 23, False)
    with pytest.raises(warpsmith.MissingKernelError, match='"experts": 24, "top_k": 23, "dtype": "f32"'):
        xllm.moe_fused_topk(logits, 23, False)


def test_every_op_passes_opcheck(torch):
    logits, bias, v, s = torch.randn(5, 24), torch.randn(24), torch.randn(3, 2, 5, 24), torch.randn(3, 2, 5)
    routes = (torch.zeros(5, 3), torch.zeros(5, 3, dtype=torch.int32), torch.zeros(5, 3, dtype=torch.int32))
    pair = [each[:, side].clone() for side in (0, 1) for each in (v, s)]
    for name, arguments in {
        "vllm_topk_softmax": (*routes, logits),
        "vllm_topk_sigmoid": (*routes[:2], None, logits, False, bias),
        "vllm_grouped_topk": (logits, 4, 2, 3, True, 2.5, bias, 1),
        "vllm_merge_attn_states": (pair[0].clone(), pair[0], pair[1].t(), pair[2], pair[3].t()),
        "xllm_moe_fused_topk": (logits, 3, False),
        "flashinfer_merge_state": pair,
        "flashinfer_merge_state_in_place": pair,
        "flashinfer_merge_states": (v, s),
    }.items():
        assert set(torch.library.opcheck(getattr(torch.ops.warpsmith, name), tuple(arguments)).values()) == {"SUCCESS"}


def test_calls_compile_into_one_graph(torch):
    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def route_twice(logits):
        weights, ids = xllm.moe_fused_topk(-logits, 3, False)
        vllm.topk_softmax(weights, ids, None, gating_output=logits)
        return weights * 2, ids

    for tokens in (5, 9):
        logits = torch.randn(tokens, 24)
        assert_chosen(torch, route_twice(logits), logits.softmax(1), logits, scale=2)
