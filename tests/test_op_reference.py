import re

import pytest

from scripts import op_reference


@pytest.mark.parametrize("dialect", op_reference.DIALECTS)
def test_the_reference_is_current_and_has_every_op(dialect):
    page = (op_reference.FOLDER / f"{dialect}.md").read_text()
    assert page == op_reference.page(dialect), "run scripts/op_reference.py"
    headers = "".join(
        each.read_text() for each in op_reference.ROOT.glob(f"build/generated/dialects/{dialect}/*.op-decls.inc")
    )
    ops = set(re.findall(rf'StringLiteral\("({dialect}\.\w+)"\)', headers))
    assert ops
    assert set(re.findall(r"^## `(\S+)`$", page, re.MULTILINE)) == ops
