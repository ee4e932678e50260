"""graft-lsp-server answers an editor, over standard input and output."""

import json
import subprocess
from pathlib import Path

from graft.support.processes import find_tool

URI = "file:///graph.mlir"
GRAPH = """func.func @f(%x: tensor<?x8xf32>) {
  %y = graft.unary silu %x : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}
"""


def converse(text, *flags, **requests):
    """Opens `text`. Returns its diagnostics, and the answers to requests at (line, column)."""
    document = {"uri": URI, "languageId": "mlir", "version": 1, "text": text}
    messages = [
        {"id": "start", "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
    ]
    for name, (line, column) in requests.items():
        place = {"textDocument": {"uri": URI}, "position": {"line": line, "character": column}}
        messages.append({"id": name, "method": f"textDocument/{name}", "params": place})
    messages += [{"id": "end", "method": "shutdown"}, {"method": "exit"}]
    bodies = [json.dumps({"jsonrpc": "2.0"} | message) for message in messages]
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    output = subprocess.check_output([find_tool("graft-lsp-server"), *flags], input=sent.encode())

    diagnostics, answers = None, {}
    while output:
        header, _, output = output.partition(b"\r\n\r\n")
        length = int(header.removeprefix(b"Content-Length: "))
        message, output = json.loads(output[:length]), output[length:]
        if message.get("method") == "textDocument/publishDiagnostics":
            diagnostics = message["params"]["diagnostics"]
        else:
            answers[message["id"]] = message["result"]
    return diagnostics, answers


def test_it_knows_grafts_ops():
    diagnostics, answers = converse(GRAPH, hover=(1, 12), definition=(1, 25))
    assert diagnostics == []
    assert "graft.unary" in answers["hover"]["contents"]["value"]
    assert answers["definition"][0]["range"]["start"] == {"line": 0, "character": 13}
    _, answers = converse(GRAPH[: GRAPH.index("unary")] + "\n", completion=(1, 13))
    assert "linear_cross_entropy" in {item["label"] for item in answers["completion"]["items"]}


def test_it_reads_a_function_to_import():
    path = Path(__file__).parents[1] / "EndToEnd/Inputs/imported/torch-decoder.mlir"
    assert converse(path.read_text())[0] == []


def test_it_reports_a_verifiers_error_at_its_line():
    (error,), _ = converse(GRAPH.replace("-> tensor<?x8x", "-> tensor<?x9x"))
    assert error["message"].startswith("'graft.unary' op")
    assert error["range"]["start"]["line"] == 1


def test_it_verifies_a_plugins_ops():
    build = Path(find_tool("graft-lsp-server")).resolve().parents[1]
    flag = f"--load-dialect-plugin={build}/test/Plugin/libGraftTestPlugin.so"
    text = '"test.silent"() : () -> ()'
    assert converse(text)[0] == []
    (error,), _ = converse(text, flag)
    assert "requires one result" in error["message"]
