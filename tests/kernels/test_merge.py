from math import inf, nan

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, assert_unwritten, bits, blank, normal, place, to_numpy
from tests.kernels.harness import ARCHS, case_id
from tests.kernels.merge_oracle import assert_merged

PAIR = {"form": "pair", "head_dim": 128, "dtype": "bf16", "lse_base": "2"}
STACKED = PAIR | {"form": "stacked"}
RAGGED = PAIR | {"form": "ragged"}
NARROW = RAGGED | {"head_dim": 8, "lse_base": "e"}
HALF_PAIR = PAIR | {"head_dim": 64, "dtype": "f16", "lse_base": "e"}
WIDE_PAIRS = [PAIR | {"head_dim": 192, "lse_base": "e"}, PAIR | {"head_dim": 576, "dtype": "f16"}]
SPECS = [
    PAIR,
    STACKED,
    RAGGED,
    NARROW,
    *WIDE_PAIRS,
    PAIR | {"head_dim": 40, "dtype": "f32", "out_dtype": "e4m3"},
    STACKED | {"head_dim": 80, "dtype": "f32", "out_dtype": "f16", "lse_base": "e"},
    RAGGED | {"head_dim": 72, "dtype": "f16", "out_dtype": "e4m3"},
    RAGGED | {"head_dim": 1024, "dtype": "f32", "lse_base": "e"},
]
# Lengths on both sides of each point where a schedule changes its way.
LENGTHS = [1, 0, 2, 3, 4, 5, 8, 9, 1, 17, 0, 70, 2]
every_form = pytest.mark.parametrize("spec", [PAIR, STACKED, RAGGED], ids=["pair", "stacked", "ragged"])
with_and_without_fast_path = pytest.mark.parametrize("heads", [8, 3])


def compile_merge(device, spec, arch="sm_90a"):
    return device.compile({"op": "merge_states", **spec}, arch)


def random_inputs(spec, lengths, heads=3):
    """A row for each of `lengths`. Stacked rows all take the last length, and a pair's are 2."""

    def states(seed, suffix, *lead):
        return {
            f"v_{suffix}": normal(seed, (*lead, heads, spec["head_dim"]), spec["dtype"]),
            f"s_{suffix}": normal(seed + 1, (*lead, heads), "f32", 3),
        }

    scale = {"out_scale": place([0.007], "f32")} if spec.get("out_dtype") == "e4m3" else {}
    if spec["form"] == "pair":
        return states(1, "a", len(lengths)) | states(3, "b", len(lengths)) | scale
    if spec["form"] == "stacked":
        return states(1, "in", len(lengths), lengths[-1]) | scale
    return states(1, "in", sum(lengths)) | {"indptr": place(np.cumsum([0, *lengths]), "i32")} | scale


def with_empty_states(inputs):
    """Makes about a third of the states empty, in both ways, and fills their values with NaN."""
    rng = np.random.default_rng(0)
    for suffix in ("a", "b") if "v_a" in inputs else ("in",):
        sums = inputs[f"s_{suffix}"]
        empty = rng.random(sums.shape) < 0.35
        sums[empty], inputs[f"v_{suffix}"][empty] = rng.choice([-inf, inf], empty.sum()), nan
    return inputs


def blank_outputs(spec, inputs, **layout):
    sums = inputs.get("s_a", inputs.get("s_in"))
    shape = (len(inputs["indptr"]) - 1 if "indptr" in inputs else len(sums), sums.shape[-1])
    return {
        "v": blank((*shape, spec["head_dim"]), spec.get("out_dtype", spec["dtype"]), **layout),
        "s": blank(shape, "f32", **layout),
    }


def check(kernel, spec, inputs, outputs=None, **options):
    outputs = outputs or blank_outputs(spec, inputs)
    kernel(**inputs, **outputs, **options)
    assert_merged(spec, inputs, **outputs)
    return outputs


@pytest.mark.parametrize("spec", SPECS, ids=case_id)
def test_every_variant_with_empty_states(device, spec):
    kernel, heads = compile_merge(device, spec), 5 if spec["head_dim"] < 200 else 2
    batches = [[n, n] for n in (0, 1, 2, 3, 9, 70)] if spec["form"] == "stacked" else [LENGTHS]
    for inputs in (with_empty_states(random_inputs(spec, lengths, heads)) for lengths in batches):
        for variant in kernel.variants:
            check(kernel, spec, inputs, variant=variant)


@pytest.mark.parametrize("spec", [spec for spec in SPECS if spec["head_dim"] < 200], ids=case_id)
def test_fast_paths_for_compact_tensors(device, spec):
    """With heads that fill whole blocks, and at both ends of each range of lengths that has a launch of its own."""
    kernel, heads = compile_merge(device, spec), 16 if spec["head_dim"] > 64 else 64
    batches = [[n, n] for n in (1, 2, 3, 4, 5, 7, 8, 9, 31, 32, 64, 65)] if spec["form"] == "stacked" else [LENGTHS]
    for inputs in (with_empty_states(random_inputs(spec, lengths, heads)) for lengths in batches):
        for variant in kernel.variants[:-1]:
            check(kernel, spec, inputs, variant=variant)


@pytest.mark.gpu
@pytest.mark.parametrize("spec", SPECS, ids=case_id)
def test_a_few_long_rows_among_many_short_ones(device, spec):
    lengths = np.random.default_rng(0).choice([0, 1, 2, 300], 600, p=[0.1, 0.5, 0.39, 0.01]).tolist()
    kernel, inputs = compile_merge(device, spec), random_inputs(spec, [*lengths, 7], 1 + 1024 // spec["head_dim"])
    for variant in kernel.variants:
        check(kernel, spec, inputs, variant=variant)


def test_long_rows_are_found_wherever_they_lie_in_a_large_batch(device):
    """On the simulator's few multiprocessors, a warp takes several rows, and the search for long ones several steps."""
    lengths = np.arange(4500) % 3
    lengths[[0, 1, 16, 32, 2000, 4080, 4096, 4499]] = 40
    check(compile_merge(device, NARROW), NARROW, random_inputs(NARROW, lengths, heads=1))


@pytest.mark.parametrize("form", ["stacked", "ragged"])
def test_more_rows_than_a_fast_path_can_take(device, form):
    spec = NARROW | {"form": form}
    kernel, inputs = compile_merge(device, spec), random_inputs(spec, [1] * 2**16, heads=1)
    outputs = blank_outputs(spec, inputs)
    kernel(**inputs, **outputs, variant=0)
    assert_same_bits(outputs["v"], inputs["v_in"].reshape(outputs["v"].shape))


@pytest.mark.parametrize("arch", [arch for arch in ARCHS if arch != "sm_90a"])
def test_other_archs(device, arch):
    spec = RAGGED | {"out_dtype": "e4m3"}
    check(compile_merge(device, spec, arch), spec, with_empty_states(random_inputs(spec, LENGTHS)))


@every_form
@pytest.mark.parametrize("layout", [{"pad": 8}, {"pad": 1}, {"shift": 1}], ids=case_id)
def test_padded_and_misaligned_views(device, spec, layout):
    inputs = {name: place(array, **layout) for name, array in random_inputs(spec, [0, 1, 2, 19]).items()}
    check(compile_merge(device, spec), spec, inputs, blank_outputs(spec, inputs, **layout))


@every_form
def test_one_view_among_compact_tensors_rules_out_the_fast_paths(device, spec):
    kernel, inputs = compile_merge(device, spec), random_inputs(spec, [1, 2], heads=8)
    for name in (*inputs, "v", "s"):
        tensors = inputs | blank_outputs(spec, inputs)
        tensors[name] = place(tensors[name], **{"step": 2} if name == "indptr" else {"pad": 8})
        check(kernel, spec, {name: tensors[name] for name in inputs}, {name: tensors[name] for name in "vs"})


@every_form
def test_log_sum_exps_with_heads_first(device, spec):
    inputs = random_inputs(spec, [2, 1, 5, 3])
    tensors = inputs | blank_outputs(spec, inputs)
    tensors |= {name: place(array, transposed=True) for name, array in tensors.items() if name[0] == "s"}
    check(compile_merge(device, spec), spec, {name: tensors[name] for name in inputs}, {n: tensors[n] for n in "vs"})


def test_sides_with_different_strides(device):
    inputs = random_inputs(PAIR, [2] * 4)
    inputs["v_a"] = place(inputs["v_a"], pad=64)
    inputs["v_b"] = place(inputs["v_b"].swapaxes(0, 1)).swapaxes(0, 1)
    inputs["s_b"] = place(inputs["s_b"], step=3)
    check(compile_merge(device, PAIR), PAIR, inputs)


@every_form
@with_and_without_fast_path
def test_the_merged_log_sum_exp_is_optional(device, spec, heads):
    inputs = random_inputs(spec, [1, 0, 3], heads)
    check(compile_merge(device, spec), spec, inputs, {"v": blank_outputs(spec, inputs)["v"]})


@every_form
@pytest.mark.parametrize("offset", [-5e4, -3e38, 3e38])
def test_extreme_finite_log_sum_exps(device, spec, offset):
    inputs = random_inputs(spec, [1, 2, 3])
    inputs |= {name: place(array + offset) for name, array in inputs.items() if name[0] == "s"}
    check(compile_merge(device, spec), spec, inputs)


@every_form
def test_nan_in_a_live_state_reaches_only_its_own_head(device, spec):
    inputs = random_inputs(spec, [2, 2, 2])
    suffix = "a" if spec is PAIR else "in"
    inputs[f"v_{suffix}"].flat[5], inputs[f"s_{suffix}"].flat[-1] = nan, nan
    assert np.isnan(check(compile_merge(device, spec), spec, inputs)["s"]).sum() == 1


@pytest.mark.parametrize("spec", [PAIR, *WIDE_PAIRS], ids=case_id)
@pytest.mark.parametrize(("heads", "mask_step"), [(7, 2), (8, 1), (8, None)])
def test_in_place(device, spec, heads, mask_step):
    kernel, inputs = compile_merge(device, spec), with_empty_states(random_inputs(spec, [2] * 6, heads))
    if mask_step:
        inputs["mask"] = place([1, 0, 0, 255, 2, 1], "u8", step=mask_step)
    for variant in kernel.variants:
        v, s = place(inputs["v_a"]), place(inputs["s_a"])
        kernel(**inputs | {"v_a": v, "s_a": s}, v=v, s=s, variant=variant)
        assert_merged(spec, inputs, v, s)


@every_form
def test_one_state_is_copied_bit_for_bit(device, spec):
    """Over every bf16 pattern, NaN payloads, subnormals and -0 among them."""
    inputs = random_inputs(spec, [1] * 16, heads=32)
    v, s = (inputs.get(f"{name}_a", inputs.get(f"{name}_in")) for name in "vs")
    bits(v).flat, s.flat[:3] = np.arange(2**16), [-0.0, 1e-42, -3e38]
    outputs = blank_outputs(spec, inputs)
    if spec is PAIR:
        inputs["s_b"][...] = -inf
    compile_merge(device, spec)(**inputs, **outputs)
    assert_same_bits(outputs["v"], v.reshape(outputs["v"].shape))
    assert_same_bits(outputs["s"], s.reshape(outputs["s"].shape))


@pytest.mark.parametrize("length", [2, 5, 40])
def test_one_live_state_among_empty_ones_is_unchanged(device, length):
    kernel, inputs = compile_merge(device, RAGGED), random_inputs(RAGGED, [length])
    inputs["s_in"][:-1], inputs["v_in"][-1, :, :4] = -inf, [-0.0, 1e-39, inf, 3e38]
    for variant in kernel.variants:
        outputs = check(kernel, RAGGED, inputs, variant=variant)
        assert_same_bits(outputs["v"], inputs["v_in"][-1:])
        assert_same_bits(outputs["s"], inputs["s_in"][-1:])


@pytest.mark.parametrize("valid", [-3, 0, 10, 99])
@with_and_without_fast_path
def test_rows_from_valid_rows_on_are_not_written(device, valid, heads):
    kernel, inputs = compile_merge(device, NARROW), random_inputs(NARROW, LENGTHS, heads)
    live = max(valid, 0)
    for variant in kernel.variants:
        outputs = blank_outputs(NARROW, inputs)
        kernel(**inputs, **outputs, valid_rows=place([valid], "i32"), variant=variant)
        assert_merged(
            NARROW, inputs | {"indptr": inputs["indptr"][: live + 1]}, outputs["v"][:live], outputs["s"][:live]
        )
        for output in outputs.values():
            assert_unwritten(output[live:])


@pytest.mark.parametrize(
    ("spec", "lengths", "valid"),
    [(RAGGED, LENGTHS, 99), (NARROW, [*LENGTHS, *[1] * 2500, *LENGTHS * 3], 2540)],
    ids=["few rows", "a warp looks at many rows"],
)
def test_write_through_leaves_rows_that_were_not_split(device, spec, lengths, valid):
    kernel, inputs = compile_merge(device, spec | {"write_through": True}), random_inputs(spec, lengths)
    merged = check(compile_merge(device, spec), spec, inputs)
    split = (np.array(lengths) > 1) & (np.arange(len(lengths)) < valid)
    for variant in kernel.variants:
        outputs = blank_outputs(spec, inputs)
        kernel(**inputs, **outputs, valid_rows=place([valid], "i32"), variant=variant)
        for name, output in outputs.items():
            assert_unwritten(output[~split])
            merged[name][split] = output[split]
        assert_merged(spec, inputs, **merged)


@pytest.mark.parametrize(
    "indptr", [[0, 9, 3, 5, 5], [0, 2, 2**31 - 1, 4, 50], [-(2**31), 3, -1, 2**31 - 1, -7]], ids=str
)
@with_and_without_fast_path
def test_an_indptr_that_falls_or_overruns_stays_inside_the_tensors(device, indptr, heads):
    """A read outside would bring in the NaN around the tensors, and the simulator would stop it."""
    kernel, inputs = compile_merge(device, NARROW), random_inputs(NARROW, [3] * 4, heads)
    for variant in kernel.variants:
        check(kernel, NARROW, inputs | {"indptr": place(indptr, "i32")}, variant=variant)


def test_no_rows_and_no_states(device):
    kernel = compile_merge(device, NARROW)
    check(kernel, NARROW, random_inputs(NARROW, []))
    assert (check(kernel, NARROW, random_inputs(NARROW, [0, 0]))["s"] == -inf).all()


@pytest.mark.parametrize("spec", [STACKED, RAGGED], ids=["stacked", "ragged"])
def test_batch_invariant_rows_have_the_same_bits_in_every_variant(device, spec):
    spec = spec | {"out_dtype": "f32", "batch_invariant": True}
    kernel, inputs = compile_merge(device, spec), random_inputs(spec, [2, 7, 37])
    first, *others = (check(kernel, spec, inputs, variant=variant) for variant in kernel.variants)
    for outputs in others:
        for name, output in outputs.items():
            assert_same_bits(output, first[name])


def attend(queries, keys, values):
    scores = np.einsum("hd,nhd->nh", queries, keys) / np.sqrt(queries.shape[-1])
    total = np.exp(scores).sum(0)
    return np.einsum("nh,nhd->hd", np.exp(scores) / total, values), np.log(total)


def test_merging_split_attention_gives_the_attention_over_all_keys(device):
    spec, rng = RAGGED | {"head_dim": 64, "dtype": "f32", "lse_base": "e"}, np.random.default_rng(0)
    parts, wholes, counts = [], [], [1, 2, 5, 33]
    for count in counts:
        queries, (keys, values) = 2 * rng.standard_normal((4, 64)), rng.standard_normal((2, 200, 4, 64))
        wholes.append(attend(queries, keys, values))
        parts += [attend(queries, keys[part], values[part]) for part in np.array_split(np.arange(200), count)]
    v_in, s_in = (place(array, "f32") for array in zip(*parts, strict=True))
    inputs = {"v_in": v_in, "s_in": s_in, "indptr": place(np.cumsum([0, *counts]), "i32")}
    outputs = check(compile_merge(device, spec), spec, inputs)
    for output, whole in zip(outputs.values(), zip(*wholes, strict=True), strict=True):
        np.testing.assert_allclose(output, whole, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize(
    ("base", "a", "b", "want"),
    [
        ("e", (0, -inf), (0, -inf), (0, -inf)),
        ("e", (0, inf), (3, 1), (3, 1)),
        ("e", (nan, -inf), (3, 1), (3, 1)),
        ("e", (1, 0), (3, 0), (2, np.log(2))),
        ("2", (1, 3), (0, 0), (8 / 9, np.log2(9))),
    ],
    ids=["both empty", "+inf is empty", "empty NaN", "equal weights", "base 2"],
)
def test_known_pairs(device, base, a, b, want):
    spec = HALF_PAIR | {"lse_base": base}
    inputs = random_inputs(spec, [2], heads=128)
    for name, value in zip(("v_a", "s_a", "v_b", "s_b"), a + b, strict=True):
        inputs[name][...] = value
    for output, value in zip(check(compile_merge(device, spec), spec, inputs).values(), want, strict=True):
        np.testing.assert_allclose(output, value, rtol=1e-3)


def test_known_ragged_rows(device):
    inputs = random_inputs(NARROW, [1, 0, 2], heads=1)
    inputs["v_in"].T[...], inputs["s_in"].T[...] = [5, 1, 3], [4, 0, 0]
    outputs = check(compile_merge(device, NARROW), NARROW, inputs)
    assert (outputs["v"].T == [5, 0, 2]).all()
    np.testing.assert_allclose(outputs["s"][:, 0], [4, -inf, np.log(2)], rtol=1e-6)


@pytest.mark.gpu
@every_form
def test_past_2_to_the_32_elements(device, spec):
    kernel, torch, tokens = compile_merge(device, spec), device.torch, 2**18 + 8
    v_in = torch.randn(tokens + 1, 128, 128, dtype=torch.bfloat16, device="cuda")
    s_in = torch.randn(tokens + 1, 128, device="cuda")
    v, s = torch.empty_like(v_in[1:]), torch.empty_like(s_in[1:])
    indptr = torch.arange(tokens + 1, dtype=torch.int32, device="cuda")
    indptr[-1] += 1
    # In each form, the last row merges the last two states.
    inputs = {
        "pair": {"v_a": v_in[:-1], "s_a": s_in[:-1], "v_b": v_in[1:], "s_b": s_in[1:]},
        "stacked": {"v_in": v_in.unfold(0, 2, 1).movedim(-1, 1), "s_in": s_in.unfold(0, 2, 1).movedim(-1, 1)},
        "ragged": {"v_in": v_in, "s_in": s_in, "indptr": indptr},
    }[spec["form"]]
    last = {"v_in": to_numpy(v_in[None, -2:]), "s_in": to_numpy(s_in[None, -2:])}
    for variant in kernel.variants:
        kernel.raw(**inputs, v=v.zero_(), s=s.zero_(), variant=variant)
        assert_merged(spec, last, to_numpy(v[-1:]), to_numpy(s[-1:]))


@pytest.mark.gpu
@pytest.mark.parametrize(("tokens", "states"), [(2**16 - 1, 4), (2**16, 2), (2**16 - 1, 5), (2**16 - 1, 8)])
def test_both_sides_of_the_fast_paths_limits_on_rows_and_bytes(device, tokens, states):
    kernel, torch = compile_merge(device, STACKED), device.torch
    v_in = torch.randn(tokens, states, 32, 128, dtype=torch.bfloat16, device="cuda")
    s_in = torch.randn(tokens, states, 32, device="cuda")
    v, s = kernel.raw.run(v_in=v_in, s_in=s_in).values()
    assert_merged(
        STACKED, {"v_in": to_numpy(v_in[-2:]), "s_in": to_numpy(s_in[-2:])}, to_numpy(v[-2:]), to_numpy(s[-2:])
    )


@pytest.mark.gpu
def test_a_graph_follows_row_counts_that_change_on_the_device(device):
    kernel, torch = compile_merge(device, RAGGED), device.torch
    v_in, v = (torch.randn(rows, 4, 128, dtype=torch.bfloat16, device="cuda") for rows in (200, 16))
    indptr, valid_rows = (torch.zeros(size, dtype=torch.int32, device="cuda") for size in (17, 1))
    inputs = {"v_in": v_in, "s_in": torch.randn(200, 4, device="cuda"), "indptr": indptr}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel.raw(**inputs, valid_rows=valid_rows, v=v)
    for lengths in (LENGTHS, [150, 1, 2]):
        indptr[1 : len(lengths) + 1] = torch.tensor(lengths).cumsum(0)
        valid_rows.fill_(len(lengths))
        v.fill_(7)
        graph.replay()
        live = {name: to_numpy(tensor) for name, tensor in (inputs | {"indptr": indptr[: len(lengths) + 1]}).items()}
        assert_merged(RAGGED, live, to_numpy(v[: len(lengths)]))
        assert (v[len(lengths) :] == 7).all()
