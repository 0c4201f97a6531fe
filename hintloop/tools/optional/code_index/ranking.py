"""Merges rankings into one list of results."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import PurePath

_DAMPING = 60  # the usual constant of reciprocal rank fusion
_TEST_PENALTY = 4  # tests repeat a question's words, and would crowd out the code that they test
_MOST_IN_A_FILE = 3
_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec)/|(^|/)test_[^/]*$|([._](test|spec)|[a-z]Tests?)\.\w+$"
)


def is_test(path: str, root: str) -> bool:
    """Judged below `root`, so that it counts for nothing in a search of the tests themselves."""
    return bool(_TEST.search(PurePath(path).relative_to(root).as_posix()))


def fuse(rankings: Iterable[list[int]], path_of: Callable[[int], str], root: str) -> list[int]:
    """Best first. Only places count, since BM25 and cosines are not on one scale."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for place, number in enumerate(ranking, 1):
            penalty = _TEST_PENALTY if is_test(path_of(number), root) else 1
            scores[number] += 1 / (_DAMPING + place * penalty)
    taken: Counter[str] = Counter()
    best = []
    for number in sorted(scores, key=scores.__getitem__, reverse=True):
        taken[path := path_of(number)] += 1
        if taken[path] <= _MOST_IN_A_FILE or path == root:
            best.append(number)
    return best
