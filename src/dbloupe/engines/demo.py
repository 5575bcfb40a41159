"""The sample shop behind `--demo`. It is the same on every run, and untidy in the ways that real data is."""

import random
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

_OPENED = datetime(2024, 1, 8, 9)
_CUSTOMERS = 180
_ORDERS = 900

_FIRST_NAMES = ("Ana", "Björn", "Chloé", "Dmitri", "Elif", "Farah", "Grace", "José", "Min-jun", "Noah", "Priya", "Zoë")
_LAST_NAMES = ("Almeida", "Becker", "Dubois", "García", "Kim", "Müller", "Nakamura", "O'Brien", "Okafor", "Patel")
_PLACES = (
    *(("Austin", "USA"), ("Chicago", "USA"), ("Portland", "USA"), ("Boston", "USA"), ("Denver", "U.S.A.")),
    *(("Berlin", "Germany"), ("München", "Germany"), ("Hamburg", "germany"), ("Lyon", "France"), ("Leeds", "UK")),
    *(("São Paulo", "Brazil"), ("서울", "South Korea"), ("Toronto", "Canada"), (None, None)),
)
_CATEGORIES = (
    *((1, "Coffee", None), (2, "Tea", None), (3, "Equipment", None)),
    *((4, "Single origin", 1), (5, "Blends", 1), (6, "Brewers", 3), (7, "Grinders", 3)),
)
# Name, category and price in cents.
_PRODUCTS = (
    *(("Ethiopia Guji 250 g", 4, 1450), ("Colombia Huila 250 g", 4, 1290), ("Kenya Nyeri 250 g", 4, 1590)),
    *(("Sumatra Gayo 250 g", 4, 1350), ("House Espresso 1 kg", 5, 3200), ("Breakfast Blend 500 g", 5, 1650)),
    *(("Decaf Crème 250 g", 5, 1190), ("Sencha 100 g", 2, 990), ("Darjeeling First Flush 100 g", 2, 1490)),
    *(("Rooibos 200 g", 2, 690), ("Ceramic Dripper", 6, 2400), ("French Press 1 l", 6, 3490)),
    *(("Moka Pot, 6 cups", 6, 3990), ("Hand Grinder", 7, 7900), ("Electric Burr Grinder", 7, 18900)),
    *(("Gooseneck Kettle", 3, 6500), ("Paper Filters (100)", 3, 590), ("Gift Card", None, 2500)),
)
_STATUSES = {"delivered": 70, "shipped": 8, "paid": 6, "pending": 5, "cancelled": 7, "refunded": 4}
_NOTES = ("Leave with the neighbour", "Gift; no receipt please", "Ring twice,\nthe bell is weak", "")
_REVIEWS = {
    5: "Will order again.",
    4: "Good, if a little dear.",
    3: None,
    2: "Arrived late.",
    1: "The box was crushed.",
}


@contextmanager
def demo_database() -> Iterator[Path]:
    with TemporaryDirectory(prefix="dbloupe-demo-", ignore_cleanup_errors=True) as folder:
        file = Path(folder, "shop.db")
        with closing(sqlite3.connect(file)) as database:
            database.executescript(files(__package__).joinpath("demo.sql").read_text(encoding="utf-8"))
            _fill(database, random.Random(7))
            database.executescript("ANALYZE")
        yield file


def _fill(database: sqlite3.Connection, dice: random.Random) -> None:
    def insert(table: str, row: Sequence[object]) -> None:
        database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    for category in _CATEGORIES:
        insert("categories", category)
    for number, (name, category_id, cents) in enumerate(_PRODUCTS, 1):
        insert("products", (number, f"SKU-{1000 + 7 * number}", name, category_id, cents, number == 4))
    for number in range(1, _CUSTOMERS + 1):
        insert("customers", _customer(number, dice))
    for number in range(1, _ORDERS + 1):
        placed = _OPENED + timedelta(hours=18 * number, minutes=dice.randrange(600))
        # The shop gains customers as it goes, and the last ones have yet to order.
        customer = dice.randint(1, 10 + number // 6)
        status = dice.choices(list(_STATUSES), list(_STATUSES.values()))[0]
        insert("orders", (number, customer, str(placed), status, dice.choice(_NOTES) if dice.random() < 0.1 else None))
        products = dice.sample(range(1, len(_PRODUCTS) + 1), dice.choice((1, 1, 2, 2, 3, 4)))
        for line, product in enumerate(products, 1):
            cents = _PRODUCTS[product - 1][2] * dice.choice((10, 10, 10, 9)) // 10
            insert("order_items", (number, line, product, dice.choice((1, 1, 1, 2, 3)), cents))
        if status == "refunded":
            insert("refunds", (None, number, 1, dice.choice(("damaged", "Damaged", "wrong item", None))))
        if status == "delivered" and dice.random() < 0.25:
            rating = dice.choice((5, 5, 5, 4, 4, 3, 2, 1))
            written = str((placed + timedelta(days=9)).date())
            insert("reviews", (None, products[0], customer, rating, _REVIEWS[rating], written))


def _customer(number: int, dice: random.Random) -> Sequence[object]:
    first, last = dice.choice(_FIRST_NAMES), dice.choice(_LAST_NAMES)
    mailbox = "".join(filter(str.isalpha, unicodedata.normalize("NFKD", first + last))).lower()
    email = f"{mailbox}{number}@example.com"
    untidy_email = dice.choices((email, email.upper(), email + " ", None), (85, 5, 3, 7))[0]
    referrer = dice.randrange(1, number) if number > 1 and dice.random() < 0.2 else None
    joined = _OPENED + timedelta(days=4 * (number - 12))
    return (number, f"{first} {last}", untidy_email, *dice.choice(_PLACES), referrer, str(joined.date()))
