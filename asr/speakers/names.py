"""Names in place of the labels "Speaker 1" and so on. Imports no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from asr.errors import UsageError
from asr.transcript import Transcript, spoken_by

MAX_NAME_CHARACTERS = 80
SpeakerNames = Sequence[str] | Mapping[str, str]  # in order of first speech, or by label


def check_names(names: SpeakerNames) -> None:
    texts = [*names, *names.values()] if isinstance(names, Mapping) else names
    if isinstance(texts, str) or not isinstance(texts, Sequence) or not all(isinstance(each, str) for each in texts):
        raise UsageError("speaker names must be a list of names, or a dict from labels to names")
    if any(len(each) > MAX_NAME_CHARACTERS for each in texts):
        raise UsageError(f"a speaker's name is over the limit of {MAX_NAME_CHARACTERS} characters")


def named(transcript: Transcript, names: SpeakerNames) -> Transcript:
    """An empty name keeps its label. A name that fits no speaker adds a warning."""
    labels = transcript.speakers
    keys = {label.casefold(): label for label in labels} | {str(n): label for n, label in enumerate(labels, start=1)}
    given = names if isinstance(names, Mapping) else {str(n): name for n, name in enumerate(names, start=1)}
    pairs = [(keys.get(" ".join(key.split()).casefold()), " ".join(name.split())) for key, name in given.items()]
    new = {label: name for label, name in pairs if label and name}
    unused = [name for label, name in pairs if name and not label]
    warnings = [f"no speaker is left for the name {name}; found: {', '.join(labels) or 'none'}" for name in unused]
    segments = [spoken_by(each, new[each.speaker]) if each.speaker in new else each for each in transcript.segments]
    return replace(transcript, segments=segments, warnings=[*transcript.warnings, *warnings])
