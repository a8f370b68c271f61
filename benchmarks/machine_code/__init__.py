"""What the Blackwell kernels are made of. It needs ptxas and nvdisasm, but no GPU."""
