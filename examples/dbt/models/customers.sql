{{ config(materialized='table', dist='id', sort=['city', 'id'], grants={'select': ['public']}) }}

select c.id, c.name, c.city, coalesce(sum(o.total), 0)::decimal(38, 2) as spent
from {{ ref('raw_customers') }} c
left join {{ ref('orders') }} o on o.customer_id = c.id
group by 1, 2, 3
