{{ config(materialized='view', bind=false) }}

select id, total from {{ ref('orders') }} where status = 'open'
