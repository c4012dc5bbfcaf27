"""A server's figures, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

_SECONDS = 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800


class Metrics:
    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        ProcessCollector(registry=own)
        self._requests = Counter("lockstep_requests", "Requests that have ended", ["route", "status"], registry=own)
        self._seconds = Histogram(
            "lockstep_request_seconds", "How long they took", ["route"], registry=own, buckets=_SECONDS
        )
        self.audio_seconds = Counter("lockstep_audio_seconds", "Audio that was transcribed", ["kind"], registry=own)
        self.in_use = Gauge("lockstep_in_use", "Requests, long recordings and streams now", ["kind"], registry=own)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)
