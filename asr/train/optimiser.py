"""One update of the weights: clipping, then fused Adam or Muon, without the host ever waiting for the device."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from asr.model.pretrained import SOURCE_PREFIX
from asr.train.muon import Muon, hidden_matrices
from asr.train.recipe import TrainConfig

_INITIAL = 2.0**12  # below torch's default, so that a short run does not begin by skipping steps
_GROWTH_INTERVAL = 1000  # finite steps to a doubling, each of which risks one skipped step


def learning_rate(step: int, peak: float, warm_up_steps: float) -> float:
    """Linear warm-up, then inverse-square-root decay. Steps count from 1."""
    return peak * min(step / warm_up_steps, math.sqrt(warm_up_steps / step))


class Optimiser:
    def __init__(self, model: nn.Module, gradients: Tensor, config: TrainConfig, steps: int, precision: str) -> None:
        """The `grad` of every trainable parameter is a view of the flat `gradients`."""
        self.gradients, self._config, self._steps = gradients, config, steps
        self._parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
        pretrained = {each for name, each in self._parameters.items() if name.startswith(SOURCE_PREFIX)}
        matrices = hidden_matrices(model) if config.optimiser == "muon" else []
        self._muon = Muon(
            [each for each in matrices if each not in pretrained], config.weight_decay, precision == "bf16"
        )
        by_setting = defaultdict(list)
        for each in (each for each in self._parameters.values() if each not in self._muon.state):
            share = config.pretrained_rate / config.peak_rate if each in pretrained else 1.0
            by_setting[config.weight_decay * (each.ndim > 1), share].append(each)
        groups = [
            {"params": each, "weight_decay": decay, "share": share} for (decay, share), each in by_setting.items()
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-9, fused=True)
        self.skipped = self.gradients.new_zeros(())
        self.scaler = torch.amp.GradScaler(
            self.gradients.device.type,
            _INITIAL,
            growth_interval=_GROWTH_INTERVAL,
            enabled=precision == "fp16",
        )
        self.scaler.scale(self.skipped)  # makes its state, which a process with no passes in a step would lack

    def rate(self, step: int) -> float:
        config = self._config
        cooling = min(1.0, (self._steps - step + 1) / max(config.cool_down * self._steps, 1))
        return learning_rate(step, config.peak_rate, max(config.warm_up * self._steps, 1)) * cooling

    def update(self, step: int) -> Tensor:
        """Returns the gradient's norm. If that is not finite, nothing changes but the count of skipped steps."""
        self.scaler.unscale_(self._adam)
        if self._muon.state:
            self.scaler.unscale_(self._muon)
        norm = torch.linalg.vector_norm(self.gradients)
        self.gradients *= (self._config.clip / norm).clamp(max=1)
        is_bad = ~norm.isfinite()
        for group in self._adam.param_groups:
            group["lr"] = self.rate(step) * group["share"]
        # The fused kernel's own switch. The scaler would set it too, but only in fp16.
        self._adam.found_inf = is_bad.float()  # type: ignore[attr-defined]
        self._adam.step()
        self._muon.update(self.rate(step), is_bad)
        self.skipped += is_bad
        self.scaler.update()
        return norm

    def state(self) -> dict[str, Tensor]:
        tensors = {"loss_scale": torch.tensor(self.scaler.get_scale()), "skipped": self.skipped}
        if self.scaler.is_enabled():
            tensors["finite_steps"] = torch.tensor(self.scaler.state_dict()["_growth_tracker"])
        for name, parameter in self._parameters.items():
            state = self._muon.state.get(parameter) or self._adam.state.get(parameter, {})
            tensors |= {f"{name}/{key}": value for key, value in state.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.skipped.copy_(tensors["skipped"])
        stored = {"scale": float(tensors["loss_scale"]), "_growth_tracker": int(tensors.get("finite_steps", 0))}
        self.scaler.load_state_dict(self.scaler.state_dict() | stored)
        for path, tensor in tensors.items():
            name, _, key = path.partition("/")
            if key and self._parameters[name] in self._muon.state:
                self._muon.state[self._parameters[name]][key].copy_(tensor)
            elif key:
                self._adam.state[self._parameters[name]][key] = tensor.to(self.gradients.device, copy=True)
