{{ config(
    materialized='incremental', incremental_strategy='microbatch',
    event_time='placed_at', begin='2025-01-01', batch_size='year', lookback=10
) }}

select * from {{ ref('orders') }}
