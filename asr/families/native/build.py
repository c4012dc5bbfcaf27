"""The network of a model of our own, from its config."""

from collections.abc import Mapping
from typing import Any

from asr.audio.filterbank import Filterbank
from asr.families import family_of_type
from asr.families.native.features import NormalisedFilterbank
from asr.model.config import ModelConfig, PretrainedFrontend
from asr.model.network import Network
from asr.model.subsampling import Subsampling
from asr.model.transformer import CtcNetwork, Transformer, build_on_encoder, build_subsampling
from asr.schema import parse

NativeNetwork = Transformer | CtcNetwork


def build_network(config: ModelConfig) -> NativeNetwork:
    assert config.frontend is not None and not isinstance(config.frontend, PretrainedFrontend)
    filterbank = NormalisedFilterbank(config.frontend.mels, config.frontend.centred)
    return _network(config, filterbank, build_subsampling(config.frontend, config.width))


def on_pretrained(config: ModelConfig, source: Network) -> NativeNetwork:
    """It takes over the filterbank and the encoder of `source`, the module of any family."""
    assert isinstance(config.frontend, PretrainedFrontend)
    subsampling = build_on_encoder(config.frontend, source.encoder, source.config.width, config.width)
    return _network(config, source.filterbank, subsampling)


def build_described(description: Mapping[str, Any]) -> NativeNetwork:
    config = parse(ModelConfig, description["config"])
    if not isinstance(config.frontend, PretrainedFrontend):
        return build_network(config)
    build = family_of_type(description["pretrained"].get("model_type"), config.frontend.model).build
    assert build is not None
    return on_pretrained(config, build(description["pretrained"]))


def _network(config: ModelConfig, filterbank: Filterbank, subsampling: Subsampling) -> NativeNetwork:
    return (Transformer if config.decoder.layers else CtcNetwork)(config, filterbank, subsampling)
