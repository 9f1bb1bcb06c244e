{{ config(materialized='table', dist='all', sort=['city'], sort_type='interleaved') }}

select distinct city::varchar(40) as city from {{ ref('raw_customers') }}
