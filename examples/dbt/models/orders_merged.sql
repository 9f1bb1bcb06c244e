{{ config(
    materialized='incremental', incremental_strategy='merge', unique_key='id',
    dist='id', sort='placed_at', on_schema_change='sync_all_columns'
) }}

select * from {{ ref('orders') }}
{% if is_incremental() %}
where placed_at >= (select dateadd(day, -1, max(placed_at)) from {{ this }})
{% endif %}
