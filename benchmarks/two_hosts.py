"""Trains across two hosts, and requires the bits of the same mesh on one. Needs root and iproute2.

The hosts are two new network namespaces, joined by a veth pair and to nothing else.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

import shapes
import workload
from graft.adapter.tensors import ADAPTER_WEIGHTS
from mesh_runs import train

ADDRESSES = ("10.77.0.1", "10.77.0.2")
NAMESPACES = tuple(f"graft-{os.getpid()}-{index}" for index in range(2))
LINK = "veth0"
# In place of ssh. Open MPI tells hosts apart by name, so the second gets its own.
AGENT = f"""#!/bin/sh
shift
exec ip netns exec {NAMESPACES[1]} unshare --uts sh -c "hostname second; $*"
"""


def ip(arguments: str) -> str:
    result = subprocess.run(["ip", *arguments.split()], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"ip {arguments}: {result.stderr.strip()}")
    return result.stdout


@contextmanager
def two_hosts() -> Iterator[None]:
    with ExitStack() as cleanup:
        for namespace in NAMESPACES:
            ip(f"netns add {namespace}")
            cleanup.callback(ip, f"netns delete {namespace}")
        ip(f"-n {NAMESPACES[0]} link add {LINK} type veth peer name {LINK} netns {NAMESPACES[1]}")
        for namespace, address in zip(NAMESPACES, ADDRESSES, strict=True):
            ip(f"-n {namespace} address add {address}/24 dev {LINK}")
            ip(f"-n {namespace} link set {LINK} up")
            ip(f"-n {namespace} link set lo up")
        yield


def bytes_over_link() -> int:
    counters = " ".join(f"/sys/class/net/{LINK}/statistics/{way}_bytes" for way in ("rx", "tx"))
    return sum(map(int, ip(f"netns exec {NAMESPACES[0]} cat {counters}").split()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    meshes = ["--tp 2", "--pp 2", "--tp 2 --dp 2 --zero 3"]
    parser.add_argument("meshes", nargs="*", default=meshes, help="quoted options")
    parser.add_argument("--layers", type=int, default=2, help="of SmolLM2-135M's shape")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="graft-bench-") as name, chdir(name), two_hosts():
        model, data, hosts, agent = map(Path, ("model", "rows.jsonl", "hosts", "agent"))
        shapes.write_model({**shapes.SMOLLM2_135M, "num_hidden_layers": args.layers}, model)
        shapes.write_rows(data, workload.ROWS, workload.ROW_TOKENS)
        hosts.write_text("".join(f"{address} slots=1\n" for address in ADDRESSES))
        agent.write_text(AGENT)
        agent.chmod(0o755)
        on_first_host = ["ip", "netns", "exec", NAMESPACES[0]]
        on_first_host += ["env", f"OMPI_MCA_plm_rsh_agent={agent.absolute()}"]

        options = ["--model", model, "--data", data, "--quant", "nf4", "--max-length", 64]
        options += ["--global-batch-size", workload.ROWS, "--max-steps", 3, "--threads", 1]
        print(f"{'mesh':<28}{'last loss, local':>18}{'two hosts':>12}{'MiB over the link':>20}")
        for mesh in args.meshes:
            local = train([*options, *mesh.split()], Path("local"))
            before = bytes_over_link()
            spread = train(
                [*options, *mesh.split(), "--hostfile", hosts], Path("spread"), prefix=on_first_host
            )
            print(
                f"{mesh:<28}{local[-1]['loss']:>18.6f}{spread[-1]['loss']:>12.6f}"
                f"{(bytes_over_link() - before) / 2**20:>20.1f}"
            )
            if len({Path(run, ADAPTER_WEIGHTS).read_bytes() for run in ("local", "spread")}) > 1:
                sys.exit("The adapters differ.")
    print("The adapters are the same, bit for bit.")


if __name__ == "__main__":
    main()
