-- A small shop, with invented rows. shop.sqlite is this file, run:
--     sqlite3 shop.sqlite < shop.sql

CREATE TABLE customers (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  city TEXT,
  country TEXT
);

CREATE TABLE products (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  category TEXT,
  price REAL,
  stock INTEGER
);

CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER REFERENCES customers(id),
  product_id INTEGER REFERENCES products(id),
  quantity INTEGER,
  status TEXT,
  order_date DATE
);

INSERT INTO customers VALUES
  (1, 'Harbour Cafe', 'Lisbon', 'Portugal'),
  (2, 'Linden Books', 'Berlin', 'Germany'),
  (3, 'Atelier Nord', 'Lyon', 'France'),
  (4, 'Alster Hostel', 'Hamburg', 'Germany'),
  (5, 'Douro Bikes', 'Porto', 'Portugal'),
  (6, 'Spree Studio', 'Berlin', 'Germany'),
  (7, 'Canal Bakery', 'Utrecht', 'Netherlands');

INSERT INTO products VALUES
  (1, 'Kettle', 'kitchen', 34.5, 12),
  (2, 'Desk lamp', 'office', 27.0, 0),
  (3, 'Notebook', 'office', 4.25, 140),
  (4, 'Frying pan', 'kitchen', 41.0, 7),
  (5, 'Watering can', 'garden', 15.75, 23),
  (6, 'Office chair', 'office', 189.0, 3),
  (7, 'Spade', 'garden', 22.5, 0),
  (8, 'Mug', 'kitchen', 6.5, 64);

INSERT INTO orders VALUES
  (1, 1, 8, 24, 'shipped', '2024-11-04'),
  (2, 2, 3, 50, 'pending', '2024-11-19'),
  (3, 1, 1, 2, 'shipped', '2024-12-02'),
  (4, 4, 4, 3, 'cancelled', '2024-12-13'),
  (5, 3, 6, 1, 'shipped', '2025-01-08'),
  (6, 2, 2, 4, 'shipped', '2025-01-21'),
  (7, 6, 6, 2, 'pending', '2025-02-03'),
  (8, 4, 8, 40, 'shipped', '2025-02-14'),
  (9, 1, 4, 1, 'shipped', '2025-02-27'),
  (10, 5, 5, 6, 'pending', '2025-03-10'),
  (11, 3, 3, 12, 'shipped', '2025-03-18'),
  (12, 1, 8, 12, 'cancelled', '2025-03-29');
