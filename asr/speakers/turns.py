"""Who speaks when, from labelled words. Imports no torch."""

from typing import NamedTuple

from asr.transcript import Transcript

MAX_PAUSE = 1.0  # seconds; a longer one ends a turn
UNLABELLED = "Speaker"


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str


def speaker_turns(transcript: Transcript) -> list[Turn]:
    """By their starts. Only turns of different channels can overlap."""
    turns, last = list[Turn](), dict[int | None, int]()
    for segment in transcript.segments:
        speaker = segment.speaker or (f"Channel {segment.channel}" if segment.channel else UNLABELLED)
        for word in segment.words:
            turn = turns[last[segment.channel]] if segment.channel in last else None
            if turn and turn.speaker == speaker and word.start - turn.end <= MAX_PAUSE:
                turns[last[segment.channel]] = turn._replace(end=word.end)
            else:
                last[segment.channel] = len(turns)
                turns.append(Turn(word.start, word.end, speaker))
    return sorted(turn for turn in turns if turn.end > turn.start)
