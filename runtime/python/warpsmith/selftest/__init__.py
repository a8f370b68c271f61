"""Checks and times the fused all-reduce on this machine: `torchrun --nproc-per-node=gpu -m warpsmith.selftest`."""
