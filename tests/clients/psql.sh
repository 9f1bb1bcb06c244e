#!/usr/bin/env bash
# PostgreSQL's own psql. It finds the cluster by libpq's variables.
set -euo pipefail
export LC_ALL=C.UTF-8
plain=(psql --no-psqlrc --no-password --quiet --no-align --tuples-only)

printf '%s\n' id,item,price '1,"tea, green",2.50' 2,coffee,3.25 3,water, >sales.csv
"${plain[@]}" >actual <<'SQL'
CREATE TEMP TABLE sales (id INT, item VARCHAR(20), price DECIMAL(8, 2)) DISTKEY (id) SORTKEY (id);
\copy sales FROM 'sales.csv' CSV HEADER
\copy sales FROM stdin DELIMITER '|'
4|juice|4.00
\.
\set item 'a\\b''c'
SELECT :'item';
\copy (SELECT * FROM sales ORDER BY id) TO stdout CSV
SELECT * FROM missing;
\echo :SQLSTATE
BEGIN;
INSERT INTO shop.kinds VALUES (true, 1, 2, 3, 4.5, 6.5, 7.5, 'ab', 'é', '2024-02-29', '01:02:03', '01:02:03+01',
    '2025-03-12 14:05:09.25', '2025-03-12 14:05:09+02', '1 day 02:03:04', FROM_HEX('00ff'), JSON_PARSE('{"a": [1]}'));
\echo :ROW_COUNT
SELECT * FROM shop.kinds;
ROLLBACK;
SELECT COUNT(*) FROM shop.kinds;
\dt shop.*
\dv shop.*
\dn shop
\du ann
\l
\d shop.customers
SQL
diff --unified - actual <<'ROWS'
a\b'c
1,"tea, green",2.50
2,coffee,3.25
3,water,
4,juice,4.00
42P01
1
t|1|2|3|4.5000|6.5|7.5|ab |é|2024-02-29|01:02:03|00:02:03+00|2025-03-12 14:05:09.25|2025-03-12 12:05:09+00|1 day 02:03:04|00ff|{"a":[1]}
0
shop|customers|table|ann
shop|kinds|table|ann
shop|orders|table|ann
shop|big_orders|view|ann
shop|endless|view|ann
shop|names|view|ann
shop|ann
ann||{analysts}
dev|admin|UTF8|C|C||libc|admin=CTA/admin
=T/admin
ann=C/admin
id|integer||not null|
name|character varying(40)||not null|
email|character varying(80)|||
active|boolean|||true
ROWS

psql --no-psqlrc --set ON_ERROR_STOP=1 >described <<'SQL'
\d+ shop.orders
\d+ shop.big_orders
\d
\dt+ shop.*
\di shop.*
\df
\dp shop.*
SQL
for part in 'PRIMARY KEY, btree (id)' 'FOREIGN KEY (customer_id) REFERENCES shop.customers(id)' \
    'With tax' 'One row for each order' 'WHERE total > 10'; do
    grep --quiet --fixed-strings "$part" described || { cat described; echo "missing: $part"; exit 1; }
done

# psql warns of a server's version only at a terminal.
script --quiet --return --command 'psql --no-psqlrc' banner <<<'\q' >/dev/null
grep --quiet 'SSL connection' banner
if grep WARNING banner; then exit 1; fi

"${plain[@]}" --command 'CREATE TEMP TABLE t (n INT); BEGIN; TRUNCATE t' 2>notice
grep --quiet 'NOTICE:  TRUNCATE has committed the transaction' notice

set -m
"${plain[@]}" --command 'SELECT COUNT(*) FROM shop.endless' 2>cancelled &
until "${plain[@]}" --command "SELECT status FROM stv_recents WHERE query ~ 'shop[.]endless'" | grep Running >/dev/null; do
    sleep 0.1
done
kill -INT $!
if wait $!; then exit 1; fi
grep --quiet 'canceling statement' cancelled

if PGPASSWORD=wrong "${plain[@]}" --command 'SELECT 1' 2>refusal; then exit 1; fi
grep --quiet 'password authentication failed' refusal
