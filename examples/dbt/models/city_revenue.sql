{{ config(materialized='materialized_view', dist='city', sort=['city'], auto_refresh=false) }}

select c.city, sum(o.total) as revenue
from {{ ref('raw_orders') }} o
join {{ ref('raw_customers') }} c on c.id = o.customer_id
group by 1
