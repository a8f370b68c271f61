import collections
import re

from tests.cli.tool import ROOT

DEFINITION = re.compile(
    r"^namespace ?([\w:]*) \{$|^(\})  // namespace"
    r"|^(?:class|struct|enum class) (\w+)(?: final)?(?: : .*)? \{|^inline constexpr .*?(k\w+) =",
    re.MULTILINE,
)


def test_no_two_types_share_a_name():
    """C++ links them without a word, and one's inline code then runs on the other's objects."""
    files = collections.defaultdict(list)
    for folder in ("compiler", "dialects", "kernels_spec", "lowering", "runtime"):
        for path in (path for pattern in ("*.h", "*.cpp") for path in (ROOT / folder).rglob(pattern)):
            scopes = []
            for match in DEFINITION.finditer(path.read_text()):
                opened, closed, type_, constant = match.groups()
                if closed:
                    scopes.pop()
                elif opened is not None:
                    scopes.append(opened)
                elif all(scopes):
                    files["::".join([*scopes, type_ or constant])].append(str(path.relative_to(ROOT)))
    assert "warpsmith::Json" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
