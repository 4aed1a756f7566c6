"""Capture a function as a CUDA graph and replay it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

WARMUP_CALLS = 3  # cuBLAS and autograd allocate on their first calls, which a capture forbids.


def capture_function(
    module: nn.Module, function: Callable[..., Sequence[Tensor]], inputs: list[Tensor]
) -> Callable[[], Sequence[Tensor]]:
    """A call that replays `function` on what `inputs` then hold. Its outputs are overwritten by the next call."""
    device = inputs[0].device
    state = [tensor.detach() for tensor in (*module.parameters(), *module.buffers())]
    before = [tensor.clone() for tensor in state]
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.device(device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARMUP_CALLS):
                    function(*inputs)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, stream=stream):
                outputs = [output.detach() for output in function(*inputs)]
    finally:  # The warm-up calls were real updates on example data.
        torch.cuda.synchronize(device)
        for tensor, saved in zip(state, before, strict=True):
            tensor.copy_(saved)

    def replay() -> Sequence[Tensor]:
        graph.replay()
        return outputs

    return replay
