import numpy as np
import pytest
import warpsmith

from tests.kernels import moe_oracle
from tests.kernels.arrays import assert_same_bits, bits, blank, normal, place
from tests.kernels.gemm_oracle import FP8, MX, Product, dequantize, relative_error, store_scales
from tests.kernels.quantized import unpack_elements
from tests.kernels.route_oracle import assert_routed, route

SOFTMAX = {"experts": 6, "top_k": 2, "dtype": "bf16", "renormalize": True}
GROUPED = {
    "experts": 8,
    "top_k": 3,
    "dtype": "f32",
    "scoring": "sigmoid",
    "bias": "select",
    "groups": 4,
    "top_groups": 2,
}
SMALL = {"op": "moe_layer", "route": SOFTMAX, "hidden": 256, "intermediate": 128, **FP8}
PARALLEL = SMALL | {"route": GROUPED | {"scale": 2.5, "shared_experts": 1}, "local_experts": 4, "hidden": 128}
CLAMPED = SMALL | MX | {"hidden": 96, "intermediate": 160, "dtype": "f16", "limit": 1, "alpha": 1.702, "up_offset": 1}
# Its rows are quantised by blocks of their own, beside the sort.
WIDE = SMALL | {"hidden": 416}
# A product's last bit can move an activation by a whole step of e4m3.
TOLERANCE = 1e-2


class Layer:
    """A kernel with random weights."""

    def __init__(self, device, spec):
        self.spec, self.kernel, self.constants, self.matrices = spec, device.compile(spec), {}, []
        experts = spec["route"]["experts"] + spec["route"].get("shared_experts", 0)
        groups, hidden, width = spec.get("local_experts", experts), spec["hidden"], spec["intermediate"]
        for seed, (name, n, k) in enumerate([("gate_up", 2 * width, hidden), ("down", hidden, width)]):
            drawn = Product(spec | {"layout": "offsets", "groups": groups, "n": n, "k": k}, [0] * groups, seed)
            codes, scales = drawn.codes["b"], drawn.scales["b"]
            self.constants |= {name: place(codes), f"{name}_scale": place(scales)}
            self.matrices.append(dequantize(codes, scales, spec["b"]["block"]))
        if "bias" in spec["route"]:
            self.constants["bias"] = normal(2, (spec["route"]["experts"],), "f32", spread=0.1)
        if "local_experts" in spec:
            self.constants["expert_map"] = place([-1] * (experts - groups) + list(range(groups))[::-1], "i32")

    def inputs(self, tokens, seed=0):
        logits = normal(seed, (tokens, self.spec["route"]["experts"]), self.spec["route"]["dtype"])
        return {
            "logits": logits,
            "x": normal(seed + 1, (tokens, self.spec["hidden"]), self.spec.get("dtype", "bf16"), 0.3),
        }

    def __call__(self, x, **arguments):
        out = blank(x.shape, x.dtype)
        self.kernel(x=x, out=out, **self.constants, **arguments)
        return out

    def expected(self, logits, x):
        weights, ids, _ = route(self.spec["route"], logits, self.constants.get("bias"))
        return moe_oracle.layer(
            self.spec, x, weights, ids, lambda g: [m[g] for m in self.matrices], self.constants.get("expert_map")
        )


@pytest.mark.parametrize(
    ("spec", "batches"),
    [(SMALL, (1, 7, 40)), (PARALLEL, (2, 19)), (CLAMPED, (5,)), (WIDE, (3, 16, 37, 210))],
    ids=["small", "parallel", "clamped", "wide"],
)
def test_against_the_oracle(device, spec, batches):
    layer = Layer(device, spec)
    for tokens in batches:
        inputs, shape = layer.inputs(tokens), (tokens, spec["route"]["top_k"] + spec["route"].get("shared_experts", 0))
        weights, ids = blank(shape, "f32"), blank(shape, "i32")
        out = layer(**inputs, weights=weights, ids=ids)
        assert_routed(spec["route"], weights, ids, inputs["logits"], layer.constants.get("bias"))
        assert relative_error(out, layer.expected(**inputs)) <= TOLERANCE


def test_the_result_does_not_depend_on_the_workspace_or_the_strides(device):
    layer = Layer(device, SMALL)
    inputs = layer.inputs(3)
    want = layer(**inputs)
    size = layer.kernel.raw.workspace_bytes(**inputs, **layer.constants, out=want) if device.name == "sim" else 1 << 20
    assert_same_bits(layer(**inputs, workspace=place(np.full(size, 0xFF), "u8")), want)
    assert_same_bits(layer(**{name: place(array, shift=1, pad=1) for name, array in inputs.items()}), want)


def test_padding_rows_and_a_nan_stay_out_of_the_others(device):
    layer = Layer(device, SMALL)
    inputs = layer.inputs(5)
    want = layer(**inputs)
    inputs["x"][[0, 3, 4]] = np.nan
    out = layer(**inputs, valid_rows=place([3], "i32"))
    assert np.isnan(out[0].astype(np.float32)).all()
    assert_same_bits(out[1:3], want[1:3])
    np.testing.assert_array_equal(out[3:], 0)


def test_the_shared_expert_is_added_and_the_output_may_overwrite_x(device):
    layer = Layer(device, SMALL)
    inputs, shared = layer.inputs(2), normal(5, (2, SMALL["hidden"]), "bf16", spread=10)
    want = layer.expected(**inputs) + shared.astype(np.float64)
    layer.kernel(**inputs, **layer.constants, shared=shared, out=inputs["x"])
    assert relative_error(inputs["x"], want) <= TOLERANCE


def test_the_caller_may_route(device):
    given = {"routed": {"experts": 6, "top_k": 2, "index_type": "i64"}}
    routed = device.compile({key: value for key, value in SMALL.items() if key != "route"} | given)
    layer = Layer(device, SMALL)
    inputs, weights, ids = layer.inputs(3), blank((3, 2), "f32"), blank((3, 2), "i32")
    want, out = layer(**inputs, weights=weights, ids=ids), blank((3, SMALL["hidden"]), "bf16")
    routed(x=inputs["x"], weights=weights, ids=place(ids, "i64"), out=out, **layer.constants)
    assert_same_bits(out, want)


@pytest.mark.parametrize("arch", ["sm_100a", "sm_120a"])
def test_nvfp4_with_global_scales(device, arch):
    nvfp4 = {"type": "e2m1", "block": [1, 16], "scale": "ue4m3"}
    spec = SMALL | {"hidden": 96, "intermediate": 64, "a": nvfp4, "b": nvfp4 | {"scale_layout": "swizzled_128x4"}}
    kernel, rng = device.compile(spec, arch), np.random.default_rng(0)
    arguments, matrices = {"logits": normal(1, (5, 6), "bf16"), "x": normal(2, (5, 96), "bf16")}, []
    for name, n, k in ("gate_up", 128, 96), ("down", 96, 64):
        codes, alphas = rng.integers(0, 256, (6, n, k // 2), np.uint8), place(rng.uniform(0.02, 0.08, 6), "f32")
        scales = place(rng.uniform(0.5, 2, (6, n, k // 16)), "e4m3")
        arguments |= {
            name: place(codes),
            f"{name}_scale": store_scales(bits(scales), spec["b"]),
            f"{name}_alpha": alphas,
        }
        matrices.append(dequantize(unpack_elements(codes, nvfp4), scales, (1, 16)) * alphas[:, None, None])
    out = blank((5, 96), "bf16")
    kernel(**arguments, out=out)
    weights, ids, _ = route(SOFTMAX, arguments["logits"])
    want = moe_oracle.layer(spec, arguments["x"], weights, ids, lambda group: [each[group] for each in matrices])
    assert relative_error(out, want) <= TOLERANCE


def test_no_tokens_and_no_local_expert(device):
    layer = Layer(device, PARALLEL)
    assert layer(**layer.inputs(0)).shape == (0, PARALLEL["hidden"])
    layer.constants["expert_map"][:] = -1
    np.testing.assert_array_equal(layer(**layer.inputs(2)), 0)


@pytest.mark.gpu
def test_batch_invariant_rows_have_the_same_bits_in_any_batch(device):
    layer = Layer(device, SMALL | {"hidden": 2048, "intermediate": 768, "batch_invariant": True})
    inputs = layer.inputs(3000)
    whole = layer(**inputs)
    assert relative_error(whole, layer.expected(**inputs)) <= TOLERANCE
    for tokens in (1, 16, 100, 400):
        assert_same_bits(layer(**{name: place(array[:tokens]) for name, array in inputs.items()}), whole[:tokens])


@pytest.mark.parametrize("block", [384, 4096])
def test_a_scale_may_cover_more_than_a_tile(device, block):
    per_block = {"type": "e4m3", "block": [1, block], "scale": "f32"}
    layer = Layer(device, SMALL | {"hidden": 64, "intermediate": 416, "a": per_block, "b": per_block})
    inputs = layer.inputs(2)
    assert relative_error(layer(**inputs), layer.expected(**inputs)) <= TOLERANCE


def test_rows_that_a_mask_calls_padding_get_zeros(device):
    layer = Layer(device, SMALL)
    inputs, is_padding = layer.inputs(19), np.arange(19) % 3 == 1
    want = layer(**inputs)
    inputs["x"][is_padding] = np.nan
    out = layer(**inputs, is_padding=place(is_padding, "u8"))
    assert_same_bits(out[~is_padding], want[~is_padding])
    np.testing.assert_array_equal(out[is_padding], 0)


def test_tokens_may_come_quantised(device):
    plain, keys = Layer(device, SMALL), {key: value for key, value in SMALL.items() if key != "route"}
    quantizer = device.compile({"op": "quantize", "width": 256, "dtype": "bf16", "to": SMALL["a"]})
    routed = device.compile(keys | {"routed": {"experts": 6, "top_k": 2}, "quantized": True})
    masked = device.compile(keys | {"masked": {"experts": 6}})
    for tokens in 3, 70:
        inputs, weights, ids = plain.inputs(tokens), blank((tokens, 2), "f32"), blank((tokens, 2), "i32")
        want, out = plain(**inputs, weights=weights, ids=ids), blank((tokens, 256), "bf16")
        q, scale = blank((tokens, 256), "e4m3"), blank((tokens, 2), "f32")
        quantizer(x=inputs["x"], q=q, q_scale=scale)
        routed(x=q, x_scale=scale, ids=ids, weights=weights, out=out, **plain.constants)
        assert_same_bits(out, want)

        # As DeepEP's low-latency mode delivers them, with NaN after each expert's last row.
        sent = [np.nonzero(ids == expert)[0] for expert in range(6)]
        x, x_scale = place(np.full((6, tokens, 256), np.nan), "e4m3"), place(np.full((6, 2, tokens), np.nan), "f32").mT
        for expert, rows in enumerate(sent):
            x[expert, : len(rows)], x_scale[expert, : len(rows)] = q[rows], scale[rows]
        y, total = blank(x.shape, "bf16"), np.zeros(out.shape)
        masked(x=x, x_scale=x_scale, counts=place(list(map(len, sent)), "i32"), out=y, **plain.constants)
        for expert, rows in enumerate(sent):
            total[rows] += y[expert, : len(rows)].astype(np.float64) * weights[ids == expert][:, None]
        assert relative_error(total, plain.expected(**inputs)) <= TOLERANCE


def test_the_workspace_follows_from_the_sizes_alone(device):
    layer = Layer(device, SMALL)
    for tokens in 1, 40, 300:
        size = layer.kernel.raw.workspace_bytes_for("cuda" if device.name == "cuda" else "sim", T=tokens)
        layer(**layer.inputs(tokens), workspace=blank((size,), "u8"))
        with pytest.raises(warpsmith.ArgumentError, match="workspace"):
            layer(**layer.inputs(tokens), workspace=blank((size - 16,), "u8"))
    with pytest.raises(warpsmith.ArgumentError, match=r"has the sizes \['T'\], but was given \['M'\]"):
        layer.kernel.raw.workspace_bytes_for(M=1)
