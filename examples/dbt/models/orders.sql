{{ config(materialized='view', event_time='placed_at') }}

select id, customer_id, total, status, placed_at from {{ ref('raw_orders') }}
