from collections.abc import Callable

def bind(
    kernel: object,
    names: tuple[str, ...],
    outputs: int,
    general: Callable[..., None],
    device_error: type[Exception],
    may_need_workspace: bool,
    /,
) -> Callable[..., None]: ...
def first_fault(*values: object) -> tuple[int, str] | None: ...
def mark_written(*values: object) -> None: ...
