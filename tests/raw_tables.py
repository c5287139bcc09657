"""Tables of text and times, whose targets are known."""

import numpy as np
import pandas as pd

GOOD = ["splendid", "tasty", "délicieux", "отлично", "美味", "😀"]
BAD = ["dreadful", "stale", "weißlich", "ужасно", "难吃", "🤢"]
ODD_TEXTS = [
    *(
        "",
        " ",
        "   tasty  ",
        "TASTY!!stale",
        "De\u0301licieux",
        "\uff34\uff21STY \uff11\uff12",
        "ОТЛИЧНО",
        None,
    ),
    *("x" * 499 + "美味 stale", "stale," * 120 + "tasty", "the " * 3000, "a\tb\nc", "😀🤢😀"),
    *("这个很美味不难吃", "12345678901234 tasty", "0", "007.5", "tas\u00adty", "\u0301", "<b>*/"),
]


def reviews(n_rows=600, seed=0):
    """Return a frame and a rating, which is the good words less the bad ones, and a number."""
    rng = np.random.default_rng(seed)
    filler = ["".join(word) for word in np.random.default_rng(0).choice([*"aeiklmnop"], (80, 5))]
    n_good, n_bad = rng.integers(3, size=(2, n_rows))
    texts = []
    for good, bad in zip(n_good, n_bad, strict=True):
        words = [*rng.choice(GOOD, good, False), *rng.choice(BAD, bad, False)]
        words += [*rng.choice(filler, 5), "the", str(rng.integers(500))]
        texts.append(" ".join(rng.permutation(words)))
    frame = pd.DataFrame({"review": texts, "x": rng.normal(size=n_rows)})
    return frame, n_good - n_bad + 0.3 * frame["x"].to_numpy()


def visits(n_days=800, seed=0, zone="Europe/Berlin"):
    """Return three times a day, and a target that follows their calendar and a delay."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(n_days * 86400, size=3 * n_days))
    start = pd.Series(pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(seconds, "s"))
    days = rng.exponential(3, len(start))
    frame = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(days, "D").round("s")})
    parts = start.dt
    y = 2.0 * (parts.day_of_week > 4) + (parts.hour >= 9) + (parts.month == 12) + (days > 3)
    return frame, y.to_numpy() + 0.1 * rng.normal(size=len(y))


def everything(seed=0):
    """Return a frame with each kind of derived block, and its target."""
    (texts, first), (times, second) = reviews(900, seed), visits(900, seed)
    times = times.iloc[::3].reset_index(drop=True)
    times.loc[::17, "end"] = pd.NaT
    return pd.concat([texts, times], axis=1), first + second[::3]
