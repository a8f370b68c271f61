"""Which format a plan gives each module, by the rules of the tool that wrote the config."""

import json
import re
import struct
from fnmatch import fnmatchcase
from random import Random

import pytest

from tests.cli.configs import FP8, GROUPED
from tests.cli.tool import warpsmith

DENSE = GROUPED | {"model_type": "llama", "num_hidden_layers": 2, "quantization_config": None}
DENSE = {key: value for key, value in DENSE.items() if not re.search("experts|moe|topk", key)}
INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "symmetric": True}
CHANNELS = {"num_bits": 8, "type": "float", "strategy": "channel"}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False}


def groups(**targets):
    weights = {"int4": INT4, "fp8": CHANNELS}
    listed = {name: {"targets": each, "weights": weights[name]} for name, each in targets.items()}
    return {"quant_method": "compressed-tensors", "config_groups": listed}


def weight_types(kernels):
    return {name: entry["b"]["type"] for name, entry in kernels.items() if "b" in entry}


@pytest.mark.parametrize(
    ("quantization", "types"),
    [
        (None, "bf16 bf16 bf16 bf16"),
        (FP8 | {"modules_to_not_convert": ["gate", "self_attn"]}, "bf16 bf16 e4m3 e4m3"),
        (FP8 | {"ignored_layers": ["gate_up_proj"]}, "e4m3 e4m3 bf16 e4m3"),
        (groups(int4=["Linear"], fp8=["re:.*self_attn.*"]), "e4m3 e4m3 u4 u4"),
        (groups(int4=["Linear"]) | {"ignore": ["model.layers.0.mlp", r"re:(?!.*mlp).*o_proj"]}, "u4 bf16 u4 u4"),
        (groups(fp8=["re:.*down_proj$"]), "bf16 bf16 bf16 e4m3"),
        ({"quant_algo": "NVFP4", "exclude_modules": ["model.layers.*.self_attn*"]}, "bf16 bf16 e2m1 e2m1"),
        ({"quant_method": "awq", "modules_to_not_convert": ["own_pro"]}, "u4 u4 u4 bf16"),
        (GPTQ | {"dynamic": {r"-:.*\.mlp\..*": {}}}, "u4 u4 bf16 bf16"),
    ],
    ids=range(9),
)
def test_targets_and_skip_lists(plan, quantization, types):
    kernels, report = plan(DENSE | {"quantization_config": quantization})
    assert weight_types(kernels) == dict(
        zip(["qkv_proj", "o_proj", "gate_up_proj", "down_proj"], types.split(), strict=True)
    )
    assert "not understood" not in report


def test_layers_and_parts_of_another_format_get_kernels_of_their_own(plan):
    skipped = ["model.layers.0.self_attn.q_proj", "model.layers.1.mlp.down_proj"]
    kernels, report = plan(DENSE | {"quantization_config": FP8 | {"modules_to_not_convert": skipped}})
    wanted = {"qkv_proj": "e4m3", "qkv_proj_part0": "bf16", "qkv_proj_part1": "e4m3", "down_proj_bf16": "bf16"}
    assert wanted.items() <= weight_types(kernels).items()
    assert "down_proj_bf16 (layers 1)" in report


@pytest.mark.parametrize(
    ("quantization", "reason"),
    [
        ({"quant_method": "bitsandbytes"}, '"bitsandbytes", and no kernel reads'),
        (GPTQ | {"desc_act": True}, "desc_act is true"),
        (GPTQ | {"bits": 3}, "bits is 3"),
        ({"quant_algo": "W4A8_AWQ"}, '"W4A8_AWQ", which no kernel reads'),
        (FP8 | {"fmt": "e5m2"}, 'fmt is "e5m2"'),
    ],
    ids=range(5),
)
def test_other_weights_get_no_near_match(plan, quantization, reason):
    kernels, report = plan(GROUPED | {"quantization_config": quantization})
    assert reason in report
    assert weight_types(kernels) == {"router_logits": "bf16"}
    assert {"router", "norm"} <= kernels.keys()


def test_an_unknown_field_is_named(plan):
    assert "quantization_config.rotate:" in plan(DENSE | {"quantization_config": FP8 | {"rotate": True}})[1]


def test_a_pattern_that_cannot_be_read(plan):
    message = plan(DENSE | {"quantization_config": FP8 | {"ignore": ["re:(mlp"]}}, status=1)
    assert re.search(r'config.json:\d+:\d+: .*"re:\(mlp" cannot be read: missing closing parenthesis', message)


def test_a_quant_config_beside_the_file_is_read(plan, tmp_path):
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4", "group_size": 16}}')
    kernels, report = plan(DENSE)
    assert (kernels["o_proj"]["a"]["type"], kernels["o_proj"]["b"]["scale"]) == ("bf16", "ue4m3")
    assert "global scales multiply" in report


def test_a_split_that_cuts_a_block_gets_finer_blocks(plan):
    layer = plan(GROUPED, "--tp", 4)[0]["moe_layer"]
    assert (layer["intermediate"], layer["a"]["block"], layer["b"]["block"]) == (192, [1, 64], [64, 64])


def test_each_gpu_of_a_fleet_gets_its_own_recipe(plan, tmp_path):
    kernels, _ = plan(DENSE | {"quantization_config": FP8}, arch="sm_80,sm_90a")
    pair = [kernels["o_proj"], kernels["o_proj_a16"]]
    assert [(each["arch"], each["a"]["type"]) for each in pair] == [(["sm_90a"], "e4m3"), (["sm_80"], "bf16")]
    assert pair[0]["b"] == pair[1]["b"]
    assert "arch" not in kernels["norm"]

    spec = json.dumps({"kernels": [kernels["o_proj_quantize"], kernels["activation"]]})
    for archs, wanted in ("sm_80", {"activation": 1}), ("sm_80,sm_90a", {"o_proj_quantize": 1, "activation": 2}):
        warpsmith("compile", "-", "--arch", archs, "--no-cubin", "-o", tmp_path / "fleet.wsb", input=spec)
        built = json.loads(warpsmith("inspect", tmp_path / "fleet.wsb", "--json").stdout)["kernels"]
        assert {each["name"]: len({variant["arch"] for variant in each["variants"]}) for each in built} == wanted


def headers_alone(path, tensors):
    header = json.dumps({name: {"dtype": dtype, "shape": shape} for name, (dtype, shape) in tensors.items()}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)


O_PROJ = "model.layers.1.self_attn.o_proj."
FITTING = {O_PROJ + "weight": ("F8_E4M3", [512, 1024]), O_PROJ + "weight_scale_inv": ("F32", [4, 8])}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({O_PROJ + "weight": ("BF16", [512, 1024])}, "weight is BF16 [512, 1024] and not F8_E4M3"),
        ({O_PROJ + "weight": ("F8_E4M3", [1024, 512])}, "[1024, 512] and not F8_E4M3 [512, 1024]"),
        ({O_PROJ + "weight_scale_inv": ("F32", [512, 1])}, "[512, 1] and not F32 [4, 8]"),
        ({O_PROJ + "bias": ("BF16", [512])}, "has a bias, but the config gives it none"),
    ],
    ids=range(4),
)
def test_weights_that_contradict_the_config(plan, tmp_path, change, message):
    headers_alone(tmp_path / "part.safetensors", FITTING | change)
    said = plan(DENSE | {"quantization_config": FP8}, status=1)
    assert said.startswith(f"{tmp_path}/part.safetensors: ")
    assert message in said


def test_a_partial_download_is_reported_and_a_broken_one_refused(plan, tmp_path):
    config, path = DENSE | {"quantization_config": FP8}, tmp_path / "part.safetensors"
    headers_alone(path, FITTING)
    assert "checking qkv_proj" in plan(config)[1]
    for content, cause in (path.read_bytes()[:-9], "truncated"), (b"", "only 0 bytes"), (b"version https", "Git LFS"):
        path.write_bytes(content)
        assert re.match(f"{path}: .*{cause}", plan(config, status=1))
    path.unlink()
    path.symlink_to("gone")
    assert "a link to a file that does not exist" in plan(config, status=1)


def test_globs_mean_what_they_do_in_python():
    """ModelOpt matches with fnmatch. Each layer gets a glob of its own."""
    random, pieces = Random(0), ["*", "?", "[a-p]", "[!o]", "[]o]", "[!]]", "[\\o]", "[z-a]", "[", "\\", "."]

    def glob(layer):
        letters = [random.choice(pieces) if random.random() < 0.12 else each for each in "self_attn.o_proj"]
        return f"*.{layer}." + "".join(letters[: random.choice([9, 12, 16, 16])])

    globs = [glob(layer) for layer in range(100)]
    names = [f"model.layers.{layer}.self_attn.o_proj" for layer in range(100)]
    wanted = [i for i, name in enumerate(names) if any(fnmatchcase(name, globs[i] + end) for end in ("", ".*"))]
    assert 20 < len(wanted) < 80
    config = DENSE | {"num_hidden_layers": 100, "quantization_config": {"quant_algo": "FP8", "exclude_modules": globs}}
    whole = json.loads(
        warpsmith("compile", "--model", "-", "--arch", "sm_90a", "--plan", input=json.dumps(config)).stdout
    )
    (plain,) = (
        name
        for name, kind in weight_types({k["name"]: k for k in whole["kernels"]}).items()
        if name.startswith("o_proj") and kind == "bf16"
    )
    assert whole["$weights"]["kernels"][plain]["layers"] == wanted


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("[]", "its header is not an object"),
        ('{"a": {"dtype": "U8", "shape": [1]}', "not valid at byte 36"),
        ('{"a": 1}', '"a" has no dtype and shape'),
        ('{"a": {"dtype": "U8", "shape": [1]}, "b": {"shape": [1]}}', '"b" has no dtype and shape'),
        ('{"a": {"dtype": "U8", "shape": [1]}, "b": {"dtype": "U8"}}', '"b" has no dtype and shape'),
        ('{"a": {"dtype": "U8", "shape": [[1]]}}', '"a" has no dtype and shape'),
        ('{"a": {"dtype": "U8", "shape": [18446744073709551615]}}', '"a" has no dtype and shape'),
        (json.dumps({"a": {"dtype": "U8", "shape": [1] * 65}}), "limit of 64 dimensions"),
        ('{"__metadata__": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_a_header_that_is_wrong(plan, tmp_path, header, message):
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header.encode())
    assert message in plan(DENSE, status=1)
