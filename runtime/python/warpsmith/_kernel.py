import json
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any, NoReturn

from warpsmith import _direct_call, _native
from warpsmith._arrays import describe_absent, describe_numpy, empty_beside, is_numpy, is_torch, parse_device
from warpsmith._binder import OPTIONS, make_method
from warpsmith._description import Argument, Launch, Plan, Role, Variant
from warpsmith._errors import ArgumentError, DeviceError
from warpsmith._handle import GroupMember, ProcessLocal
from warpsmith._launchable import kernels_by_key
from warpsmith._sizes import evaluate_size, parse_size

#: Made-up addresses, at which no two tensors overlap.
_FAR_APART = 1 << 48
_ROLES: tuple[Role, ...] = ("input", "output", "scalar")
_numbers = count()


def _marking_outputs(launch: Callable[..., None], outputs: Sequence[int]) -> Callable[..., None]:
    """Tells autograd what a function of (kernel, options..., arguments...) has written."""
    places = [1 + len(OPTIONS) + index for index in outputs]

    def call(*values: Any) -> None:
        launch(*values)
        _direct_call.mark_written(*[values[place] for place in places])

    return call


def _on_group(target: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function of (kernel, workspace, ...) take a `Workspace`."""

    def call(kernel: int, workspace: object, *rest: Any) -> Any:
        return target(kernel, workspace._open_handle() if isinstance(workspace, GroupMember) else None, *rest)

    return call


class Kernel(ProcessLocal):
    """A kernel of a loaded bundle. Calling it launches it, and writes the given outputs in place.

    Arguments go by keyword, or by position in the order of `arguments`. The options are `workspace`, `pdl`, `variant`,
    `stream` and `sm_limit`.
    """

    def __init__(self, handle: int, name: str, spec: str | None, may_need_workspace: int) -> None:
        self.name = name
        #: The spec entry with every default filled in, or None for a kernel from a user's own IR.
        self.spec: dict[str, Any] | None = json.loads(spec) if spec else None
        self._default_keys = frozenset(self.spec.pop("$defaults", ()) if self.spec else ())
        self.arguments = tuple[Argument, ...]()
        self.variants: tuple[Variant, ...] = ()
        self._handle = handle
        self._key = str(next(_numbers))
        kernels_by_key[self._key] = self
        # True asks the binding to allocate one.
        self._default_workspace = True if may_need_workspace else None
        #: The ranks of a collective, which takes a `Workspace`. 0 for any other kernel.
        self.world: int = _native.describe(handle, self._add_argument, self._add_variant)

        names = [each.name for each in self.arguments]
        outputs = [index for index, each in enumerate(self.arguments) if each.role == "output"]
        launch, plan = _marking_outputs(_native.launch, outputs), partial(_native.results_of, _native.plan)
        methods = {
            "__call__": make_method(name, names, _on_group(launch) if self.world else launch),
            "_plan": make_method(name, names, _on_group(plan) if self.world else plan),
            "_bind": make_method(name, names, lambda *call: call),
        }
        by_keyword = tuple("" if each in OPTIONS else each for each in names)
        output_bits = sum(1 << index for index in outputs)
        general = partial(methods["__call__"], self)
        direct = _direct_call.bind(self, by_keyword, output_bits, general, DeviceError, bool(may_need_workspace))
        # Python looks for __call__ on the class, so each kernel gets a class of its own.
        self.__class__ = type("Kernel", (Kernel,), {**methods, "__call__": direct})

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<warpsmith.Kernel {self.name}({', '.join(argument.name for argument in self.arguments)})>"

    def run(self, /, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        """Allocates the outputs that are not given, launches, and returns every output by name."""
        if (torch := sys.modules.get("torch")) is not None and torch.compiler.is_compiling():
            from warpsmith import _tracing

            return _tracing.run(self, arguments, keywords)
        return self._run(arguments, keywords)

    def _run(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        _, *call = self._bind(*arguments, **keywords)
        options, values = call[: len(OPTIONS)], call[len(OPTIONS) :]
        example = next((value for value in values if is_torch(value) or is_numpy(value)), None)
        if example is None:
            raise ArgumentError(f'run "{self.name}": it needs a torch or NumPy input, to make outputs like it')
        described = self._with_numpy_described(None, *call[1:])
        outputs = {}
        for index, argument in enumerate(self.arguments):
            if argument.role == "output":
                if values[index] is None:
                    shape = _native.results_of(_native.shape, index, *described)
                    values[index] = empty_beside(example, shape, argument.dtype)
                outputs[argument.name] = values[index]
        self(*values, **dict(zip(OPTIONS, options, strict=True)))
        return outputs

    def plan(self, /, *arguments: Any, **keywords: Any) -> Plan:
        """Checks a call without launching it."""
        variant, workspace_bytes, *fields = self._plan(*arguments, **keywords)
        launches = []
        while fields:
            entry_point, stage, stage_variant, x, y, z, threads, cluster, shared, *fields = fields
            launches.append(
                Launch(entry_point, stage or None, stage_variant or None, (x, y, z), threads, cluster, shared)
            )
        return Plan(self.variants[variant], workspace_bytes, tuple(launches))

    def workspace_bytes(self, /, *arguments: Any, **keywords: Any) -> int:
        return self.plan(*arguments, **keywords).workspace_bytes

    def workspace_bytes_for(self, device: object = "cuda", /, **sizes: int) -> int:
        """For compact tensors of these named sizes, such as `T=8192`, before any of them exists."""
        call, _ = self._absent_call(device, sizes)
        return int(_native.results_of(_native.plan, *call)[1])

    def _size_names(self) -> set[str]:
        return {parse_size(axis)[0] for each in self.arguments for axis in each.shape if isinstance(axis, str)} - {""}

    def _absent_call(self, device: object, sizes: dict[str, int]) -> tuple[list[Any], dict[str, Sequence[int]]]:
        """A call on tensors that do not exist, and the shapes of those that are required."""
        names, required = self._size_names(), dict[str, Sequence[int]]()
        if sizes.keys() != names:
            raise ArgumentError(f'kernel "{self.name}" has the sizes {sorted(names)}, but was given {sorted(sizes)}')
        shapes = [[evaluate_size(axis, sizes) for axis in argument.shape] for argument in self.arguments]
        call, values = (self._handle, *OPTIONS.values()), list[Any]([None] * len(shapes))
        # The runtime works out the other shapes from those that the names give.
        for index in sorted(range(len(shapes)), key=lambda index: None in shapes[index]):
            argument, shape = self.arguments[index], shapes[index]
            if argument.role == "scalar":
                values[index] = None if argument.optional else 1
            elif not argument.optional:
                known = _native.results_of(_native.shape, index, *call, *values) if None in shape else shape
                values[index] = describe_absent(known, argument.dtype, parse_device(device), _FAR_APART * (1 + index))
                required[argument.name] = known
        return [*call, *values], required

    def prepare(self, device: object = "cuda") -> None:
        """Loads the code now, so that no call has to."""
        _native.prepare(self._handle, *parse_device(device))

    @cached_property
    def torch_op(self) -> Any:
        """The kernel as a `torch.library` op, for `torch.compile`. Read it before tracing starts."""
        from warpsmith._torch import kernel_op

        return kernel_op(self)

    def _plan(self, /, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def _bind(self, /, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def _add_argument(self, name: str, role: int, dtype: str, optional: int, default: float, *axes: str) -> None:
        # Python matches a keyword quickly only if it is interned, and callers make theirs from these names.
        name = sys.intern(name)
        shape = tuple(int(axis) if axis.isdecimal() else axis for axis in axes)
        has_default = optional and _ROLES[role] == "scalar"
        self.arguments += (
            Argument(name, _ROLES[role], dtype, shape, bool(optional), default if has_default else None),
        )

    def _add_variant(self, index: int, name: str, arch: str, launches: int) -> None:
        self.variants += (Variant(index, name, arch, launches),)

    def _with_numpy_described(self, *call: Any) -> list[Any]:
        names = [*OPTIONS, *(argument.name for argument in self.arguments)]
        written = {"workspace", *(argument.name for argument in self.arguments if argument.role == "output")}
        described: list[Any] = [self._handle]
        for name, value in zip(names, call, strict=True):
            label = f'launch "{self.name}": {name}'
            described.append(describe_numpy(value, label, written=name in written) if is_numpy(value) else value)
        return described

    def _refuse_tensor(self, index: int, fault: str) -> NoReturn:
        name = ("workspace", *(argument.name for argument in self.arguments))[index]
        raise ArgumentError(f'launch "{self.name}": {name} {fault}')

    def _refuse(self, extra: tuple[Any, ...], unknown: dict[str, Any]) -> NoReturn:
        fault = f'there is no argument "{next(iter(unknown))}"' if unknown else f"{len(extra)} too many were given"
        names = ", ".join(argument.name for argument in self.arguments)
        raise ArgumentError(f'launch "{self.name}": {fault}; the arguments are {names}')
