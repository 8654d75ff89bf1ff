"""The training log, mirrored for TensorBoard."""

import math
from collections.abc import Mapping
from pathlib import Path


class TensorBoard:
    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A resumed run writes its whole log again, without the steps that a kill undid.
        for stale in folder.glob("events.out.tfevents.*"):
            stale.unlink()
        self.writer = SummaryWriter(str(folder), flush_secs=5)

    def write(self, row: Mapping[str, float]) -> None:
        for name, value in row.items():
            if name != "steps" and not math.isnan(value):
                self.writer.add_scalar(name, value, int(row["steps"]))

    def close(self) -> None:
        self.writer.close()
