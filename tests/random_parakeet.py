"""A small Parakeet with random weights, in the published layout, for checks that should need no large download."""

import string
from pathlib import Path

import tokenizers
import torch
import transformers

_PIECES = ["<unk>", "<|en|>", "<|de|>", "<|ru|>", "▁", *string.ascii_lowercase, *"T.,дн", "▁a", "▁t", "▁д"]


@torch.no_grad()
def write_random_parakeet(folder: Path, is_ctc: bool = False) -> transformers.PreTrainedModel:
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 96}
    biases = dict.fromkeys(("attention_bias", "convolution_bias", "scale_input"), is_ctc)  # as the two are published
    encoder = sizes | biases | {"subsampling_conv_channels": 8, "num_mel_bins": 80 if is_ctc else 128}
    blank, shared = len(_PIECES), {"vocab_size": len(_PIECES) + 1, "encoder_config": encoder}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        if is_ctc:
            model = transformers.ParakeetForCTC(transformers.ParakeetCTCConfig(pad_token_id=blank, **shared))
        else:
            config = transformers.ParakeetTDTConfig(blank_token_id=blank, decoder_hidden_size=24, **shared)
            model = transformers.ParakeetForTDT(config)
            durations = list(range(blank + 1, blank + 1 + len(config.durations)))
            model.generation_config.update(decoder_start_token_id=blank, suppress_tokens=durations)
        # Its own start has norms and biases that do nothing, and weights so small that every frame gets one token.
        for name, weight in model.state_dict().items():
            if name.endswith("running_var") or (weight.dim() == 1 and name.endswith("weight")):
                weight.uniform_(0.5, 1.5)
            elif weight.is_floating_point():
                weight.normal_(0, weight[0].numel() ** -0.5 if weight.dim() > 1 else 0.1)
        model.eval()
        if not is_ctc:  # so that the audio, which varies little from frame to frame, decides
            frames = model.encoder(torch.randn(1, 400, encoder["num_mel_bins"])).last_hidden_state[0]
            model.encoder_projector.weight *= 8
            model.encoder_projector.bias.copy_(-model.encoder_projector.weight @ frames.mean(0))
            model.decoder.decoder_projector.weight *= 12
            model.joint.head.weight.sub_(model.joint.head.weight.mean(1, keepdim=True)).mul_(3)
            model.joint.head.bias[blank] += 3
            model.joint.head.bias[blank + 1] -= 4  # a duration of 0, on which `transformers` can stay for ever
    model.save_pretrained(folder)
    vocabulary = {piece: token for token, piece in enumerate(_PIECES)}
    merges = [("▁", piece[1]) for piece in _PIECES if len(piece) == 2]
    tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, unk_token="<unk>")).save(f"{folder}/tokenizer.json")
    return model
