"""Takes a dev set out of a corpus."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class HoldOutConfig:
    max_speaker_share: float = 0.34  # of the corpus; a speaker who has more is too valuable to leave out


def hold_out(
    clips: Sequence[T], speakers: Sequence[str | None], share: float, config: HoldOutConfig = HoldOutConfig()
) -> tuple[list[T], list[T]]:
    """Whole speakers where they are known, so that the dev set tells how the model does on new voices."""
    wanted = share * len(clips)
    by_speaker = defaultdict(list)
    for index, speaker in enumerate(speakers):
        by_speaker[speaker or index].append(index)
    groups = [
        group for group in by_speaker.values() if len(group) <= max(config.max_speaker_share * len(clips), wanted)
    ]
    if sum(map(len, groups)) < wanted:  # too few remain, so take single utterances
        groups = [[index] for index in range(len(clips))]
    random.Random(0).shuffle(groups)
    held: set[int] = set()
    while groups and len(held) < wanted:
        held.update(groups.pop())
    return [clip for i, clip in enumerate(clips) if i not in held], [clips[index] for index in sorted(held)]
