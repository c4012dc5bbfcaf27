"""NVIDIA's Parakeet (CC BY 4.0) in the Hugging Face layout: a Conformer under a transducer or a CTC head."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr.families.base.family import Card, Family
from asr.families.parakeet.scripts import SCRIPTS

if TYPE_CHECKING:
    from asr.families.base.model import SpeechModel
    from asr.model.network import Network


def _build(description: Mapping[str, Any]) -> "Network":
    from asr.families.parakeet.checkpoint import Parakeet

    return Parakeet(description)


def _load(folder: Path) -> "SpeechModel":
    from asr.families.parakeet.model import ParakeetModel

    return ParakeetModel.load(folder)


def _languages(folder: Path) -> list[str]:
    from asr.families.parakeet.tokenizer import ParakeetTokenizer

    tokenizer = ParakeetTokenizer(folder)
    return [tokenizer.language] if tokenizer.language else list(tokenizer.languages)


FAMILY = Family(
    title="Parakeet",
    model_types=("parakeet_tdt", "parakeet_ctc"),
    load=_load,
    build=_build,
    names={"parakeet": "nvidia/parakeet-tdt-0.6b-v3", "parakeet-ctc": "nvidia/parakeet-ctc-0.6b"},
    cards={"parakeet": Card("The most accurate for files, in English and 24 other European languages.", 2500, SCRIPTS)},
    files=("tokenizer.json",),
    languages=_languages,
)
