"""Prints a kernel for people to read: under each line of the function stand the ops that it became."""

import math
import struct
from pathlib import Path
from typing import Any

from warpsmith.frontend.ir import Builder, Op, Port, Size, Value
from warpsmith.frontend.source import Line, Origin, unused_name

_CASTS = [f"arith.{each}" for each in ("bitcast", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi")]
_CONVERSION = "{operands} : {types[0]} -> {result}"
_SYNTAX = {
    "arith.constant": "{literal} : {result}",
    "arith.cmpf": "{predicate}, {operands} : {types[0]}",
    "arith.cmpi": "{predicate}, {operands} : {types[0]}",
    "arith.select": "{operands} : {types[0]}, {result}",
    "fuse.broadcast": "{operands}{dims} : {types[0]} -> {result}",
    "fuse.concat": "{operands} dim {dim} : {all_types} -> {result}",
    "fuse.convert": _CONVERSION,
    "fuse.gather": "{names[0]}[{names[1]}] : {all_types} -> {result}",
    "fuse.iota": "{dim} : {result}",
    "fuse.matmul": "{layout} {names[0]}, {names[1]}{by} : {types[0]}, {types[1]} -> {result}",
    "fuse.reduce": "{combiner} {operands} dim {dim} : {types[0]} -> {result}",
    "fuse.reshape": _CONVERSION,
    "fuse.scaled_matmul": "dense {names[0]} * {names[1]} block {k}, {names[2]} * {names[3]} block [1, {k}]"
    " : {all_types} -> {result}",
    "fuse.scan": "add {operands} : {result}",
    "fuse.scatter": "{names[0]}[{names[1]}] : {all_types} -> {result}",
    "fuse.slice": "{operands} dim {dim} from {start} : {types[0]} -> {result}",
    "fuse.stage": '"{label}" {operands} : {result}',
    "fuse.strided_slice": "{operands} dim {dim} from {start} step {step} : {types[0]} -> {result}",
    "fuse.take": "{names[0]}[{names[1]}] : {types[0]} -> {result}",
    "fuse.topk": "{order}{operands} : {types[0]} -> {result}",
    "fuse.transpose": "{operands}{dims} : {types[0]} -> {result}",
    **dict.fromkeys(_CASTS, "{operands} : {types[0]} to {result}"),
}
_ELEMENTWISE = "{operands}{fastmath} : {result}"
_STEMS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), "sum"),
    **dict.fromkeys(("arith.subf", "arith.subi"), "difference"),
    **dict.fromkeys(("arith.mulf", "arith.muli"), "product"),
    **dict.fromkeys(("arith.divf", "arith.divsi", "arith.divui"), "quotient"),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi", "arith.maxui"), "larger"),
    **dict.fromkeys(("arith.minimumf", "arith.minsi", "arith.minui"), "smaller"),
    **dict.fromkeys(("arith.cmpf", "arith.cmpi"), "is_{predicate}"),
    **dict.fromkeys(("fuse.convert", *_CASTS), "{source}_{element}"),
    "fuse.broadcast": "{source}_{rank}d",
    "fuse.reshape": "{source}_{rank}d",
    "fuse.gather": "{source}_rows",
    "fuse.reduce": "{combiner}",
    "fuse.topk": "topk{index}",
    **dict.fromkeys(("fuse.matmul", "fuse.scaled_matmul"), "matmul{index}"),
}
_BETTER_STEMS = {"add": "sum", "topk0": "top_keys", "topk1": "top_indices", "matmul0": "product", "matmul1": "groups"}
_LONGEST_STEM = 32
# MLIR spells them by their bits.
_INFINITY_BITS = {"f32": (0x7F800000, 32), "bf16": (0x7F80, 16), "f16": (0x7C00, 16)}


def _type(value: Value) -> str:
    sizes = "".join("?x" if isinstance(extent, Size) else f"{extent}x" for extent in value.shape)
    return value.element if value.is_scalar else f"tensor<{sizes}{value.element}>"


def _string(text: str) -> str:
    plain = {byte for byte in range(32, 127) if chr(byte) not in '"\\'}
    encoded = text.encode(errors="surrogateescape")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:02X}" for byte in encoded) + '"'


def _literal(number: float, element: str) -> str:
    if element not in _INFINITY_BITS:
        return str(int(number))
    if not math.isfinite(number):
        bits, width = _INFINITY_BITS[element]
        return f"0x{bits | (bits >> 1 if math.isnan(number) else (number < 0) << width - 1):X}"
    candidates = (float(f"{number:.{digits}g}") for digits in range(1, 18))
    shortest = next(each for each in candidates if abs(each) < 3.4028235e38 and _rounded(each) == number)
    return repr(shortest) if "." in repr(shortest) else repr(shortest).replace("e", ".0e")


def _rounded(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _attribute(key: str, value: Any) -> str:
    if value is True:
        return key
    return f"{key} = " + (_string(value) if isinstance(value, str) else f"[{', '.join(map(_string, value))}]")


def _port(port: Port) -> str:
    dims = [extent.name for extent in port.value.shape if isinstance(extent, Size)]
    attributes = {"dims": dims if dims != ["T"] else None, **port.attributes}
    listed = ", ".join(_attribute(key, value) for key, value in attributes.items() if value)
    return f"{'' if port.is_output else '%'}{port.name}: {_type(port.value)}" + (f" {{{listed}}}" if listed else "")


class _Printer:
    def __init__(self, kernel: Builder) -> None:
        self._names = {port.value: port.name for port in kernel.ports if not port.is_output}
        self._taken = set(self._names.values())
        self.locations: dict[Origin, str] = {}

    def name(self, value: Value) -> str:
        return f"%{self._names[value]}"

    def location(self, origin: Origin) -> str:
        return f"loc({self.locations.setdefault(origin, f'#loc{len(self.locations)}')})"

    def _stem(self, op: Op, result: Value) -> str:
        """For a value that the user's code has no name for."""
        if op.name == "arith.constant":
            number = op.attributes["value"]
            text = str(number) if isinstance(number, int) else f"{number:g}"
            return "c" + text.replace("+", "").replace("-", "_")
        source = op.operands[0] if op.operands else result
        fields = {"source": self._names.get(source, "").removesuffix(f"_{source.element}"), "element": result.element}
        stem = _STEMS.get(op.name, op.name.partition(".")[2]).format(
            **fields, rank=len(result.shape), index=op.results.index(result), **op.attributes
        )
        stem = _BETTER_STEMS.get(stem, stem)
        return stem if len(stem) <= _LONGEST_STEM else op.name.partition(".")[2]

    def op(self, op: Op) -> str:
        for result in op.results:
            self._names[result] = unused_name(result.name or self._stem(op, result), self._taken)
        names, types = [self.name(each) for each in op.operands], [_type(each) for each in op.operands]
        given = op.attributes
        fields = given | {
            "names": names,
            "operands": ", ".join(names),
            "types": types,
            "all_types": ", ".join(types),
            "result": _type(op.results[0]),
            "dims": f" dims {given['dims']}" if given.get("dims") else "",
            "fastmath": " fastmath<afn>" if given.get("approximate") else "",
            "layout": "masked" if given.get("masked") else "dense",
            "by": f" by {names[2]} : {types[2]}" if given.get("masked") else "",
            "order": "unordered " if given.get("unordered") else "",
            "literal": _literal(given["value"], op.results[0].element) if "value" in given else "",
        }
        syntax = _SYNTAX.get(op.name, _ELEMENTWISE).format(**fields)
        return f"  {', '.join(map(self.name, op.results))} = {op.name} {syntax} {self.location(op.origin)}"


def _comment(line: Line) -> str:
    return " ".join(f"// {Path(line.file).name}:{line.number}: {line.text}".split())


def print_kernel(name: str, kernel: Builder, definition: Origin) -> str:
    printer = _Printer(kernel)
    outputs = [port for port in kernel.ports if port.is_output]
    inputs = [port for port in kernel.ports if not port.is_output]
    lines = [f"fuse.kernel @{name}(", ",\n".join(f"    {_port(port)}" for port in inputs), ") -> ("]
    lines += [",\n".join(f"    {_port(port)}" for port in outputs), ") attributes {auto_stages} {"]
    quoted = None
    for op in kernel.ops:
        if op.origin.line != quoted:
            quoted = op.origin.line
            lines.append(f"  {_comment(quoted)}")
        lines.append(printer.op(op))
    names = ", ".join(printer.name(port.value) for port in outputs)
    types = ", ".join(_type(port.value) for port in outputs)
    lines += [f"  fuse.return {names} : {types} {printer.location(definition)}", f"}} {printer.location(definition)}"]
    for origin, alias in printer.locations.items():
        place = f"{_string(origin.line.file)}:{origin.line.number}:{origin.line.column}"
        lines.append(f"{alias} = loc({f'{_string(origin.operator)}({place})' if origin.operator else place})")
    return "\n".join(lines) + "\n"
