"""The routing and merging calls of other libraries, against their conventions written out in torch."""

import math

import pytest
import warpsmith

pytest.importorskip("torch")
from warpsmith.compat import flashinfer, sglang, supports, vllm, xllm

ROUTER = {"op": "moe_route", "experts": 24, "top_k": 3, "dtype": "f32"}
MERGE = {"op": "merge_states", "head_dim": 24, "dtype": "f32"}
SPECS = [
    ROUTER,
    ROUTER | {"bias": "select", "renormalize": True, "index_type": "i64"},
    ROUTER | {"scoring": "sigmoid", "bias": "select", "scale": 7},
    ROUTER | {"scoring": "sigmoid", "bias": "select", "groups": 4, "top_groups": 2, "renormalize": True},
    ROUTER | {"scoring": "sqrt_softplus", "bias": "select"},
    ROUTER | {"scoring": "sqrt_softplus", "vocabulary": 7},
    ROUTER | {"bias": "logit", "softcap": 2},
    MERGE | {"form": "pair", "lse_base": "e"},
    MERGE | {"form": "pair", "lse_base": "e", "out_dtype": "e4m3"},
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


def test_vllm_keywords_of_today_and_of_earlier(torch):
    logits, bias = torch.randn(5, 24), torch.randn(24)
    for ids_name, bias_name in [("topk_ids", "e_score_correction_bias"), ("topk_indices", "bias")]:
        weights, ids = torch.empty(5, 3), torch.empty(5, 3, dtype=torch.int32)
        vllm.topk_sigmoid(weights, token_expert_indices=None, gating_output=logits, **{ids_name: ids, bias_name: bias})
        assert_chosen(torch, (weights, ids), logits.sigmoid(), logits.sigmoid() + bias)
    rest = {
        "topk_group": 2,
        "topk": 3,
        "renormalize": True,
        "routed_scaling_factor": 1,
        "bias": bias,
        "scoring_func": 1,
    }
    now, earlier = (vllm.grouped_topk(logits, **{name: 4}, **rest) for name in ("num_expert_group", "n_group"))
    assert torch.equal(now[1], earlier[1])


def test_every_vllm_router_drops_padding_rows(torch):
    logits, bias, padding = torch.randn(5, 24), torch.randn(24), torch.tensor([False, True, False, False, True])

    def into(call, *arguments):
        def route(**keywords):
            routes = torch.ones(5, 3), torch.ones(5, 3, dtype=torch.int32)
            call(*routes, None, logits, *arguments, **keywords)
            return routes

        return route

    for route in (
        into(vllm.topk_softmax),
        into(vllm.topk_sigmoid, False, bias),
        into(vllm.topk_hash_softplus_sqrt, False, 1.5, bias),
        lambda **keywords: vllm.grouped_topk(logits, 4, 2, 3, True, 2.5, bias, 1, **keywords),
    ):
        weights, ids = route(is_padding=None)
        want = weights.masked_fill(padding[:, None], 0), ids.masked_fill(padding[:, None], -1)
        torch.testing.assert_close(route(is_padding=padding), want, rtol=0, atol=0)


def test_vllm_square_root_of_softplus(torch):
    logits, bias = torch.randn(5, 24), torch.randn(24)
    scores = torch.nn.functional.softplus(logits).sqrt()
    weights, ids = torch.empty(5, 3), torch.empty(5, 3, dtype=torch.int32)
    vllm.topk_hash_softplus_sqrt(weights, ids, None, logits, False, 1.5, bias)
    assert_chosen(torch, (weights, ids), scores, scores + bias, scale=1.5)

    tokens, table = torch.randint(7, (5,)), torch.rand(7, 24).topk(3).indices
    vllm.topk_hash_softplus_sqrt(weights, ids, None, logits, False, 1.5, bias, tokens, table)
    torch.testing.assert_close((weights, ids.long()), (1.5 * scores.gather(1, table[tokens]), table[tokens]))
    with pytest.raises(warpsmith.ArgumentError, match="bias_vl is not supported"):
        vllm.topk_hash_softplus_sqrt(weights, ids, None, logits, bias_vl=bias)


def test_sglang_biases_the_logits_of_a_softmax_and_the_choice_of_a_sigmoid(torch):
    logits, bias = torch.randn(5, 24), torch.randn(24)
    routes = torch.empty(5, 3), torch.empty(5, 3, dtype=torch.int32)
    sglang.topk_softmax(*routes, logits, False, 2.0, bias)
    biased = 2 * (logits / 2).tanh() + bias
    assert_chosen(torch, routes, biased.softmax(1), biased)
    sglang.topk_sigmoid(*routes, logits, False, bias)
    assert_chosen(torch, routes, logits.sigmoid(), logits.sigmoid() + bias)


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

    torch.testing.assert_close(sglang.merge_state_v2(v_a, s_a, v_b, s_b), merged(v, s, math.e))

    want_v, want_s = merged(v, s, 2)
    want_v[1], want_s[1] = v_a[1], s_a[1]
    flashinfer.merge_state_in_place(v_a, s_a, v_b, s_b, torch.tensor([True, False, True]))
    torch.testing.assert_close((v_a, s_a), (want_v, want_s))


@pytest.mark.parametrize("with_context", [0, 2, 5])
def test_vllm_merges_only_the_tokens_with_context(torch, with_context):
    v, s = torch.randn(5, 2, 3, 24), torch.randn(5, 2, 3)
    want_v, want_s = merged(v, s, math.e)
    want_v[with_context:], want_s[with_context:] = v[with_context:, 1], s[with_context:, 1]
    v[with_context:, 0], s[with_context:, 0] = math.nan, math.nan
    states = (v[:, 0], s[:, 0].t(), v[:, 1], s[:, 1].t())

    quantised, scale = torch.empty(5, 3, 24, dtype=torch.float8_e4m3fn), torch.tensor(0.02)
    vllm.merge_attn_states(quantised, *states, None, with_context, scale)
    torch.testing.assert_close(quantised.float() * scale, want_v, rtol=2**-4, atol=1e-4)

    lse = torch.empty(3, 5)
    vllm.merge_attn_states(states[0], *states, lse, with_context)
    torch.testing.assert_close((states[0], lse.t()), (want_v, want_s))
    with pytest.raises(warpsmith.ArgumentError, match="is 6, expected 0 to 5 tokens"):
        vllm.merge_attn_states(states[0], *states, lse, 6)


def test_supports_never_raises(torch):
    logits, routes = torch.randn(5, 24), (torch.zeros(5, 3), torch.zeros(5, 3, dtype=torch.int32), None)
    for arguments in [(), (*routes, None), (*routes, "logits"), (*routes, logits[0, 0]), (*routes, logits, [])]:
        assert supports(vllm.topk_softmax, *arguments) is False
    assert supports(vllm.topk_softmax, *routes, logits, added_next_year=1) is False
    assert supports(vllm.topk_softmax, *routes, logits.to("meta")) is False
    assert supports(vllm.topk_softmax, *routes, logits) is True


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
        "vllm_topk_hash_softplus_sqrt": (*routes, logits, False, 1.0, bias),
        "sglang_topk_softmax": (*routes[:2], logits),
        "sglang_topk_sigmoid": (*routes[:2], logits, False, bias),
        "sglang_merge_state": (*pair, pair[0].clone(), pair[1].clone()),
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


def test_inductor_gives_what_eager_calls_give(torch):
    def step(logits, bias, padding, v, s):
        weights, ids = logits.new_empty(len(logits), 3), logits.new_empty(len(logits), 3, dtype=torch.int32)
        vllm.topk_sigmoid(weights, topk_indices=ids, token_expert_indices=None, gating_output=logits, bias=bias)
        grouped = vllm.grouped_topk(logits + 1, 4, 2, 3, True, 2.5, bias, 1, padding)
        gated = sglang.moe_fused_gate(logits, bias, 3, renormalize=False)
        (v_a, v_b), (s_a, s_b), lse = (v * 2).unbind(1), s.unbind(1), s.new_empty(5, len(s))
        cascade = sglang.merge_state_v2(v_a, s_a, v_b, s_b)
        vllm.merge_attn_states(v_a, v_a, s_a.t(), v_b, s_b.t(), lse, 2)
        answers = [supports(xllm.moe_fused_topk, logits, topk, renormalize=False) for topk in (3, 23)]
        return weights * 2, ids, grouped, gated, cascade, v_a + 1, lse, answers

    compiled = torch.compile(step, fullgraph=True)
    for tokens in (4, 7):
        arguments = (torch.randn(tokens, 24), torch.randn(24), torch.arange(tokens) == 1)
        arguments += (torch.randn(tokens, 2, 5, 24), torch.randn(tokens, 2, 5))
        want = step(*arguments)
        assert want[-1] == [True, False]
        torch.testing.assert_close(compiled(*arguments), want, rtol=0, atol=0)


def test_supports_is_traced_with_symbolic_sizes_and_numbers(torch):
    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def ask(logits, topk):
        return supports(xllm.moe_fused_topk, logits + torch.zeros(len(logits), 1), topk, False)

    assert [ask(torch.randn(tokens, 24), topk) for tokens, topk in [(4, 3), (5, 23), (6, 3)]] == [True, False, True]
