"""What the host harness's NCCL was given in a run, and the memory that it took."""

import json
from dataclasses import dataclass


@dataclass
class Launch:
    """One group of calls. Creating a communicator is one without any."""

    gpu: int
    ranks: int
    # The device memory that NCCL allocated for it, and all that was allocated by then.
    taken: int
    in_use: int
    # Each call's name, and the bytes of its larger buffer.
    calls: list[tuple[str, int]]


class NcclLog:
    def __init__(self, path):
        self.path = path

    def of_gpu(self, gpu):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        launches = (Launch(**json.loads(line)) for line in lines)
        return [launch for launch in launches if launch.gpu == gpu]

    def of_replicas(self, rank, recipe):
        """The launches of each GPU that runs `rank` of the recipe's plan."""
        first = rank.stage * recipe.dp * recipe.tp + rank.tp_index
        return [self.of_gpu(first + replica * recipe.tp) for replica in range(recipe.dp)]


def taken_bytes(launches):
    return sum(launch.taken for launch in launches)
