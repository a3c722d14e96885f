"""A task with its data on one device. All of a worker's trials share it."""

import torch

from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batches, Uploader
from dlstm.tasks.data import Data


class DeviceData:
    def __init__(self, task: Task, data: Data, device: str = "cpu") -> None:
        self.task, self.data, self.device, upload = task, data, torch.device(device), Uploader(device)
        splits = data.train, data.valid, data.test
        self.train, self.valid, self.test = (Batches(split, data.objective, upload) for split in splits)

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
