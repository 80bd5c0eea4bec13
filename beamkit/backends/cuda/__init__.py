"""An NVIDIA GPU: paged KV, steps that overlap, CUDA graphs, FP8 and the Triton kernels."""
