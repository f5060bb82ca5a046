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
_DATES = vocabulary("date datetime datum fecha timestamp")
_ENDS = vocabulary("end expire expiry through to until")
_TERMS = vocabulary(
    """agreed allowed appointment budget cap deadline due estimated expected goal limit planned promised quota
    required requested sched scheduled sla target term threshold"""
)


def sounds_like_state(column: str) -> bool:
    return _has(column, _STATES)


def sounds_mutable(column: str) -> bool:
    return _has(column, _STATES | _CHANGING)


def sounds_like_date(column: str) -> bool:
    return _has(column, _DATES)


def sounds_like_end(column: str) -> bool:
    return _has(column, _ENDS)


def sounds_like_term(column: str) -> bool:
    return _has(column, _TERMS) and not _has(column, _STATES | {"next"})


def _has(column: str, among: frozenset[str]) -> bool:
    return "name" not in words(column) and any(
        word in among or singular(word) in among for word in words(column)
    )
