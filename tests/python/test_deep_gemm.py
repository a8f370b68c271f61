"""DeepGEMM's calls, against products of the dequantised operands."""

import pytest
import warpsmith

pytest.importorskip("torch")
from warpsmith.compat import deep_gemm, supports

N, K, GROUPS = 24, 256, 2
FP8 = {"type": "e4m3", "scale": "f32"}
MX = {"type": "e4m3", "scale": "ue8m0"}
GEMM = {"op": "scaled_gemm", "n": N, "k": K, "a": FP8 | {"block": [1, 128]}, "b": FP8 | {"block": [128, 128]}}
GEMM |= {"schedule": {"swap_ab": True, "tile_n": 16}}
PACKED = {"a": MX | {"block": [1, 128], "scale_layout": "packed_i32"}, "b": MX | {"block": [1, 32]}}
BF16 = {"a": {"type": "bf16"}, "b": {"type": "bf16"}, "schedule": {}}
SPECS = [
    GEMM | {"alpha": 3},
    GEMM | {"out": "f32", "epilogue": {"accumulate": True}},
    GEMM | {"out": "f16", "epilogue": {"bias": True}},
    *(
        GEMM | {"groups": GROUPS, "layout": layout} | keys
        for layout in ("contiguous", "masked")
        for keys in ({}, PACKED, BF16)
    ),
    GEMM | BF16 | {"out": "f32"},
    GEMM | BF16 | {"out": "f16", "batch_invariant": True},
    GEMM | {"b": FP8 | {"type": "e2m1", "block": [1, 32]}, "schedule": {}},
]


@pytest.fixture(autouse=True)
def _kernels(device):
    for spec in SPECS:
        device.compile(spec)
    if device.name == "none":
        pytest.skip("compiled")


def operand(torch, shape, block, form="f32"):
    """Small integers under power-of-two scales, so that sums are exact. Returns the pair and what it stands for."""
    data = torch.randint(-2, 3, (*shape, K)).to(torch.float8_e4m3fn)
    exponents = torch.randint(-1, 2, (*shape[:-1], -(-shape[-1] // block[0]), K // block[1]))
    spread = (2.0**exponents).repeat_interleave(block[0], -2)[..., : shape[-1], :].repeat_interleave(block[1], -1)
    scales = 2.0**exponents if form == "f32" else (exponents + 127).to(torch.uint8)
    if form == "packed":
        scales = torch.nn.functional.pad(scales, (0, -scales.shape[-1] % 4)).view(torch.int32)
    return (data, scales), data.double() * spread


def test_dense_with_and_without_c(torch):
    (a, a_value), (b, b_value) = operand(torch, (5,), (1, 128)), operand(torch, (N,), (128, 128))
    scales = deep_gemm.get_mn_major_tma_aligned_tensor(a[1])
    assert scales.stride() == (1, 8)
    assert deep_gemm.get_mn_major_tma_aligned_tensor(scales) is scales
    d = torch.empty(5, N, dtype=torch.bfloat16)
    deep_gemm.set_num_sms(2)
    assert deep_gemm.get_num_sms() == 2
    deep_gemm.fp8_gemm_nt((a[0], scales), b, d)
    deep_gemm.set_num_sms(0)
    assert deep_gemm.get_num_sms() > 2
    assert torch.equal(d, (a_value @ b_value.t()).bfloat16())

    total = torch.ones(5, N)
    deep_gemm.fp8_gemm_nt(a, b, total, c=total, recipe=(1, 128, 128))
    assert torch.equal(total, (a_value @ b_value.t() + 1).float())


def test_recipes_by_position_in_the_order_of_today_and_of_earlier(torch):
    (a, a_value), (b, b_value) = operand(torch, (5,), (1, 128)), operand(torch, (N,), (128, 128))
    recipes = ((1, 128), (128, 128))
    for rest, alpha in [(("nk", True), 1), (("nk", True, *recipes, 2.0), 2), ((*recipes, "nk", True, 2.0), 2)]:
        d = torch.empty(5, N, dtype=torch.bfloat16)
        deep_gemm.fp8_gemm_nt(a, b, d, None, None, *rest)
        assert torch.equal(d, (alpha * a_value @ b_value.t()).bfloat16())
    assert not supports(deep_gemm.fp8_gemm_nt, a, b, d, None, None, (1, 128), (1, 128))
    with pytest.raises(warpsmith.ArgumentError, match="epilogue is not supported"):
        deep_gemm.fp8_gemm_nt(a, b, d, epilogue=object())


def test_fp4_weights_with_transformed_scales(torch):
    a, a_value = operand(torch, (5,), (1, 128))
    codes, scales = torch.randint(16, (N, K)), 2.0 ** torch.randint(-1, 2, (N, K // 32))
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
    b_value = torch.cat([magnitudes, -magnitudes])[codes] * scales.repeat_interleave(32, 1)
    packed = (codes[:, ::2] + 16 * codes[:, 1::2]).to(torch.uint8).view(torch.int8)
    transformed = deep_gemm.transform_sf_into_required_layout(scales, N, K, (1, 1, 32), is_sfa=False)
    d = torch.empty(5, N, dtype=torch.bfloat16)
    deep_gemm.fp8_fp4_gemm_nt(a, (packed, transformed), d, recipe_a=(1, 128), recipe_b=(1, 32))
    assert torch.equal(d, (a_value @ b_value.t()).bfloat16())
    with pytest.raises(warpsmith.ArgumentError, match="b is FP4, so its bytes must be adjacent along k"):
        deep_gemm.fp8_fp4_gemm_nn(a, (packed.mT.contiguous(), scales.mT), d)
    with pytest.raises(warpsmith.ArgumentError, match=r"expected \[1, 2\] for blocks of 128x128"):
        deep_gemm.transform_sf_into_required_layout(scales, N, K, (1, 128, 128), is_sfa=False)


def test_scales_pack_four_exponents_to_a_word(torch):
    scales = 2.0 ** torch.arange(10.0).view(2, 5)
    packed = deep_gemm.utils.layout.get_mn_major_tma_aligned_packed_ue8m0_tensor(scales)
    assert packed.stride() == (1, 4)
    assert packed.contiguous().view(torch.uint8).tolist() == [[*range(at, at + 5), 0, 0, 0] for at in (127, 132)]


def test_bf16(torch):
    (_, a), (_, b) = operand(torch, (GROUPS, 6), (1, 128)), operand(torch, (GROUPS, N), (1, 128))
    dense, masked = torch.empty(6, N), torch.empty(GROUPS, 6, N, dtype=torch.bfloat16)
    deep_gemm.bf16_gemm_nt(a[0].bfloat16(), b[0].bfloat16(), dense)
    assert torch.equal(dense, (a[0] @ b[0].t()).float())
    deep_gemm.m_grouped_bf16_gemm_nt_masked(a.bfloat16(), b.bfloat16(), masked, torch.full((2,), 6).int(), 6)
    assert torch.equal(masked, (a @ b.mT).bfloat16())
    deep_gemm.m_grouped_bf16_gemm_nt_contiguous(a[0].bfloat16(), b.bfloat16(), masked[0], torch.ones(6).int())
    assert torch.equal(masked[0], (a[0] @ b[1].t()).bfloat16())


@pytest.mark.parametrize("form", ["nn", "tn", "tt"])
@pytest.mark.parametrize("order", ["view", "copy"])
def test_transposed_operands(torch, form, order):
    def flipped(*tensors):
        return [each.mT if order == "view" else each.mT.contiguous() for each in tensors]

    (a, a_value), (b, b_value) = operand(torch, (5,), (1, 128)), operand(torch, (N,), (128, 128))
    a, b = (*a, a_value.bfloat16()), (*b, b_value.bfloat16())
    a, b = flipped(*a) if form[0] == "t" else a, flipped(*b) if form[1] == "n" else b
    d, wide = torch.zeros(5, N, dtype=torch.bfloat16), torch.zeros(5, N)
    assert supports(getattr(deep_gemm, f"fp8_gemm_{form}"), a[:2], b[:2], d)
    assert not d.any()
    getattr(deep_gemm, f"fp8_gemm_{form}")(a[:2], b[:2], d)
    torch.compile(getattr(deep_gemm, f"bf16_gemm_{form}"), fullgraph=True, backend="aot_eager")(a[2], b[2], wide)
    assert torch.equal(d, (a_value @ b_value.t()).bfloat16())
    assert torch.equal(wide, (a_value @ b_value.t()).float())


def test_deterministic_products_take_only_batch_invariant_kernels(torch):
    a, b = torch.ones(5, K, dtype=torch.bfloat16), torch.ones(N, K, dtype=torch.bfloat16).t()

    def served():
        return [supports(deep_gemm.bf16_gemm_nn, a, b, torch.empty(5, N, dtype=d)) for d in (torch.half, torch.float)]

    assert (deep_gemm.get_deterministic_algorithms(), served()) == (False, [True, True])
    deep_gemm.use_deterministic_algorithms(True)
    try:
        assert (deep_gemm.get_deterministic_algorithms(), served()) == (True, [True, False])
    finally:
        deep_gemm.use_deterministic_algorithms(False)


def test_what_stays_with_deepgemm_says_so(torch):
    with pytest.raises(AttributeError, match=r"has no fp8_mqa_logits\. Attention logits.* stay with DeepGEMM"):
        deep_gemm.fp8_mqa_logits()
    (a, _), (b, _) = operand(torch, (GROUPS, 6), (1, 128)), operand(torch, (GROUPS, N), (128, 128))
    call = (a, b, torch.empty(GROUPS, 6, N, dtype=torch.bfloat16), torch.zeros(GROUPS, dtype=torch.int32), 4)
    assert supports(deep_gemm.fp8_m_grouped_gemm_nt_masked, *call)
    assert not supports(deep_gemm.fp8_m_grouped_gemm_nt_masked, *call, enable_overlap=True, signal=call[3])


def test_einsum_over_heads(torch):
    (a, a_value), (b, b_value) = operand(torch, (5, GROUPS), (1, 128)), operand(torch, (GROUPS, N), (128, 128))
    d = torch.empty(5, GROUPS, N, dtype=torch.bfloat16)
    deep_gemm.fp8_einsum("bhr,hdr->bhd", a, b, d)
    assert torch.equal(d, torch.einsum("bhr,hdr->bhd", a_value, b_value).bfloat16())


@pytest.mark.parametrize("counts", [(5, 70), (0, 3), (64, 0), (64, 1)])
@pytest.mark.parametrize("compiled", [False, True])
def test_prefix_sum_layout_packed_at_64_rows(torch, counts, compiled):
    rows, starts = 256, (0, -(-counts[0] // 64) * 64)
    (a, a_value), (b, b_value) = operand(torch, (rows,), (1, 128)), operand(torch, (GROUPS, N), (128, 128))
    ends = torch.tensor([start + count for start, count in zip(starts, counts, strict=True)], dtype=torch.int32)
    want = torch.zeros(rows, N, dtype=torch.bfloat16)
    for group, (start, end) in enumerate(zip(starts, ends, strict=True)):
        want[start:end] = a_value[start:end] @ b_value[group].t()

    def multiply(a, b, ends):
        d = a[0].new_full((rows, N), 7, dtype=torch.bfloat16)
        assert supports(deep_gemm.m_grouped_fp8_gemm_nt_contiguous, a, b, d, ends, use_psum_layout=True)
        before = deep_gemm.get_mk_alignment_for_contiguous_layout()
        deep_gemm.set_mk_alignment_for_contiguous_layout(deep_gemm.get_theoretical_mk_alignment_for_contiguous_layout())
        deep_gemm.m_grouped_fp8_gemm_nt_contiguous(a, b, d, ends, disable_ue8m0_cast=True, use_psum_layout=True)
        deep_gemm.set_mk_alignment_for_contiguous_layout(before)
        return d

    assert torch.equal((torch.compile(multiply, fullgraph=True) if compiled else multiply)(a, b, ends), want)


def test_a_kernel_with_another_epilogue_is_no_match(torch):
    (a, _), (b, _) = operand(torch, (5,), (1, 128)), operand(torch, (N,), (128, 128))
    assert supports(deep_gemm.fp8_gemm_nt, a, b, torch.empty(5, N, dtype=torch.bfloat16))
    assert not supports(deep_gemm.fp8_gemm_nt, a, b, torch.empty(5, N))
    with pytest.raises(warpsmith.MissingKernelError, match='"n": 24, "k": 256, "layout": "dense", "out": "f16"'):
        deep_gemm.fp8_gemm_nt(a, b, torch.empty(5, N, dtype=torch.float16))
    with pytest.raises(warpsmith.ArgumentError, match="a's scales have 1 columns, not K = 256 in blocks"):
        deep_gemm.fp8_gemm_nt((a[0], a[1][:, :1]), b, torch.empty(5, N))


FORMATS = {"fp8": ("f32", (128, 128), "f32"), "mxfp8_fp8": ("packed", (1, 32), "bytes")}


@pytest.mark.parametrize("name", FORMATS)
def test_contiguous(torch, name):
    a_form, *of_b = FORMATS[name]
    step = deep_gemm.get_mk_alignment_for_contiguous_layout()
    (a, a_value), (b, b_value) = operand(torch, (step + 3,), (1, 128), a_form), operand(torch, (GROUPS, N), *of_b)
    layout = torch.tensor([1] * 5 + [-1] * (step - 5) + [0] * 3, dtype=torch.int32)
    d = torch.zeros(step + 3, N, dtype=torch.bfloat16)
    getattr(deep_gemm, f"m_grouped_{name}_gemm_nt_contiguous")(a, b, d, layout)
    want = torch.einsum("mk,mnk->mn", a_value, b_value[layout]) * (layout >= 0)[:, None]
    assert torch.equal(d, want.bfloat16())


@pytest.mark.parametrize("name", FORMATS)
def test_masked_in_one_graph(torch, name):
    a_form, *of_b = FORMATS[name]
    (a, a_value), (b, b_value) = operand(torch, (GROUPS, 6), (1, 128), a_form), operand(torch, (GROUPS, N), *of_b)
    counts = torch.tensor([2, 6], dtype=torch.int32)
    d = torch.zeros(GROUPS, 6, N, dtype=torch.bfloat16)
    call = getattr(deep_gemm, f"m_grouped_{name}_gemm_nt_masked")
    torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")(a, b, d, counts, 4)
    want = a_value @ b_value.mT * (torch.arange(6) < counts[:, None])[..., None]
    assert torch.equal(d, want.bfloat16())


def test_the_op_passes_opcheck(torch):
    (a, _), (b, _) = operand(torch, (5,), (1, 128)), operand(torch, (N,), (128, 128))
    arguments = ("dense", *a, *b, torch.zeros(5, N, dtype=torch.bfloat16), None, 0, None, [128, 128])
    # Its test of the schema multiplies the inputs, which torch cannot do in FP8.
    tests = ("test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic")
    assert set(torch.library.opcheck(torch.ops.warpsmith.deep_gemm_gemm, arguments, test_utils=tests).values()) == {
        "SUCCESS"
    }
