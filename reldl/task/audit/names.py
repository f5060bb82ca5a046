"""What a column's name hints at. A name supports other evidence, and never decides alone."""

from reldl.data.discovery.words import singular, vocabulary, words

_STATES = vocabulary(
    """active archived balance banned canceled cancelled churned closed completed converted current deleted
    inactive last latest lifetime ltv outcome paid refunded resolved returned stage state status"""
)
_CHANGING = vocabulary(
    """average avg click cnt count downvote follower karma level like login n num point rank rating
    reputation score segment spend spent stock sum tier total upvote verified view visit vote"""
)
_PLANS = vocabulary("deadline due end expire expiry planned scheduled through to until")


def sounds_like_state(column: str) -> bool:
    return _has(column, _STATES)


def sounds_mutable(column: str) -> bool:
    return _has(column, _STATES | _CHANGING)


def sounds_planned(column: str) -> bool:
    return _has(column, _PLANS)


def _has(column: str, among: frozenset[str]) -> bool:
    return "name" not in words(column) and any(
        word in among or singular(word) in among for word in words(column)
    )
