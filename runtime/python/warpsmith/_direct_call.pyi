from collections.abc import Callable

def bind(
    kernel: object, names: tuple[str, ...], general: Callable[..., None], device_error: type[Exception], /
) -> Callable[..., None]: ...
