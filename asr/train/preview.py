"""Decodes a fixed part of the dev set with a snapshot, which is loaded as a user would load it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asr.backends.base import Backend
from asr.cluster import Cluster
from asr.data.clips import Clip
from asr.errors import AsrError
from asr.evaluate.scoring import Scored, evaluate
from asr.families.model_set import Loader, ModelSet
from asr.transcribe.options import Options

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preview:
    dev: Sequence[Clip]
    count: int
    languages: Sequence[str]
    backend: Backend
    cluster: Cluster

    def __call__(self, snapshot: Path) -> list[Scored]:
        """Greedily, and spread evenly over the dev set. Every process calls it, and no failure ends the run."""
        count = min(self.count, len(self.dev))
        utterances = [self.dev[index * len(self.dev) // count].utterance for index in range(count)]
        self.cluster.all_gather(None)  # rank 0 has written the snapshot
        scored, options = list[Scored](), Options(languages=self.languages, beam_size=1, verbatim=True)
        try:
            if own := self.cluster.shard(utterances):
                scored = evaluate(ModelSet(Loader(self.backend, "auto").load(snapshot)), own, options, Cluster()).scored
        except AsrError as error:
            logger.warning("the dev set was not decoded: %s", error)
        return [each for part in self.cluster.all_gather(scored) for each in part]
