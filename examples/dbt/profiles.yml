slipher:
  target: dev
  outputs:
    dev:
      type: redshift
      host: "{{ env_var('PGHOST', 'localhost') }}"
      port: "{{ env_var('PGPORT', '5439') | as_number }}"
      user: "{{ env_var('PGUSER', 'admin') }}"
      password: "{{ env_var('PGPASSWORD') }}"
      dbname: "{{ env_var('PGDATABASE', 'dev') }}"
      schema: analytics
      threads: 4
