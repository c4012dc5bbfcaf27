from itertools import groupby, product

import numpy as np
import pytest

from asr.search.online_ctc import CtcPrefix

SCORES = np.log(np.random.default_rng(0).dirichlet(np.ones(3), 6))


def brute_force(frames, holds):
    """The log-probability of the paths over so many frames whose labelling `holds`."""
    paths = (path for path in product(range(3), repeat=frames) if holds([it for it, _ in groupby(path) if it]))
    return np.logaddexp.reduce([SCORES[range(frames), path].sum() for path in paths], initial=-np.inf)


@pytest.mark.parametrize("tokens", [[], [1], [1, 1], [2, 1, 2]])
def test_its_scores_are_sums_over_paths_as_the_frames_come(tokens):
    chain = [CtcPrefix(token, 0) for token in (0, *tokens)]
    for frames in (4, 6):
        for parent, prefix in zip([None, *chain], chain, strict=False):
            prefix.extend(SCORES[:frames], parent)
        assert prefix.whole(0) == pytest.approx(brute_force(frames, tokens.__eq__))
        assert prefix.whole(1) == pytest.approx(max(brute_force(it, tokens.__eq__) for it in (frames, frames - 1)))
        for token in (1, 2):
            longer = [*tokens, token]
            expected = brute_force(frames, lambda labels, longer=longer: labels[: len(longer)] == longer)
            assert prefix.followed(SCORES[:frames])[token] == pytest.approx(expected)
