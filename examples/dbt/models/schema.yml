models:
  - name: customers
    description: Each customer, with what they have spent.
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: spent
        description: The sum of their orders, paid or not.

  - name: cities
    config:
      contract: { enforced: true }
    columns:
      - name: city
        data_type: varchar(40)
        constraints: [{ type: not_null }, { type: primary_key, warn_unenforced: false }]

  - name: orders
    columns:
      - name: status
        data_tests:
          - accepted_values:
              arguments: { values: [open, paid] }
      - name: customer_id
        data_tests:
          - relationships:
              arguments: { to: ref('raw_customers'), field: id }
