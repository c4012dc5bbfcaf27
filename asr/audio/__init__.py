"""From files to samples, speech probabilities and filterbank features."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
SAMPLE_FILE = Path(__file__).parent.parent / "sample.flac"  # two synthesized sentences
Samples = NDArray[np.float32]
