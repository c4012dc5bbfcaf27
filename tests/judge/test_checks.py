import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import asr
from asr.audio.recording import Recording
from asr.audio.rumble import RumbleFilter
from asr.audio.windows import cut_windows
from asr.judge.checks import CHECKS
from asr.judge.repeats import repeated_word
from asr.judge.verdict import SPLIT, Accept, GiveUp, Retry, Way, judge
from asr.output.formats import FORMATS
from asr.output.layout import Layout
from asr.streaming.incoming import IncomingAudio
from asr.transcribe.decode import WindowDecoder
from tests.support import (
    CLEAN_TEXT,
    SAMPLE,
    SAMPLE_TEXT,
    assert_well_timed,
    decoder_of,
    matched,
    read_ctm,
    sample_audio,
    tokens_of,
    word_errors,
    words_of,
)


def test_sounds_that_fool_the_vad_give_no_words(tiny, real_data):
    names = ["chainsaw-1-64398-A", "clock-tick-1-21934-A", "dog-bark-1-59513-A", "person-sneeze-2-93030-A"]
    transcripts = tiny.transcribe_many([real_data / "nonspeech" / f"{name}.opus" for name in names])
    assert [(transcript.text, transcript.language) for transcript in transcripts] == [("", None)] * 4


def test_a_lone_word_whose_attention_peaks_before_it_is_kept(real_data):
    clips = [real_data / f"an4/train/{name}.flac" for name in ("an93-fplp-b", "an229-msjm-b")]
    transcripts = asr.load("base", device="cpu").transcribe_many(clips, language="en")
    assert [each.text for each in transcripts] == ["Stop.", "Repeat."]


def test_a_lone_word_is_kept_though_the_model_doubts_its_spelling(real_data):
    assert asr.load("base", device="cpu").transcribe(real_data / "an4/train/an121-fjdn-b.flac").text.startswith("Help")


@pytest.mark.parametrize("name", ["rumble", "engine"])
def test_the_vad_hears_speech_under_rumble_in_a_file_and_a_stream(real_data, name):
    audio = Recording(real_data / f"inputs/noisy/{name}.flac").read()
    streamed = np.concatenate([speech for _, speech in IncomingAudio().push(audio, 16000)])
    assert sum(each.speech_seconds() for each in cut_windows([audio], 30)) > 2 and (streamed > 0.5).mean() > 0.4


def test_speech_without_rumble_is_not_filtered():
    assert RumbleFilter()(audio := sample_audio()) is audio


def test_speech_in_noise_and_on_one_channel_of_six_is_kept(tiny):
    audio = sample_audio()
    noisy = audio + np.random.default_rng(0).normal(0, audio.std() / 3, len(audio))
    for transcript in tiny.transcribe_many([(noisy, 16000), (audio[:, None] * np.eye(6)[4] / 50, 16000)]):
        assert word_errors(SAMPLE_TEXT, transcript.text) <= 2


@pytest.mark.parametrize("gap", [0.15, 0.6])
def test_a_digit_said_ten_times_is_written_ten_times(tiny, gap):
    once = np.pad(sample_audio()[35000:42500], (0, round(16000 * gap)))
    transcript = tiny.transcribe(np.tile(once, 10), 16000, language="en", verbatim=True)
    assert len(re.findall("7|seven", transcript.text.lower())) == len(words_of(transcript)) == 10
    assert np.diff([word.start for word in words_of(transcript)]) == pytest.approx(len(once) / 16000, abs=0.15)


def test_one_word_in_under_a_second_and_a_file_just_over_a_window(tiny):
    audio = sample_audio()
    word = tiny.transcribe(np.pad(audio[24000:33600], 1600), 16000, language="en")
    assert word_errors("station", word.text) == 0
    long = tiny.transcribe(np.pad(np.tile(audio, 3), (480_160 - 3 * len(audio), 0)), 16000)
    assert long.duration == 30.01 and word_errors(" ".join([SAMPLE_TEXT] * 3), long.text) <= 1
    assert_well_timed(word)
    assert_well_timed(long)


def test_most_word_edges_lie_within_a_tenth_of_a_second_of_a_forced_aligners(tiny, real_data):
    reference = read_ctm(real_data / "words/dev-clean.ctm")
    paths = [path for path in sorted(real_data.glob("librispeech/dev-clean/*/*/*-0003.flac")) if path.stem in reference]
    misses = []
    for path, transcript in zip(paths, tiny.transcribe_many(paths, language="en"), strict=True):
        words = words_of(transcript)
        for (_, start, end), index in matched(reference[path.stem], [word.word for word in words]):
            misses.append(max(abs(words[index].start - start), abs(words[index].end - end)))
    assert len(misses) > 100 and np.mean(np.array(misses) <= 0.1001) > 0.9


def test_a_passage_that_the_decoder_jumps_over_is_decoded_again(tiny, monkeypatch):
    decode, text = (
        WindowDecoder.decode,
        "The morning train left the station, because the sun was rising over the river.",
    )

    def jumping(decoder, attempts, encode):
        if attempts[0].splits:
            return decode(decoder, attempts, encode)
        return [(attempts[0], decoder.force_align(attempts[0].window, tokens_of(tiny, text), "en"))]

    monkeypatch.setattr(WindowDecoder, "decode", jumping)
    transcript = tiny.transcribe(SAMPLE, language="en")
    assert word_errors(SAMPLE_TEXT, transcript.text) <= 2 and "minutes late" in transcript.text
    assert_well_timed(transcript)


def test_a_loop_that_survives_every_retry_is_cut_where_attention_stalled(tiny, monkeypatch):
    def looping(decoder, attempts, _):
        tokens = tokens_of(tiny, "The morning train" + " left the station" * 9)
        return [(each, decoder.force_align(each.window, tokens, "en")) for each in attempts]

    monkeypatch.setattr(WindowDecoder, "decode", looping)
    assert tiny.transcribe(sample_audio()[:35000], 16000).text.count("left the station") == 1


def test_a_language_that_changes_inside_a_window_is_followed(tiny, real_data):
    spanish = Recording(real_data / "fleurs/fleurs-es-001.ogg").read()
    transcript = tiny.transcribe(np.concatenate([sample_audio(), spanish]), 16000)
    texts = {code: "".join(s.text for s in transcript.segments if s.language == code) for code in ("en", "es")}
    assert word_errors(SAMPLE_TEXT, texts["en"]) <= 1 and len(texts["es"].split()) > 10
    assert json.loads(FORMATS["json"](transcript, Layout()))["segments"][-1]["language"] == "es"


def test_the_language_and_the_first_word_come_from_the_speech_after_long_music(tiny, real_data):
    music = Recording(min(real_data.glob("nonspeech/music-*")), seconds=40).read()
    transcript = tiny.transcribe(np.concatenate([music, Recording(real_data / "inputs/clean.flac").read()]), 16000)
    assert transcript.language == "en" and word_errors(CLEAN_TEXT, transcript.text) <= 2
    assert transcript.segments[0].start == pytest.approx(len(music) / 16000 + 0.2, abs=0.2)


def test_the_channels_of_a_piped_call_are_kept_apart_though_they_talk_at_once(tiny):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    audio, call, file = sample_audio(), np.zeros((112_000, 2)), io.BytesIO()
    call[:56000, 1], call[24000 : len(audio) - 32000, 0] = audio[:56000], audio[56000:]
    soundfile.write(file, call, 16000, format="WAV")
    transcript = tiny.transcribe(Pipe(file.getvalue()), separate_channels=True)
    assert word_errors(SAMPLE_TEXT, transcript.text) <= 1 and transcript.duration == 7
    assert [line[:8] for line in FORMATS["txt"](transcript, Layout()).splitlines()] == ["[2] The ", "[1] Nobo"]
    assert FORMATS["ctm"](transcript, Layout()).splitlines()[-1].startswith("audio 2 ")
    assert tiny.transcribe(SAMPLE, separate_channels=True).segments[0].channel is None


@pytest.mark.parametrize(("text", "count"), [("5-5-5-5-5", 4), ("55555.", 4), ("$99.99", None), ("1111", None)])
def test_digits_are_recounted_but_a_price_or_a_year_is_not(tiny, text, count):
    once = np.pad(sample_audio()[35000:42500], (0, 4000))
    (window,) = cut_windows([np.tile(once, 4)], 30)
    verdicts = repeated_word(decoder_of(tiny).force_align(window, tokens_of(tiny, text), "en"))
    assert next((len(each.decoded.words) for each in verdicts), None) == count


def test_a_loop_is_split_and_at_last_cut_even_with_no_attention_to_go_by(tiny):
    (window,) = cut_windows([sample_audio()[:70000]], 30)
    decoded = decoder_of(tiny).force_align(window, tokens_of(tiny, "Well" + " it left the station" * 9), "en")
    decoded = replace(decoded, hypothesis=replace(decoded.hypothesis, follows_audio=False))
    first, last = (judge(decoded, CHECKS, used) for used in ([], ["split"]))
    assert (first.way, len(first.windows)) == (SPLIT, 2)
    assert last.decoded.text == " Well it left the station"


def test_a_new_check_is_one_function_and_one_row_for_files_and_streams(tiny, monkeypatch):
    def no_trains(decoded):
        if "train" in decoded.text:
            yield Accept(decoded.keeping([place for place, piece in enumerate(decoded.pieces) if piece != b" train"]))

    monkeypatch.setitem(CHECKS, "no trains", no_trains)
    audio, stream = sample_audio()[:36000], tiny.stream(language="en", realtime=False)
    stream.feed(audio)
    stream.finish()
    for transcript in (tiny.transcribe(audio, 16000, language="en"), stream.transcript):
        assert "train" not in transcript.text and "left the station" in transcript.text


def test_a_check_that_is_never_content_ends_and_the_speech_that_it_gave_up_is_reported(tiny, monkeypatch):
    def fussy(decoded):
        yield Retry([decoded.window], SPLIT)
        yield Retry([decoded.window], Way("again"))
        yield GiveUp([decoded.window])

    monkeypatch.setitem(CHECKS, "fussy", fussy)
    transcript = tiny.transcribe(np.pad(sample_audio()[:20000], (16000 * 62, 0)), 16000, language="en", beam_size=1)
    assert transcript.text == "" and transcript.warnings == ["samples: the speech from 1:02 to 1:03 got no words"]
