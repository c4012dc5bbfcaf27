"""Features to `Memory`. Shapes: B clips, F feature frames, T encoder frames, D channels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from asr.audio.filterbank import FRAME_RATE
from asr.model.blocks import EncoderBlock, MakeNorm, NoNorm, final_norm
from asr.model.chunks import WHOLE_CLIP, Chunks, Context, EncoderCache, Streams
from asr.model.config import ModelConfig
from asr.model.conformer import ConformerBlock
from asr.model.memory import Memory
from asr.model.subsampling import Subsampling

LayerHook = Callable[[int, Memory], Memory]  # called with the count of layers so far, and may replace their output


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig, subsampling: Subsampling, norm: MakeNorm, views: nn.Module | None) -> None:
        super().__init__()
        self.stem = subsampling  # its name in stored weights
        self.dropout = nn.Dropout(config.dropout)
        is_conformer = config.encoder.block == "conformer"
        block = ConformerBlock if is_conformer else EncoderBlock
        self.blocks = nn.ModuleList(block(config, norm) for _ in range(config.encoder.layers))
        self.norm = NoNorm() if is_conformer else final_norm(config, norm)  # each Conformer block ends in a norm
        self.views = views
        rate = FRAME_RATE / subsampling.stride
        self.chunk_sizes = [max(1, round(each * rate)) if each else 0 for each in config.encoder.chunk_seconds]
        self.left = round(config.encoder.left_seconds * rate)

    def forward(self, features: Tensor, frames: Tensor) -> Memory:
        """Features [B, mels, F], of which the first `frames` [B] hold audio."""
        return self.run_layers(self.stem(features, frames))

    def run_layers(
        self, memory: Memory, after_layer: LayerHook = lambda _, memory: memory, chunk: int | None = None
    ) -> Memory:
        """In chunks of so many frames, or whole with 0. By default training draws a size, and files get the widest."""
        chunk = self._chunk() if chunk is None else chunk
        context = Chunks(chunk, self.left) if chunk else WHOLE_CLIP
        return self._through_blocks(memory, [context] * len(self.blocks), after_layer)

    def start(self, left: int | None = None) -> EncoderCache:
        """For a new stream, whose frames see so many before their chunk."""
        return EncoderCache(len(self.blocks), self.left if left is None else left, self.stem.stride)

    def step(self, features: Sequence[Tensor], caches: Sequence[EncoderCache]) -> list[Memory]:
        """One chunk of each of several streams, from the features [mels, F] after those that its cache has kept."""
        starts = [self._subsample(new, cache) for new, cache in zip(features, caches, strict=True)]
        x, frames = torch.cat(starts, 1), [each.shape[1] for each in starts]
        contexts = [Streams(layer, frames) for layer in zip(*(cache.blocks for cache in caches), strict=True)]
        row = self._through_blocks(Memory.unpadded(x), contexts, lambda _, memory: memory)
        parts = zip(*(each.split(frames, 1) for each in (row.output, *row.views)), strict=True)
        return [Memory.unpadded(*part) for part in parts]

    def _subsample(self, new: Tensor, cache: EncoderCache) -> Tensor:
        """A frame reaches less than a stride into the one before, and not at all into the next."""
        features = cache.features.extended(new.T, self.stem.stride).T[None]
        x = self.stem(features, torch.tensor([features.shape[2]], device=new.device), False).output
        return x[:, 1:] if features.shape[2] > new.shape[1] else x

    def _chunk(self) -> int:
        sizes = self.chunk_sizes
        if self.training and len(sizes) > 1:
            return sizes[torch.randint(len(sizes), ())]
        return max(sizes) if all(sizes) else 0

    def _through_blocks(self, memory: Memory, contexts: Sequence[Context], after_layer: LayerHook) -> Memory:
        memory, mask, outputs = replace(memory, output=self.dropout(memory.output)), memory.mask, []
        chunked = contexts[0].bias(memory.key_bias) if contexts and isinstance(contexts[0], Chunks) else None
        for depth, (block, context) in enumerate(zip(self.blocks, contexts, strict=True), start=1):
            bias = memory.key_bias[:, None, None] if memory.is_padded and chunked is None else chunked
            x = block(memory.output, bias, mask, context)
            outputs += [x] if self.views else []
            memory = after_layer(depth, replace(memory, output=x))
        return replace(memory, output=self.norm(memory.output, mask), views=self.views(outputs) if self.views else ())
