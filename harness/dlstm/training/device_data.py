"""A task's data on the device that trains it."""

import torch

from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batches, Uploader
from dlstm.tasks.data import Data


class DeviceData:
    """A task with its three splits on one device, ready to be cut into batches. A worker's trials share it."""

    def __init__(self, task: Task, data: Data, device: str = "cpu") -> None:
        self.task = task
        self.data = data
        self.device = torch.device(device)
        upload = Uploader(device)
        self.train = Batches(data.train, data.objective, upload)
        self.valid = Batches(data.valid, data.objective, upload)
        self.test = Batches(data.test, data.objective, upload)

    @property
    def device_name(self) -> str:
        """The GPU's model, or "cpu"."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return self.device.type
