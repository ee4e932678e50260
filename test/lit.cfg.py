# ruff: noqa: F821 (lit provides `config`)
import os
from pathlib import Path

import lit.formats

binary_dir = Path(config.graft_binary_dir)

config.name = "graft"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "frozen"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(binary_dir / "test")
config.environment["PATH"] = os.pathsep.join(
    [str(binary_dir / "bin"), config.llvm_tools_dir, os.environ["PATH"]]
)
if config.graft_has_planner:
    config.available_features.add("planner")
config.substitutions += [
    ("%binary_dir", str(binary_dir)),
    ("%plugin", str(binary_dir / "lib" / "libGraftPlugin.so")),
    ("%test_plugin", str(binary_dir / "test" / "Plugin" / "libGraftTestPlugin")),
    ("%source_dir", config.graft_source_dir),
    # Unlike `not`, this tells a refusal from a crash or any other failure.
    ("%refused", """sh -c '"$@"; test $? = 2' refused"""),
]
