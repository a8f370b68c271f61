"""`warpsmith.compat` against the sources of the installed vLLM, its DeepGEMM and SGLang, which need not be imported."""

import ast
import inspect
import re
from functools import reduce
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from warpsmith.compat import deep_gemm, sglang, vllm


def source(path):
    package, _, rest = path.partition("/")
    return Path(find_spec(package).submodule_search_locations[0], rest).read_text()


def definitions(path):
    """For each function, its parameters in order, as (name, whether only by keyword, default)."""
    found = {}
    for node in ast.walk(ast.parse(source(path))):
        if isinstance(node, ast.FunctionDef):
            given = node.args
            defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
            found[node.name] = [
                (each.arg, each in given.kwonlyargs, default and ast.unparse(default))
                for each, default in zip(given.args + given.kwonlyargs, defaults, strict=True)
            ]
    return found


def parameters(function):
    return [
        (name, each.kind is each.KEYWORD_ONLY, None if each.default is each.empty else repr(each.default))
        for name, each in inspect.signature(function).parameters.items()
    ]


PRODUCTS = ["fp8_fp4_gemm_nt", "bf16_gemm_nt", "fp8_einsum"]
PRODUCTS += [
    f"m_grouped_{types}_gemm_nt_{layout}" for types in ("fp8_fp4", "bf16") for layout in ("contiguous", "masked")
]


@pytest.mark.parametrize(
    ("ours", "path", "names"),
    [
        (vllm, "vllm/_custom_ops.py", vllm.__all__),
        (deep_gemm, "vllm/third_party/deep_gemm/_C.py", PRODUCTS),
        (deep_gemm, "vllm/third_party/deep_gemm/utils/math.py", deep_gemm.utils.math.__all__),
        (sglang, "sglang/kernels/ops/moe/__init__.py", ["topk_softmax"]),
        (sglang, "sglang/kernels/ops/moe/moe_fused_gate.py", ["moe_fused_gate"]),
    ],
)
def test_the_same_names_order_and_defaults(ours, path, names):
    theirs = definitions(path)
    assert {name: parameters(getattr(ours, name)) for name in names} == {name: theirs[name] for name in names}


#: Attention's logits, hyper-connections, Mega MoE and products grouped along k.
LEFT_OUT = re.compile("mqa_logits|hc_prenorm|mega|k_grouped")


def test_vllm_finds_every_name_of_the_products():
    names = set(re.findall(r'getattr\(\s*_dg,\s*"(\w+)"', source("vllm/utils/deep_gemm.py")))
    assert len(names) > 20
    assert {name for name in names if not hasattr(deep_gemm, name)} == set(filter(LEFT_OUT.search, names))


def test_sglang_finds_every_name_that_it_uses_on_nvidia_gpus():
    root, used = Path(find_spec("sglang").submodule_search_locations[0]), set()
    for path in [*root.glob("srt/**/*.py"), *root.glob("kernels/**/*.py")]:
        text = path.read_text()
        if "hardware_backend" in path.parts or not re.search(r"(import|from) deep_gemm\b", text):
            continue
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom) and node.module and node.module.split(".")[0] == "deep_gemm":
                used |= {f"{node.module}.{each.name}" for each in node.names}
            elif isinstance(node, ast.Attribute) and re.fullmatch(r"deep_gemm(\.\w+)+", ast.unparse(node)):
                used.add(ast.unparse(node))

    def is_there(name):
        return reduce(lambda held, part: getattr(held, part, None), name.split(".")[1:], deep_gemm) is not None

    # Mega MoE's buffers and scales, and a mode of DeepGEMM's compiler that SGLang first asks `hasattr` about.
    helpers = re.compile(r"MegaMoE|\._C\b|SymmBuffer|locali[zt]|mlopart|ue4m3_sf|compile_mode")
    assert len(used) > 40
    assert [name for name in used if not (is_there(name) or LEFT_OUT.search(name) or helpers.search(name))] == []


@pytest.mark.parametrize("shape", [(5, 128), (130, 200)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("per_block_cast_to_fp8", (False,)),
        ("per_block_cast_to_fp8", (True, 32)),
        ("per_token_cast_to_fp8", (False,)),
        ("per_token_cast_to_fp8", (True, 32, True)),
    ],
)
def test_casts_give_deepgemms_bits(name, options, shape):
    theirs = {}
    exec(source("vllm/third_party/deep_gemm/utils/math.py"), theirs)
    generator = torch.Generator().manual_seed(0)
    x = (torch.randn(shape, generator=generator) * torch.logspace(-7, 4, shape[0])[:, None]).bfloat16()
    x[2] = 448
    for got, want in zip(getattr(deep_gemm, name)(x, *options), theirs[name](x, *options), strict=True):
        assert got.dtype == want.dtype
        assert torch.equal(got.view(torch.uint8), want.view(torch.uint8))


@pytest.mark.parametrize(
    ("ours", "path", "pattern"),
    [
        (deep_gemm, "sglang/srt/layers/deep_gemm_wrapper/entrypoint.py", r"deep_gemm\.(\w+)"),
        (deep_gemm, "sglang/srt/batch_invariant_ops/batch_invariant_ops.py", r"deep_gemm\.(\w+)"),
        (deep_gemm, "vllm/utils/deep_gemm.py", r"dg\.(\w+)"),
        (deep_gemm, "vllm/model_executor/layers/fused_moe/experts/deep_gemm_moe.py", r"(m_grouped_\w+)"),
        (
            deep_gemm,
            "vllm/model_executor/layers/quantization/utils/fp8_utils.py",
            "(transform_sf_into_required_layout)",
        ),
        (deep_gemm, "sglang/srt/layers/quantization/fp8.py", "(transform_sf_into_required_layout)"),
        (sglang, "sglang/srt/layers/attention/merge_state.py", "(merge_state_v2)"),
        (sglang, "sglang/srt/layers/attention/flashattention_backend.py", "(merge_state_v2)"),
    ],
)
def test_the_servers_calls_bind(ours, path, pattern):
    calls = [node for node in ast.walk(ast.parse(source(path))) if isinstance(node, ast.Call)]
    named = [(found[1], call) for call in calls if (found := re.fullmatch(pattern, ast.unparse(call.func)))]
    assert named
    for name, call in named:
        if not LEFT_OUT.search(name):
            keywords = {each.arg: None for each in call.keywords if each.arg}
            inspect.signature(getattr(ours, name)).bind(*call.args, **keywords)


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("fp8_gemm_nt", "a b d c"),
        ("m_grouped_fp8_gemm_nt_contiguous", "a b d grouped_layout"),
        ("m_grouped_fp8_gemm_nt_masked", "a b d masked_m expected_m"),
    ],
)
def test_the_first_release_keeps_its_positions(name, first):
    released = [*first.split(), "recipe", "compiled_dims", "disable_ue8m0_cast"]
    ours, theirs = parameters(getattr(deep_gemm, name)), parameters(getattr(deep_gemm, name.replace("fp8", "fp8_fp4")))
    assert [parameter for parameter, *_ in ours[: len(released)]] == released
    assert sorted(ours) == sorted(theirs)
