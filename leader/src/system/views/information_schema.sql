-- The standard's views. Each shows only what the user has some privilege on.

CREATE VIEW schemata AS
SELECT database_name AS catalog_name, schema_name, owner_name AS schema_owner,
    NULL::name AS default_character_set_catalog, NULL::name AS default_character_set_schema,
    NULL::name AS default_character_set_name, NULL::varchar AS sql_path
FROM pg_internal.schemas WHERE is_here AND is_usable;

CREATE VIEW tables AS
SELECT database_name AS table_catalog, schema_name AS table_schema, name AS table_name,
    CASE WHEN kind <> 'table' THEN 'VIEW' WHEN is_temporary THEN 'LOCAL TEMPORARY' ELSE 'BASE TABLE' END AS table_type,
    NULL::name AS self_referencing_column_name, NULL::varchar AS reference_generation,
    NULL::name AS user_defined_type_catalog, NULL::name AS user_defined_type_schema, NULL::name AS user_defined_name
FROM pg_internal.relations WHERE is_here AND is_accessible AND kind <> 'external table';

CREATE VIEW views AS
SELECT database_name AS table_catalog, schema_name AS table_schema, name AS table_name, definition AS view_definition,
    'NONE' AS check_option, 'NO' AS is_updatable, 'NO' AS is_insertable_into
FROM pg_internal.relations WHERE is_here AND is_accessible AND definition IS NOT NULL;

CREATE VIEW columns AS
SELECT database_name AS table_catalog, schema_name AS table_schema, table_name, column_name, place AS ordinal_position,
    column_default, CASE WHEN not_null THEN 'NO' ELSE 'YES' END AS is_nullable, type_name AS data_type,
    max_length AS character_maximum_length, max_length AS character_octet_length, digits AS numeric_precision,
    radix AS numeric_precision_radix, scale AS numeric_scale, second_digits AS datetime_precision,
    NULL::varchar AS interval_type, NULL::varchar AS interval_precision, NULL::name AS character_set_catalog,
    NULL::name AS character_set_schema, NULL::name AS character_set_name, NULL::name AS collation_catalog,
    NULL::name AS collation_schema, NULL::name AS collation_name, NULL::name AS domain_catalog,
    NULL::name AS domain_schema, NULL::name AS domain_name, database_name AS udt_catalog, 'pg_catalog' AS udt_schema,
    name AS udt_name, place::varchar AS dtd_identifier
FROM pg_internal.columns JOIN pg_internal.types ON id = type_id WHERE is_here AND is_accessible AND NOT is_external;

CREATE VIEW table_constraints AS
SELECT database_name AS constraint_catalog, schema_name AS constraint_schema, key_name AS constraint_name,
    database_name AS table_catalog, schema_name AS table_schema, name AS table_name,
    CASE key_kind WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' ELSE 'FOREIGN KEY' END AS constraint_type,
    'NO' AS is_deferrable, 'NO' AS initially_deferred
FROM pg_internal.keys JOIN pg_internal.relations ON id = relation_id WHERE is_accessible;

CREATE VIEW key_column_usage AS
SELECT database_name AS constraint_catalog, schema_name AS constraint_schema, key_name AS constraint_name,
    database_name AS table_catalog, schema_name AS table_schema, name AS table_name, c.column_name,
    c.place_in_key AS ordinal_position, parent.place_in_key AS position_in_unique_constraint
FROM pg_internal.keys k JOIN pg_internal.key_columns c ON c.key_id = k.key_id
    JOIN pg_internal.relations ON id = relation_id
    LEFT JOIN pg_internal.key_columns parent ON parent.key_id = parent_key_id AND parent.column_name = c.parent_column
WHERE is_accessible;

-- For a foreign key, the columns that it references.
CREATE VIEW constraint_column_usage AS
SELECT database_name AS table_catalog, r.schema_name AS table_schema, name AS table_name,
    coalesce(parent_column, column_name) AS column_name, database_name AS constraint_catalog,
    nspname AS constraint_schema, key_name AS constraint_name
FROM pg_internal.keys JOIN pg_internal.key_columns USING (key_id)
    JOIN pg_internal.relations r ON id = coalesce(parent_id, relation_id)
    JOIN pg_catalog.pg_namespace n ON n.oid = key_schema_id
WHERE is_accessible;

CREATE VIEW referential_constraints AS
SELECT database_name AS constraint_catalog, schema_name AS constraint_schema, k.key_name AS constraint_name,
    database_name AS unique_constraint_catalog, nspname AS unique_constraint_schema,
    parent.key_name AS unique_constraint_name, 'NONE' AS match_option, 'NO ACTION' AS update_rule,
    'NO ACTION' AS delete_rule
FROM pg_internal.keys k JOIN pg_internal.relations ON id = k.relation_id
    JOIN pg_internal.keys parent ON parent.key_id = k.parent_key_id
    JOIN pg_catalog.pg_namespace n ON n.oid = parent.key_schema_id
WHERE is_accessible;

CREATE VIEW view_table_usage AS
SELECT DISTINCT v.database_name AS view_catalog, v.schema_name AS view_schema, v.name AS view_name,
    t.database_name AS table_catalog, t.schema_name AS table_schema, t.name AS table_name
FROM pg_internal.dependencies JOIN pg_internal.relations v ON v.id = view_id
    JOIN pg_internal.relations t ON t.id = relation_id
WHERE t.is_accessible;

CREATE VIEW table_privileges AS
SELECT grantor_name AS grantor, CASE grantee_kind WHEN 'public' THEN 'PUBLIC' ELSE grantee_name END AS grantee,
    database_name AS table_catalog, schema_name AS table_schema, name AS table_name, privilege AS privilege_type,
    CASE WHEN is_grantable OR grantee_id = owner THEN 'YES' ELSE 'NO' END AS is_grantable, 'NO' AS with_hierarchy
FROM pg_internal.grants JOIN pg_internal.relations ON id = object_id WHERE is_here AND is_accessible;

CREATE VIEW role_table_grants AS
SELECT * FROM information_schema.table_privileges WHERE grantee <> 'PUBLIC';

CREATE VIEW routines AS
SELECT database_name AS specific_catalog, schema_name AS specific_schema, name || '_' || id AS specific_name,
    database_name AS routine_catalog, schema_name AS routine_schema, name AS routine_name, 'FUNCTION' AS routine_type,
    pg_catalog.format_type(result_type, NULL) AS data_type, 'SQL' AS routine_body, 'SELECT ' || body AS routine_definition
FROM pg_internal.functions WHERE is_here AND pg_catalog.has_function_privilege(id, 'execute');
