PRAGMA synchronous = OFF;

CREATE TABLE customers ( -- People with an account, whether or not they have ordered
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    email TEXT UNIQUE, -- As it was typed at sign-up
    city TEXT,
    country TEXT, -- Free text
    referred_by INTEGER REFERENCES customers,
    joined_on DATE NOT NULL
);

CREATE TABLE categories ( -- A tree of product groups
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    parent_id INTEGER REFERENCES categories
);

CREATE TABLE products ( -- What the shop sells
    id INTEGER PRIMARY KEY,
    sku TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    category_id INTEGER REFERENCES categories,
    price_cents INTEGER NOT NULL, -- Today's list price
    discontinued BOOLEAN NOT NULL DEFAULT 0
);

CREATE TABLE orders ( -- One row for each checkout
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    placed_at DATETIME NOT NULL, -- UTC
    status TEXT NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'paid', 'shipped', 'delivered', 'cancelled', 'refunded')),
    note TEXT
);
CREATE INDEX orders_by_customer ON orders (customer_id, placed_at DESC);

CREATE TABLE order_items ( -- The products sold in each order
    order_id INTEGER NOT NULL REFERENCES orders ON DELETE CASCADE,
    line INTEGER NOT NULL,
    product_id INTEGER NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL CHECK (quantity > 0),
    unit_price_cents INTEGER NOT NULL, -- The price paid, after any discount
    PRIMARY KEY (order_id, line)
);

CREATE TABLE refunds ( -- Order lines that were sent back
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL,
    line INTEGER NOT NULL,
    reason TEXT,
    FOREIGN KEY (order_id, line) REFERENCES order_items
);

CREATE TABLE reviews ( -- What buyers said of a product
    id INTEGER PRIMARY KEY,
    product_id INTEGER NOT NULL REFERENCES products,
    customer_id INTEGER NOT NULL REFERENCES customers,
    rating INTEGER NOT NULL CHECK (rating BETWEEN 1 AND 5),
    body TEXT,
    written_on DATE NOT NULL
);

CREATE VIEW order_totals AS -- Revenue for each order, cancelled ones included
SELECT o.id AS order_id, o.customer_id, o.placed_at, o.status, sum(i.quantity * i.unit_price_cents) AS total_cents
FROM orders o JOIN order_items i ON i.order_id = o.id
GROUP BY o.id;
