"""The epilogues of `scaled_gemm`, and one that a user writes."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, assert_unwritten, blank, normal, place
from tests.kernels.gemm_oracle import FP8, MX, Product, gemm, operand, relative_error
from tests.kernels.harness import case_id
from tests.kernels.quantized import assert_quantized, blank_quantized, ceil_div, unpack_elements, unpack_scales

SCHEDULES = [
    {"tile_m": 128, "tile_n": 256},
    {"swap_ab": True, "tile_m": 256, "tile_n": 32},
    {"swap_ab": True, "tile_m": 256, "tile_n": 8, "split_k": 2},
]


def silu_mul(x):
    gate, up = np.split(x, 2, axis=1)
    return gate / (1 + np.exp(-gate)) * up


@pytest.mark.parametrize("schedule", SCHEDULES, ids=case_id)
@pytest.mark.parametrize("layout", ["dense", "masked"])
def test_alphas_bias_and_accumulating_in_place(device, layout, schedule):
    groups = 1 if layout == "dense" else 3
    spec = gemm(
        264,
        256,
        layout=layout,
        groups=groups,
        alpha=0.5,
        epilogue={"bias": True, "accumulate": True},
        schedule=schedule,
    )
    kernel, product = device.compile(spec), Product(spec, 35 if layout == "dense" else [33, 0, 2])
    bias, group_alpha = normal(1, product.codes["b"].shape[:-1], "bf16"), place([3, 5, -2][:groups], "f32")
    out, live = product.blank(), product.groups >= 0
    out[live] = before = normal(2, out[live].shape, "bf16")
    kernel(**product.inputs(), bias=bias, group_alpha=group_alpha, c=out, out=out)
    rows = product.groups[live]
    added = bias.reshape(groups, -1)[rows].astype(np.float64) + before.astype(np.float64)
    product.assert_close(out, 0.5 * group_alpha[rows, None] * product.exact() + added)


@pytest.mark.parametrize("tma_store", [False, True])
def test_the_spare_tile_of_a_multicast_pair_touches_nothing(device, tma_store):
    spec = gemm(192, 128, epilogue={"bias": True}, schedule={"tile_n": 64, "multicast_a": True, "tma_store": tma_store})
    kernel, product = device.compile(spec), Product(spec, 5)
    bias, out = normal(1, (192,), "bf16"), product.blank(pad=64)
    kernel(**product.inputs(), bias=bias, out=out)
    product.assert_close(out, product.exact() + bias.astype(np.float64))


@pytest.mark.parametrize("schedule", [*SCHEDULES, {"widen": True, "tile_m": 128, "tile_n": 64}], ids=case_id)
def test_gating_with_a_bias(device, schedule):
    recipe = MX if "widen" in schedule else FP8
    spec = gemm(400, 256, recipe, layout="offsets", groups=2, epilogue={"bias": True, "gate": {}}, schedule=schedule)
    kernel, product = device.compile(spec), Product(spec, [65, 3])
    bias, out = normal(1, (2, 400), "bf16"), product.blank(200)
    kernel(**product.inputs(), bias=bias, alpha=0.25, out=out)
    product.assert_close(
        out, silu_mul(0.25 * product.exact() + bias[product.groups[product.groups >= 0]].astype(np.float64))
    )


@pytest.mark.parametrize(
    ("to", "schedule"),
    [
        *((operand(128, "f32"), schedule) for schedule in SCHEDULES),
        (operand(32, scale_layout="packed_i32"), SCHEDULES[1]),
    ],
    ids=case_id,
)
def test_quantising_is_that_of_the_rounded_output(device, to, schedule):
    spec = gemm(384, 256, layout="offsets", groups=2, epilogue={"gate": {}}, schedule=schedule)
    plain, fused, product = (
        device.compile(spec),
        device.compile(spec | {"epilogue": {"gate": {}, "quantize": to}}),
        Product(spec, [129, 3]),
    )
    out, live = product.blank(192), product.groups >= 0
    plain(**product.inputs(), out=out)
    outputs = blank_quantized(to, len(out), 192)
    fused(**product.inputs(), **outputs)
    assert_quantized(to, out[live], *(tensor[live] for tensor in outputs.values()))
    for tensor in outputs.values():
        assert_unwritten(tensor[~live])


@pytest.mark.parametrize("block", [100, 4096])
def test_a_dense_product_is_quantised_in_any_blocks(device, block):
    spec, to = gemm(408, 128), operand(block, "f32")
    plain, fused = device.compile(spec), device.compile(spec | {"epilogue": {"quantize": to}})
    product, outputs = Product(spec, 3), blank_quantized(to, 3, 408)
    fused(**product.inputs(), **outputs)
    assert_quantized(to, product.check(plain), **outputs)


def test_a_users_own_fusion(device):
    kernel = device.compile_mlir("kernels_spec/examples/gemm_silu_quantize.mlir", "gemm_silu_quantize")
    product, to = Product(gemm(512, 512), 10), operand(128, "f32")
    for variant in kernel.variants:
        q, q_scale = blank((10, 256), "e4m3"), blank((10, ceil_div(256, 128)), "f32")
        kernel(**product.inputs(), q=q, q_scale=q_scale, variant=variant)
        got = unpack_elements(q, to) * unpack_scales(q_scale, to, 10, 2).repeat(128, 1)
        assert relative_error(got, silu_mul(product.exact())) < 2.0**-5


@pytest.mark.parametrize("schedule", [*SCHEDULES, {"tile_m": 64, "tile_n": 128, "pingpong": True}], ids=case_id)
def test_overwriting_an_input_that_several_warps_read(device, schedule, tmp_path):
    pins = ", ".join(f"{key} = {str(value).lower()}" for key, value in schedule.items())
    (tmp_path / "k.mlir").write_text(f"""
        fuse.kernel @k(%a: tensor<?x256xf8E4M3FN>, %a_scale: tensor<?x2xf32>, %b: tensor<256x256xf8E4M3FN>,
            %b_scale: tensor<2x2xf32>, %gains: tensor<?x2xf32>)
            -> (out: tensor<?x256xf32>, doubled: tensor<?x2xf32> {{may_alias = ["gains"]}})
            attributes {{schedule = {{{pins}}}}} {{
          %x, %groups = fuse.scaled_matmul dense %a * %a_scale block 128, %b * %b_scale block [128, 128]
              : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<256x256xf8E4M3FN>, tensor<2x2xf32> -> tensor<?x256xf32>
          %blocks = fuse.broadcast %gains dims [0, 1] : tensor<?x2xf32> -> tensor<?x2x128xf32>
          %spread = fuse.reshape %blocks : tensor<?x2x128xf32> -> tensor<?x256xf32>
          %out = arith.mulf %x, %spread : tensor<?x256xf32>
          %doubled = arith.addf %gains, %gains : tensor<?x2xf32>
          fuse.return %out, %doubled : tensor<?x256xf32>, tensor<?x2xf32>
        }}""")
    kernel, product = device.compile_mlir(tmp_path / "k.mlir", "k"), Product(gemm(256, 256, out="f32"), 150)
    before = np.random.default_rng(1).uniform(1, 2, (150, 2)).astype(np.float32)
    gains, out = place(before), product.blank()
    kernel(**product.inputs(), gains=gains, out=out, doubled=gains, sm_limit=2)
    product.assert_close(out, product.exact() * before.repeat(128, 1))
    assert_same_bits(gains, 2 * before)


WIDE = "tensor<?x128xf32>"
RACING_ALIASES = {
    "factor": ("a", "tensor<?x128xf8E4M3FN>", f"%new = fuse.convert %x : {WIDE} -> tensor<?x128xf8E4M3FN>"),
    "no columns": ("gain", "tensor<?xf32>", "%new = arith.addf %gain, %gain : tensor<?xf32>"),
    "sliced": (
        "c",
        WIDE,
        f"""%upper = fuse.slice %c dim 1 from 64 : {WIDE} -> tensor<?x64xf32>
            %new = fuse.pad %upper dim 1 : tensor<?x64xf32> -> {WIDE}""",
    ),
}


@pytest.mark.parametrize("tile_n", [64, 128])
@pytest.mark.parametrize("case", RACING_ALIASES)
def test_overwriting_what_other_tiles_read(device, case, tile_n, tmp_path):
    name, tensor, ops = RACING_ALIASES[case]
    (tmp_path / "k.mlir").write_text(f"""
        fuse.kernel @k(%a: tensor<?x128xf8E4M3FN>, %a_scale: tensor<?x1xf32>, %b: tensor<128x128xf8E4M3FN>,
            %b_scale: tensor<1x1xf32>, %gain: tensor<?xf32>, %c: {WIDE})
            -> (out: {WIDE}, new: {tensor} {{may_alias = ["{name}"]}})
            attributes {{schedule = {{tile_m = 128, tile_n = {tile_n}}}}} {{
          %x, %groups = fuse.scaled_matmul dense %a * %a_scale block 128, %b * %b_scale block [128, 128]
              : tensor<?x128xf8E4M3FN>, tensor<?x1xf32>, tensor<128x128xf8E4M3FN>, tensor<1x1xf32> -> {WIDE}
          {ops}
          fuse.return %x, %new : {WIDE}, {tensor}
        }}""")
    kernel, product = device.compile_mlir(tmp_path / "k.mlir", "k"), Product(gemm(128, 128, out="f32"), 150)
    inputs = product.inputs() | {"gain": place(normal(1, (150,), "f32")), "c": place(normal(2, (150, 128), "f32"))}
    out, apart = product.blank(), place(np.zeros_like(inputs[name]))
    kernel(**inputs, out=out, new=apart)
    product.assert_close(out)
    out = product.blank()
    if tile_n < 128:
        with pytest.raises(ValueError, match=f"new cannot overwrite {name}, which other blocks read"):
            kernel(**inputs, out=out, new=inputs[name])
    else:
        kernel(**inputs, out=out, new=inputs[name])
        product.assert_close(out)
        assert_same_bits(inputs[name], apart)
