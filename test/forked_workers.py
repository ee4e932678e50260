"""Forks Graft's workers from processes that have already imported their libraries.

A fresh worker takes seconds to import Transformers or PyTorch, and then works for a fraction of
one. A forked worker is still a process of its own, which runs the product's code for the call, its
messages and its result. Commands that tests start as processes use fresh workers.
"""

import gc
import importlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from graft.data.tokenizer import Tokenizer
from graft.support import processes, worker

# What the workers of each kind would import. Those for tokenizers must do without PyTorch.
_IMPORTS = {
    "tokenizer": (
        "graft.data.prepare",
        "jinja2.sandbox",
        "transformers.models.auto.tokenization_auto",
    ),
    "pytorch": (
        "graft.frontend.huggingface",
        "graft.model.conversion",
        "torch.export._trace",
        "transformers.models.llama.modeling_llama",
    ),
}
_MODULES_FOR_PYTORCH = ("graft.model.conversion", "graft.model.export_cache")
_READ_ON_IMPORT = ("HF_", "HOME", "OMP_", "PYTHON", "TRANSFORMERS_")
_MESSAGE_BYTES = 1 << 17


class ForkedWorkers:
    """`child_process` stands in for that of `graft.support.worker`."""

    def __init__(self):
        self._settings = _settings_for_imports()
        self._servers = {}

    def child_process(self, command, *, stdout, stderr):
        exchange = command[-1]
        function, arguments, _ = pickle.loads(Path(exchange).read_bytes())
        kind = _kind_of(function, arguments)
        if kind is None or _settings_for_imports() != self._settings:
            return processes.child_process(command, stdout=stdout, stderr=stderr)
        if kind not in self._servers:
            self._servers[kind] = _Server(kind)
        return self._servers[kind].fork(exchange, stderr)

    def close(self):
        for server in self._servers.values():
            server.close()


def _settings_for_imports():
    return {name: value for name, value in os.environ.items() if name.startswith(_READ_ON_IMPORT)}


def _kind_of(function, arguments):
    arguments = [*getattr(function, "args", ()), *arguments]
    for argument in arguments:
        # A data set's own libraries are imported before PyTorch is hidden.
        if isinstance(argument, list) and any(getattr(it, "has_data_set", 0) for it in argument):
            return None
        if isinstance(argument, Tokenizer):
            return "pytorch" if argument.trust_remote_code else "tokenizer"
    module = getattr(function, "func", function).__module__
    return "pytorch" if module in _MODULES_FOR_PYTORCH else None


@dataclass
class _Worker:
    stdout: IO[str]
    channel: socket.socket
    status: int | None = None

    def wait(self):
        if self.status is None:
            self.status = int(self.channel.recv(_MESSAGE_BYTES))
        return self.status


class _Server:
    """Has one worker at a time."""

    def __init__(self, kind):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", __file__, kind]
            self._process = subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL)

    @contextmanager
    def fork(self, exchange, log):
        request = json.dumps([exchange, str(Path.cwd()), dict(os.environ)]).encode()
        reader, writer = os.pipe()
        with os.fdopen(reader, encoding="utf-8", errors="replace") as messages:
            socket.send_fds(self._channel, [request], [writer, log.fileno()])
            os.close(writer)
            pid = int(self._channel.recv(_MESSAGE_BYTES))
            child = _Worker(messages, self._channel)
            try:
                yield child
            finally:
                if child.status is None:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                    child.wait()

    def close(self):
        self._channel.close()
        self._process.wait()


def _serve(kind):
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if kind == "tokenizer":
        worker.hide_pytorch()
    for name in _IMPORTS[kind]:
        importlib.import_module(name)
    # Or each worker's first collection would copy every page.
    gc.freeze()
    while True:
        request, streams, _, _ = socket.recv_fds(channel, _MESSAGE_BYTES, 2)
        if not request:
            os._exit(0)
        if (pid := os.fork()) == 0:
            _work(streams, *json.loads(request))
        for stream in streams:
            os.close(stream)
        channel.send(b"%d" % pid)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _work(streams, exchange, folder, environment):
    try:
        for stream, number in zip(streams, (1, 2), strict=True):
            os.dup2(stream, number)
            os.close(stream)
        os.chdir(folder)
        for name in set(os.environ) - set(environment) - set(_settings_for_imports()):
            del os.environ[name]
        os.environ.update(environment)
        worker._serve(Path(exchange))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    _serve(sys.argv[1])
