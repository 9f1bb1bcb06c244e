-- What every client finds when it connects, as the user `ann`.
CREATE USER ann PASSWORD 'Ann-secret-1';
CREATE USER bob PASSWORD 'sha256|Bob-secret-2';
CREATE GROUP analysts WITH USER ann, bob;
GRANT CREATE ON DATABASE dev TO ann;
CREATE SCHEMA shop AUTHORIZATION ann;
SET SESSION AUTHORIZATION ann;

CREATE TABLE shop.customers (
    id INTEGER NOT NULL PRIMARY KEY,
    name VARCHAR(40) NOT NULL ENCODE ZSTD,
    email VARCHAR(80) UNIQUE,
    active BOOLEAN DEFAULT true
) DISTSTYLE ALL;
CREATE TABLE shop.orders (
    id BIGINT IDENTITY(1, 1) PRIMARY KEY,
    customer_id INTEGER REFERENCES shop.customers (id),
    total DECIMAL(9, 2),
    placed_at TIMESTAMP
) DISTKEY (customer_id) SORTKEY (placed_at);
COMMENT ON TABLE shop.orders IS 'One row for each order';
COMMENT ON COLUMN shop.orders.total IS 'With tax';
CREATE VIEW shop.big_orders AS SELECT id, total FROM shop.orders WHERE total > 10;
CREATE VIEW shop.names AS SELECT name FROM shop.customers WITH NO SCHEMA BINDING;

INSERT INTO shop.customers VALUES (1, 'O''Brien', 'ob@example.com', true), (2, 'Zoë', NULL, false);
INSERT INTO shop.orders (customer_id, total, placed_at) VALUES
    (1, 12.50, '2025-03-01 09:30:00'), (1, 3.25, '2025-03-02 10:00:00'), (2, 40.00, '2025-03-03 11:15:00');

-- A column of each type.
CREATE TABLE shop.kinds (
    flag BOOLEAN, small SMALLINT, medium INTEGER, big BIGINT, exact DECIMAL(20, 4), single REAL,
    wide DOUBLE PRECISION, code CHAR(3), words VARCHAR(40), on_day DATE, at_time TIME, zoned_time TIMETZ,
    moment TIMESTAMP, instant TIMESTAMPTZ, span INTERVAL DAY TO SECOND, bytes VARBYTE, nested SUPER
);

-- Counting its rows takes hours.
CREATE VIEW shop.endless AS
SELECT i FROM generate_series(1, 1000000) a(i), generate_series(1, 1000000) b(j) WHERE (i + j) % 7 = 8;
