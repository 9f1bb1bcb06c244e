snapshots:
  - name: customer_history
    relation: ref('raw_customers')
    config:
      unique_key: id
      strategy: check
      check_cols: [city]
