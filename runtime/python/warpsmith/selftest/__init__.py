"""Checks and times kernels on this machine: those of a bundle, or under torchrun the fused all-reduce."""
