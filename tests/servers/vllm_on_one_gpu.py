"""Lets all of vLLM's ranks share one GPU. NCCL refuses that, so gloo carries their collectives."""

import torch
from vllm.platforms import current_platform
from vllm.v1.worker import gpu_worker

RANKS = 2
COMMUNICATOR = "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"


class Worker(gpu_worker.Worker):
    def init_device(self):
        platform = type(current_platform)
        platform.dist_backend = "gloo"
        platform.logical_device_id_to_visible_device_id = classmethod(lambda *_: 0)
        platform.get_device_communicator_cls = classmethod(lambda _: COMMUNICATOR)
        torch.accelerator.device_count = lambda: RANKS
        super().init_device()
