"""Word times from PocketSphinx's forced aligner, which are model-labelled."""

import re
from collections.abc import Iterable

import numpy as np

from asr.audio import SAMPLE_RATE
from benchmarks.speech import Speech, joined
from tests.support import Timed


def labelled(clips: Iterable[Speech]) -> list[tuple[Speech, list[Timed]]]:
    """The clips whose words are all in its dictionary."""
    from pocketsphinx import Decoder

    decoder, found = Decoder(samprate=SAMPLE_RATE, bestpath=False, lm=None, loglevel="FATAL"), []
    for clip in clips:
        if all(map(decoder.lookup_word, clip.texts[0].lower().split())):
            decoder.set_align_text(clip.texts[0].lower())
            decoder.start_utt()
            decoder.process_raw((clip.samples * 32768).clip(-32768, 32767).astype(np.int16).tobytes(), full_utt=True)
            decoder.end_utt()
            spoken = (each for each in decoder.seg() or () if each.word[0] not in "<[(")  # no silences and fillers
            words = [(re.sub(r"\(\d+\)", "", it.word), it.start_frame / 100, (it.end_frame + 1) / 100) for it in spoken]
            found += [(clip, words)] if words else []
    return found


def joined_with_times(clips: Iterable[Speech]) -> tuple[Speech, list[Timed]]:
    parts, words = list[Speech](), list[Timed]()
    for clip, own in labelled(clips):
        offset = sum(each.seconds for each in parts)
        words += [(word, offset + start, offset + end) for word, start, end in own]
        parts.append(clip)
    return joined(parts), words
