"""Running sums of loss terms, kept on the device until someone asks."""

from collections.abc import Mapping

from torch import Tensor

from asr.cluster import Cluster
from asr.train.objectives.forward import LossTerm


class MetricsTracker:
    def __init__(self, only_finite: bool = False) -> None:
        self._only_finite = only_finite
        self._sums: dict[str, tuple[Tensor, int]] = {}

    def add(self, terms: Mapping[str, LossTerm]) -> None:
        for name, term in terms.items():
            total, count = self._sums.get(name, (0.0, 0))
            value = term.total.detach().float()
            self._sums[name] = total + (value.nan_to_num(0, 0, 0) if self._only_finite else value), count + term.items

    def take_means(self, cluster: Cluster) -> dict[str, float]:
        """Over all processes, since the last call."""
        parts = cluster.all_gather({name: (float(total), count) for name, (total, count) in self._sums.items()})
        self._sums.clear()
        means = {}
        for name in dict.fromkeys(name for part in parts for name in part):
            totals, counts = zip(*(part[name] for part in parts if name in part), strict=True)
            means[name] = sum(totals) / max(sum(counts), 1)
        return means
