"""Capture a program as a CUDA graph."""

import gc

import torch

from rltrain.kernels.kernel import Program, Runner

WARMUP_CALLS = 3  # cuBLAS and autograd allocate on their first calls, which a capture forbids.


def capture(program: Program) -> Runner:
    device = program.tensors[0].device
    state = program.state
    before = [tensor.clone() for tensor in state]
    graph = torch.cuda.CUDAGraph()
    gc.collect()  # Freeing an earlier run's graph during the capture would spoil it.
    try:
        with torch.cuda.device(device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARMUP_CALLS):
                    program.run()
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, stream=stream):
                program.run()
    finally:  # The warm-up calls were real updates on example data.
        torch.cuda.synchronize(device)
        for tensor, saved in zip(state, before, strict=True):
            tensor.copy_(saved)
    return graph.replay
