"""Names and numbers as a reader would write them."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

# Only spelling: a word that is not here stays in lower case.
_SPELLINGS = (
    "AIPW AW Bernoulli cMLE Exp3 Gaussian Gittins Gumbel Holm KL-UCB Laplace Neyman OLS Poisson "
    "RMSE RSIHR Thompson UCB UCB1 UCB-V Welch"
)
_SPELLED = {word.lower().replace("-", ""): word for word in _SPELLINGS.split()}
_MOST_ITEMS = 6


def words(name: str) -> str:
    """`lil_ucb` as "lil UCB"."""
    return " ".join(_SPELLED.get(word, word) for word in name.split("_"))


def rounded(value: Any, digits: int = 3) -> str:
    """A setting's value, with numbers to so many significant `digits` and long lists cut."""
    if isinstance(value, tuple | list):
        shown = [rounded(item, digits) for item in value[:_MOST_ITEMS]]
        return ", ".join(shown + ["…"] * (len(value) > _MOST_ITEMS))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        # The second format writes 1,230 and not 1.23e+03.
        return f"{float(f'{value:.{digits}g}'):z,.{max(digits, 12)}g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def told_apart(values: Iterable[Hashable]) -> dict[Any, str]:
    """Each value with the fewest digits, from three, that keep different values different."""
    distinct = list(dict.fromkeys(values))
    most = len({rounded(value, 17) for value in distinct})
    for digits in range(3, 18):
        texts = [rounded(value, digits) for value in distinct]
        if len(set(texts)) == most:
            break
    # Long lists that start alike are numbered.
    counts, seen, named = Counter(texts), Counter[str](), {}
    for value, text in zip(distinct, texts, strict=True):
        seen[text] += 1
        named[value] = f"{text} #{seen[text]}" if counts[text] > 1 else text
    return named
