"""Which reader fits the tensors of each of SGLang's quantisation methods.

They are told by their exact class, since a subclass may hold the same tensors to another end.
"""

from functools import partial
from typing import Any

import torch

from warpsmith_plugins import readers
from warpsmith_plugins.matrix import Matrix
from warpsmith_plugins.readers import Parameters, Reader, int4_matrix
from warpsmith_plugins.store import UnservedError


def _fp8(held: Parameters, **options: Any) -> Matrix:
    if held.need("weight").element_size() != 1:
        raise UnservedError("SGLang quantises it at load")
    return readers.fp8(held, **options)


def _transposed_int4(held: Parameters) -> Matrix:
    """Symmetric, with eight of k to a word and n innermost: GPTQ, and the experts of compressed-tensors once loaded."""
    codes = held.need("qweight", "weight_packed", into="codes").mT.contiguous().view(torch.uint8)
    return int4_matrix(held, codes, held.need("scales", "weight_scale", into="scale").mT.contiguous(), None)


def _int4_rows(held: Parameters, *, has_zero: bool) -> Matrix:
    """AWQ or GPTQ experts that SGLang's loader has made rows of bytes. A byte has the zero points of two rows."""
    pairs = held.need("qzeros", into="zero") if has_zero else None
    zero = None if pairs is None else torch.stack([pairs & 15, pairs >> 4], -2).flatten(-3, -2)
    return int4_matrix(held, held.need("qweight", into="codes"), held.need("scales", into="scale"), zero)


def _plain_int4(bits: int, is_symmetric: bool, is_reordered: bool) -> Reader:
    """The config has to say so, since SGLang may leave the zero points and `g_idx` unloaded."""
    if is_reordered:
        raise UnservedError("its scale groups are not runs of k (activation order)")
    if not is_symmetric:
        raise UnservedError("its zero points are loaded for Marlin")
    return readers.four_bits(bits, _transposed_int4)


def _of_fp8_experts(method: Any, layer: Any) -> Reader:
    if method.is_fp4_expert:
        return readers.mxfp4
    block = method.weight_block_size
    if block and list(method.w2_weight_block_size or block) != list(block):
        raise UnservedError("SGLang has cut the scale blocks of its two products differently")
    if block and layer.intermediate_size_per_partition % block[0]:
        raise UnservedError("a block of scales covers the end of gate and the start of up")
    return partial(_fp8, block=block)


def reader_for(layer: Any) -> Reader:
    method = layer.quant_method
    if type(method).__name__ in ("CompressedTensorsLinearMethod", "CompressedTensorsFusedMoEMethod"):
        method = layer.scheme
    config: Any = getattr(method, "quant_config", None)
    match type(method).__name__.removeprefix("CompressedTensors"):
        case "UnquantizedLinearMethod" | "UnquantizedFusedMoEMethod":
            return readers.unquantized
        case "Fp8LinearMethod" | "W8A8Fp8" | "W8A8Fp8MoE":
            return partial(_fp8, block=method.weight_block_size)
        case "Fp8MoEMethod":
            return _of_fp8_experts(method, layer)
        case "ModelOptFp8LinearMethod" | "ModelOptFp8MoEMethod" | "W8A8Fp8LinearMethod" | "W8A8FP8MoEMethod":
            return _fp8
        case "W8A16Fp8":
            return partial(_fp8, quantizes_input=False)
        case "W8A8MXFp8":
            return readers.mxfp8
        case "Mxfp4MoEMethod" | "W4A16Mxfp4" | "W4A16Mxfp4MoE":
            return readers.mxfp4
        case "Mxfp4MarlinMoEMethod" | "Mxfp4FlashinferCutlassMoEMethod":
            return readers.mxfp4
        case "W4A4Fp4" | "W4A4Nvfp4MoE":
            return readers.nvfp4
        case "W4A16Fp4" | "W4A16Nvfp4MoE" | "ModelOptNvFp4A16LinearMethod":
            return partial(readers.nvfp4, quantizes_input=False)
        case "ModelOptFp4LinearMethod" if not config.is_awq:
            return partial(readers.nvfp4, quantizes_input=method.quant_mode == "w4a4")
        case "ModelOptNvFp4FusedMoEMethod":
            return partial(readers.nvfp4, quantizes_input=not config.use_per_token_activation)
        case "WNA16":
            return readers.four_bits(32 // method.pack_factor, readers.int4)
        case "WNA16MoE" | "WNA16TritonMoE":
            return _plain_int4(method.num_bits, method.sym, method.actorder == "group")
        case "AWQLinearMethod" | "AWQMoEMethod":
            return readers.four_bits(config.weight_bits, readers.awq)
        case "GPTQMarlinLinearMethod" | "GPTQMarlinMoEMethod":
            return _plain_int4(config.weight_bits, config.is_sym, config.desc_act)
        case "MoeWNA16Method":
            return readers.four_bits(config.weight_bits, partial(_int4_rows, has_zero=config.has_zp))
    raise UnservedError(f"it is quantised by {type(method).__name__}")
