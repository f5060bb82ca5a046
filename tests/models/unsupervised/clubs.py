"""Games whose cells follow from their players, who never change clubs."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

import reldl

START = datetime(2024, 1, 1)
SCHEMA = {
    "clubs": {"primary_key": "club_id", "time": None},
    "players": {"primary_key": "player_id", "time": None},
    "games": {
        "primary_key": "game_id",
        "time": "played_at",
        "foreign_keys": {"player_id": "players", "club_id": "clubs"},
        "types": {"points": "number", "minutes": "number", "steps": "number", "side": "category"},
    },
}


def frames(games=1200, players=60):
    """`points` follows a skill that only other games show, `side` the player's hand, and `steps` the minutes."""
    random = np.random.default_rng(0)
    skill, hand = random.normal(50, 10, players), random.choice(["left", "right"], players)
    player, minutes = random.integers(0, players, games), random.uniform(10, 90, games)
    return {
        "clubs": pl.DataFrame({"club_id": range(10)}),
        "players": pl.DataFrame(
            {"player_id": range(players), "hand": hand, "rating": skill + random.normal(0, 1, players)}
        ).drop("rating" if players <= 60 else []),
        "games": pl.DataFrame(
            {
                "game_id": range(games),
                "player_id": player,
                "club_id": player % 10,
                "played_at": [START + timedelta(hours=1 + 3 * (i // 2)) for i in range(games)],
                "points": (skill[player] + random.normal(0, 1, games)).round().astype(np.int32),
                "minutes": minutes,
                "steps": 100 * minutes + random.normal(0, 50, games),
                "side": hand[player],
            }
        ),
    }


def connect(tables, **games):
    return reldl.connect(tables, schema=SCHEMA | {"games": SCHEMA["games"] | games})


def holed(frame, *columns, every=5):
    return frame.with_columns(
        pl.when((pl.int_range(pl.len()) + i) % every != 0).then(pl.col(x)) for i, x in enumerate(columns)
    )


def renumbered(keys):
    return keys * 7919 % 10007


def shuffled(tables):
    """The same random database under other keys and in another order."""
    return {
        name: frame.with_columns(renumbered(pl.col("id", "^link.$"))).sample(fraction=1, shuffle=True, seed=1)
        for name, frame in tables.items()
    }
