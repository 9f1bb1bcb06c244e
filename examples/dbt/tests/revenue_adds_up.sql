select *
from (select sum(revenue) as revenue from {{ ref('city_revenue') }}) by_city,
    (select sum(spent) as spent from {{ ref('customers') }}) by_customer
where revenue <> spent
