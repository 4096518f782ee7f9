"""How recorded use raises an atom's rank for the subject that used it."""

from .._model.settings import Ranking
from .._model.times import MICROSECOND
from .._storage.uses import Level


def faded(level: Level | None, now: int, ranking: Ranking) -> float:
    if level is None:
        return 0.0
    return float(level.level * 0.5 ** (max(now - level.time, 0) / (ranking.use_half_life // MICROSECOND)))


def raised(level: Level | None, now: int, ranking: Ranking) -> Level:
    """Each use closes half of the gap to the ceiling."""
    return Level((1 + faded(level, now, ranking)) / 2, now)
