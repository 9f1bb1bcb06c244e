name: shop
profile: slipher
require-dbt-version: "<1.12.0"

flags:
  send_anonymous_usage_stats: false

seeds:
  shop:
    raw_orders:
      +column_types: { total: "decimal(9, 2)" }

models:
  shop:
    +persist_docs: { relation: true, columns: true }
