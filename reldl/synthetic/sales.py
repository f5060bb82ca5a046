"""Customers, products and orders.

The planted signal takes two hops to see: a customer whose latest order held a damaged item is far
more likely to leave. Nothing in `customers` or `orders` says which items were damaged.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.synthetic.draws import choose, times

_DEPARTMENTS = ["kitchen", "garden", "toys", "books", "sports", "office"]
_ADJECTIVES = ["small", "large", "classic", "deluxe", "folding", "wooden", "steel", "bright"]
_NOUNS = ["box", "lamp", "set", "stand", "kit", "basket", "guide", "mat"]


def sales(random: np.random.Generator, customers: int, days: int) -> dict[str, pl.DataFrame]:
    products = _products(random, 20 + int(3 * customers**0.5))
    signed_up = np.sort(random.uniform(0, days, customers))
    people = pl.DataFrame(
        {
            "customer_id": np.arange(1, customers + 1),
            "signed_up_at": times(signed_up),
            "region": choose(random, ["north", "south", "east", "west"], customers),
            "age": random.integers(18, 80, customers),
        }
    )
    buyers, placed, damaged = _purchases(random, signed_up, days)
    orders = pl.DataFrame(
        {
            "order_id": np.arange(1, len(buyers) + 1),
            "customer_id": buyers + 1,
            "placed_at": times(placed),
            "channel": choose(random, ["web", "app", "phone"], len(buyers)),
        }
    )
    return {
        "customers": people,
        "products": products,
        "orders": orders,
        "order_items": _items(random, products, damaged),
    }


def _purchases(random: np.random.Generator, signed_up: NDArray[Any], days: int) -> list[NDArray[Any]]:
    """Each order's customer, day and whether it holds a damaged item, in order of time."""
    pause = random.lognormal(np.log(12), 0.4, len(signed_up))
    active = np.arange(len(signed_up))
    day = signed_up
    rounds = []
    # In each round, every customer who is still active places one more order.
    while len(active):
        day = day + random.gamma(3, pause[active] / 3)
        in_time = day < days
        active = active[in_time]
        day = day[in_time]
        damaged = random.random(len(active)) < 0.1
        rounds.append((active, day, damaged))
        stays = random.random(len(active)) > np.where(damaged, 0.7, 0.01)
        active = active[stays]
        day = day[stays]
    columns = [np.concatenate(column) for column in zip(*rounds, strict=True)]
    order = np.argsort(columns[1], kind="stable")
    return [column[order] for column in columns]


def _products(random: np.random.Generator, count: int) -> pl.DataFrame:
    department = choose(random, _DEPARTMENTS, count)
    name = choose(random, _ADJECTIVES, count) + " " + department + " " + choose(random, _NOUNS, count)
    price = random.lognormal(3, 0.7, count).round(2)
    return pl.DataFrame(
        {"product_id": np.arange(1, count + 1), "name": name, "department": department, "price": price}
    )


def _items(random: np.random.Generator, products: pl.DataFrame, damaged_orders: NDArray[Any]) -> pl.DataFrame:
    sizes = random.integers(1, 4, len(damaged_orders))
    orders = np.repeat(np.arange(len(sizes)), sizes)
    damaged = np.zeros(len(orders), bool)
    first_items = sizes.cumsum() - sizes
    one_item_each = first_items + random.integers(0, sizes)
    damaged[one_item_each[damaged_orders]] = True
    bought = (products.height * random.random(len(orders)) ** 2).astype(int)
    quantity = random.geometric(0.7, len(orders))
    return pl.DataFrame(
        {
            "item_id": np.arange(1, len(orders) + 1),
            "order_id": orders + 1,
            "product_id": bought + 1,
            "quantity": quantity,
            "amount": (products["price"].gather(bought) * pl.Series(quantity)).round(2),
            "damaged": damaged,
        }
    )
