import json
import re
import subprocess

from tests.cli.tool import COMPILER

KERNEL = """\
fuse.kernel @peaks(%x: tensor<?x8xf32>) -> (out: tensor<?xf32>) {
  %peak = fuse.reduce max %x dim 1 : tensor<?x8xf32> -> tensor<?xf32>
  fuse.return %peak : tensor<?xf32>
}
"""
DOCUMENT = {"uri": "file:///peaks.mlir"}


def converse(text, *requests):
    """The server's messages about a document, after its greeting."""
    opened = {"textDocument": DOCUMENT | {"languageId": "mlir", "version": 1, "text": text}}
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": opened},
        *({"id": number, **request} for number, request in enumerate(requests, 1)),
        {"id": 99, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    framed = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    replies = subprocess.check_output([COMPILER.with_name("warpsmith-lsp")], input=framed.encode(), timeout=60)
    return [json.loads(body) for body in re.split(rb"Content-Length: \d+\r\n\r\n", replies)[2:-1]]


def test_it_finds_where_a_value_is_defined():
    place = {"textDocument": DOCUMENT, "position": {"line": 2, "character": 16}}
    diagnostics, definition = converse(KERNEL, {"method": "textDocument/definition", "params": place})
    assert diagnostics["params"]["diagnostics"] == []
    assert definition["result"][0]["range"]["start"] == {"line": 1, "character": 2}


def test_it_reports_what_our_verifiers_find():
    (message,) = converse(KERNEL.replace("dim 1", "dim 2"))
    (found,) = message["params"]["diagnostics"]
    assert "'fuse.reduce' op" in found["message"]
    assert found["range"]["start"]["line"] == 1
