"""All that a run needs in order to go on, in one safetensors file."""

import json
from dataclasses import dataclass
from pathlib import Path

from torch import nn
from torch.amp import GradScaler

from streetdiff_core.errors import InputError, reading
from streetdiff_core.files import read_tensors, write_tensors
from streetdiff_core.formats.resuming import Settings, require_same

from .optimisers import Optimiser

VERSION_KEY, VERSION = "streetdiff_checkpoint_version", 2
EXPECTED = "a whole checkpoint. Choose another --out"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    job: nn.Module
    optimiser: Optimiser
    scaler: GradScaler
    settings: Settings

    def save(self, step: int) -> None:
        groups = {"job": self.job.state_dict(), "optimiser": self.optimiser.state_dict()}
        tensors = {f"{group}/{key}": value for group, state in groups.items() for key, value in state.items()}
        metadata = {VERSION_KEY: str(VERSION), "step": str(step), "scaler": json.dumps(self.scaler.state_dict())}
        write_tensors(tensors, metadata | {"settings": json.dumps(self.settings.to_document())}, self.path)

    def resume(self) -> int:
        """The number of steps already taken."""
        if not self.path.exists():
            return 0
        tensors, metadata = read_tensors(self.path, VERSION_KEY, VERSION, EXPECTED)
        with reading(str(self.path), EXPECTED):
            begun = Settings.from_document(json.loads(metadata.get("settings", "{}")))  # version 1 has none
            step, scaler_state = int(metadata["step"]), json.loads(metadata.get("scaler", "{}"))
            if not isinstance(scaler_state, dict):
                raise ValueError("its scaler is no JSON object")
        require_same(self.path.parent, begun, self.settings)
        job_state, optimiser_state = (
            {key.removeprefix(group): value for key, value in tensors.items() if key.startswith(group)}
            for group in ("job/", "optimiser/")
        )
        stored, wanted = ({key: x.shape for key, x in state.items()} for state in (job_state, self.job.state_dict()))
        if stored != wanted:
            raise InputError(f"{self.path} belongs to another script, stage or model. Choose another --out.")
        self.job.load_state_dict(job_state)
        self.optimiser.load_state_dict(optimiser_state)
        if scaler_state:
            self.scaler.load_state_dict(scaler_state)
        return step
