"""`torch.compile` on each block. Blocks of one kind share a graph, so it takes far less time than the whole model."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from asr.errors import AsrError, cause
from asr.model.blocks import DecoderBlock, EncoderBlock
from asr.model.conformer import ConformerBlock


class CompiledBlocks:
    """No module is wrapped, so weights keep their names. Outside `in_use`, validation has no graphs to compile."""

    def __init__(self, model: nn.Module) -> None:
        blocks = [each for each in model.modules() if isinstance(each, EncoderBlock | ConformerBlock | DecoderBlock)]
        # Dynamic, because a graph for each bucket would pass torch's limit on recompiling.
        self._forwards = {block: torch.compile(block.forward, dynamic=True) for block in blocks}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        for block, forward in self._forwards.items():
            vars(block)["forward"] = forward
        try:
            yield
        except torch._dynamo.exc.TorchDynamoException as error:
            raise AsrError(f"torch.compile failed ({cause(error)}); resume with --set train.compile=false") from error
        finally:
            for block in self._forwards:
                del vars(block)["forward"]
