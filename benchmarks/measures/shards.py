"""One process reads an epoch as training does: from loose FLAC files, from tar shards and from Parquet."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from asr.data.corpus import read_corpus
from benchmarks.bench import Bench, Row
from benchmarks.kit import OWN_SPLITS
from tests.shards import write_shard
from tests.support import write_manifest

_SHARD_CLIPS = 2000
_EPOCH = """
import json, sys, time, psutil, torch
from pathlib import Path
from asr.train.loader import read_shards
from asr.train.pipeline import Cluster, RunFolder, prepare
from asr.train.recipe_files import load_recipe

torch.set_num_threads(1)
data, recipe, seconds, size = Path(sys.argv[1]), load_recipe("librispeech/mini", sys.argv[2:]), 0, 0
prepared, began = prepare(recipe, data, RunFolder(data / "out"), Cluster()), time.process_time()
for shard in read_shards(prepared.train, iter(prepared.sampler.epoch(0)), recipe, Cluster()):
    seconds, size = seconds + shard.seconds, max(size, psutil.Process().memory_info().rss)
print(json.dumps([seconds / (time.process_time() - began), size >> 20]))
"""


def measure(bench: Bench, hours: Sequence[float] = (10.0, 100.0)) -> Iterator[Row]:
    """The clips are dev-clean's, again and again, and the system's cache holds the files."""
    clips = read_corpus(bench.data / "librispeech/dev-clean", [])
    mean = sum(each.recording().seconds() for each in clips) / len(clips)
    keys = [*OWN_SPLITS, "data.cache_hours=0", "data.skip_bad=true", "train.workers=0", "augment.speeds=[1]"]
    for name, ending in {"Loose FLAC": "", "tar": ".tar", "Parquet": ".parquet"}.items():
        row: Row = {"Files": name}
        for size in hours:
            utterances = list(islice(cycle(clips), round(3600 * size / mean)))
            rows = [
                {"id": n, "path": str(Path(it.audio).resolve()), "text": it.text} for n, it in enumerate(utterances)
            ]
            with tempfile.TemporaryDirectory(dir=bench.work) as folder:
                write_manifest(Path(folder, "dev.jsonl"), rows[:4])
                for first in range(0, len(rows), _SHARD_CLIPS) if ending else ():
                    write_shard(Path(folder, f"train-{first:07}{ending}"), utterances[first : first + _SHARD_CLIPS])
                if not ending:
                    write_manifest(Path(folder, "train.jsonl"), rows)
                speed, megabytes = json.loads(subprocess.check_output([sys.executable, "-c", _EPOCH, folder, *keys]))
            row[f"{size:g} h: times real time, MB"] = f"{speed:,.0f}, {megabytes}"
        yield row
