"""Which reader fits the tensors of each of vLLM's quantisation methods.

They are told by their exact class, since a subclass may hold the same tensors to another end.
"""

from functools import partial
from typing import Any

from warpsmith_plugins import readers
from warpsmith_plugins.readers import Reader
from warpsmith_plugins.store import UnservedError


def _modelopt(method: Any, block: list[int] | None) -> Reader:
    quantizes_input = method.spec.activation is not None
    scheme, wrapper = type(method.wkey).__name__, type(method.fmt).__name__
    match scheme if wrapper in ("FormatScheme", "_DropInputScale", "_Fp8PbWoPartialBlock") else None:
        case "KFp8StaticTensor" | "KFp8StaticChannel" | "KFp8Block128":
            return partial(readers.fp8, block=block, quantizes_input=quantizes_input)
        case "KMxfp8Static":
            return readers.mxfp8
        case "KNvfp4Static":
            return partial(readers.nvfp4, quantizes_input=quantizes_input)
    raise UnservedError(f"its format is ModelOpt's {scheme} ({wrapper})")


def reader_for(layer: Any) -> Reader:
    method, block = layer.quant_method, getattr(layer, "weight_block_size", None)
    if type(method).__name__ == "CompressedTensorsLinearMethod":
        method = layer.scheme
    match type(method).__name__.removeprefix("CompressedTensors"):
        case "UnquantizedLinearMethod" | "UnquantizedFusedMoEMethod":
            return readers.unquantized
        case "Fp8LinearMethod" | "W8A8Fp8" | "W8A8Fp8MoEMethod" | "ModelOptFp8MoEMethod":
            return partial(readers.fp8, block=block)
        case "Fp8MoEMethod":
            return partial(readers.fp8, block=method.scale_block_size)
        case "W8A16Fp8":
            return partial(readers.fp8, block=block, quantizes_input=False)
        case "W8A8Mxfp8" | "W8A8Mxfp8MoEMethod" | "ModelOptMxFp8FusedMoE":
            return readers.mxfp8
        case "GptOssMxfp4MoEMethod" | "Mxfp4MoEMethod" | "W4A4Mxfp4" | "W4A4Mxfp4MoEMethod":
            return readers.mxfp4
        case "W4A4Fp4" | "W4A4Nvfp4MoEMethod" | "ModelOptNvFp4FusedMoE":
            return partial(readers.nvfp4, quantizes_input=not method.use_a16)
        case "WNA16" | "WNA16MoEMethod" if getattr(method, "input_quant", None) is None:
            return readers.four_bits(method.num_bits, readers.int4)
        case "AutoAWQMarlinLinearMethod" | "AutoAWQLinearMethod" | "AutoAWQMoEMethod":
            return readers.four_bits(method.quant_config.weight_bits, readers.awq)
        case "AutoGPTQLinearMethod" | "AutoGPTQMoEMethod" if method.quant_config.is_sym:
            return readers.four_bits(method.quant_config.weight_bits, readers.symmetric_gptq)
        case "ModelOptLinearMethod":
            return _modelopt(method, block)
    raise UnservedError(f"it is quantised by {type(method).__name__}")
