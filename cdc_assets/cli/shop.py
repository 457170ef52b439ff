"""The demo's shop: a few tables, and customers who keep changing them."""

import random
import threading
import time
from typing import Any, Self

import psycopg

from cdc_assets.model.errors import CdcError

_PAUSE_SECONDS = 0.05
_PRODUCTS = 200

_STOCK = f"""
CREATE TABLE customers (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    email text NOT NULL,
    preferences jsonb NOT NULL DEFAULT '{{}}',
    joined_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE products (
    id integer PRIMARY KEY,
    name text NOT NULL,
    price numeric(8, 2) NOT NULL,
    tags text[] NOT NULL
);
CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id bigint NOT NULL REFERENCES customers,
    status text NOT NULL DEFAULT 'placed',
    total numeric(12, 2) NOT NULL DEFAULT 0,
    placed_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON orders (status, id);
CREATE TABLE order_lines (
    order_id bigint REFERENCES orders ON DELETE CASCADE,
    product_id integer REFERENCES products,
    quantity integer NOT NULL,
    price numeric(8, 2) NOT NULL,
    PRIMARY KEY (order_id, product_id)
);
INSERT INTO customers (name, email)
    SELECT 'Customer ' || n, 'customer' || n || '@example.com' FROM generate_series(1, 1000) n;
INSERT INTO products
    SELECT n, 'Product ' || n, 1 + random() * 99, ARRAY['aisle ' || n % 12]
    FROM generate_series(1, {_PRODUCTS}) n;
INSERT INTO orders (customer_id, status, placed_at)
    SELECT 1 + n % 1000, 'shipped', now() - n * interval '10 minutes'
    FROM generate_series(1, 5000) n;
INSERT INTO order_lines
    SELECT o.id, p.id, n, p.price FROM orders o CROSS JOIN generate_series(1, 3) n
    JOIN products p ON p.id = 1 + (o.id * 7 + n) % {_PRODUCTS};
UPDATE orders SET total = (SELECT sum(quantity * price) FROM order_lines WHERE order_id = id);
"""

_ANY_CUSTOMER = "(SELECT id FROM customers ORDER BY random() LIMIT 1)"
_PLACE = f"""
WITH basket AS (
    SELECT id, 1 + floor(random() * 3)::int AS quantity, price
    FROM products ORDER BY random() LIMIT 3
), placed AS (
    INSERT INTO orders (customer_id, total)
    SELECT {_ANY_CUSTOMER}, sum(quantity * price) FROM basket RETURNING id
)
INSERT INTO order_lines SELECT placed.id, basket.* FROM placed, basket
"""
_SHIP = """
UPDATE orders SET status = 'shipped' WHERE id = (SELECT min(id) FROM orders WHERE status = 'placed')
"""
_CANCEL = "DELETE FROM orders WHERE id = (SELECT max(id) FROM orders WHERE status = 'placed')"
_JOIN = """
INSERT INTO customers (name, email)
SELECT 'Customer ' || max(id) + 1, 'customer' || max(id) + 1 || '@example.com' FROM customers
"""
_SUBSCRIBE = f"""
UPDATE customers SET preferences = jsonb_build_object('newsletter', random() < 0.5)
WHERE id = {_ANY_CUSTOMER}
"""
_WEIGHTS = {_PLACE: 8, _SHIP: 6, _CANCEL: 2, _JOIN: 1, _SUBSCRIBE: 2}


def stock(server_url: str, shop_url: str) -> None:
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE shop")
    with psycopg.connect(shop_url) as connection:
        connection.execute(_STOCK)


class Shoppers:
    """About twenty transactions a second, from entry to exit."""

    def __init__(self, url: str) -> None:
        self.transactions = 0
        self._url = url
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._shop, name="shoppers", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._thread.join(5)

    def await_more(self, transactions: int) -> None:
        goal, deadline = self.transactions + transactions, time.monotonic() + 60
        while self.transactions < goal:
            if time.monotonic() > deadline:
                raise CdcError(
                    "demo", "The demo's database takes no writes.", "Check that the disk has room."
                )
            time.sleep(_PAUSE_SECONDS)

    def _shop(self) -> None:
        while not self._closing.wait(_PAUSE_SECONDS):
            try:
                with psycopg.connect(self._url, autocommit=True) as connection:
                    while not self._closing.wait(_PAUSE_SECONDS):
                        self._act(connection)
            except psycopg.OperationalError:
                self._closing.wait(1)

    def _act(self, connection: psycopg.Connection[Any]) -> None:
        [statement] = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        try:
            connection.execute(statement)
            self.transactions += 1
        except psycopg.Error:
            # The user is invited to alter these tables, which may break some of the statements.
            if connection.broken:
                raise
