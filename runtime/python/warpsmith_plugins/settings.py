"""The environment variables of docs/serving.md."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


def is_on(variable: str) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise ValueError(f'{variable} is "{value}", expected 1 or 0')
    return value in ("1", "true", "yes", "on")


def _expanded(variable: str, path: str | Path) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError as error:
        raise ValueError(f'{variable}: "{path}" starts in a home folder that cannot be found') from error


@dataclass(frozen=True)
class Settings:
    bundles: tuple[Path, ...]
    cache: Path
    strict: bool
    skip: re.Pattern[str] | None
    arch: str | None
    self_check: bool
    all_reduce: bool

    @classmethod
    def from_environment(cls) -> "Settings":
        text = os.environ.get
        try:
            skip = re.compile(os.environ["WARPSMITH_SKIP"]) if text("WARPSMITH_SKIP") else None
        except (re.error, OverflowError, RecursionError, ValueError) as error:
            raise ValueError(f"WARPSMITH_SKIP is not a regular expression: {error}") from error
        cache = text("WARPSMITH_CACHE") or Path(text("XDG_CACHE_HOME") or "~/.cache", "warpsmith")
        bundles = text("WARPSMITH_BUNDLE", "").split(os.pathsep)
        return cls(
            bundles=tuple(_expanded("WARPSMITH_BUNDLE", each) for each in bundles if each),
            cache=_expanded("WARPSMITH_CACHE", cache),
            strict=is_on("WARPSMITH_STRICT"),
            skip=skip,
            arch=text("WARPSMITH_ARCH") or None,
            self_check=is_on("WARPSMITH_SELF_CHECK"),
            all_reduce=is_on("WARPSMITH_ALLREDUCE"),
        )
