-- Redshift's listings. Those of tables and columns show only what the user has some privilege on.

CREATE VIEW "pg_get_late_binding_view_cols()" AS
SELECT schema_name AS view_schema, table_name AS view_name, column_name AS col_name, full_type AS col_type,
    place AS col_num
FROM pg_internal.late_columns;

CREATE VIEW svv_tables AS
SELECT database_name AS table_catalog, schema_name AS table_schema, name AS table_name,
    CASE WHEN kind = 'external table' THEN 'EXTERNAL TABLE' WHEN kind <> 'table' THEN 'VIEW'
        WHEN is_temporary THEN 'LOCAL TEMPORARY' ELSE 'BASE TABLE' END AS table_type, remarks
FROM pg_internal.relations WHERE is_here AND is_accessible AND NOT is_system;

CREATE VIEW svv_columns AS
SELECT database_name AS table_catalog, schema_name AS table_schema, table_name, column_name, place AS ordinal_position,
    column_default, CASE WHEN not_null THEN 'NO' ELSE 'YES' END AS is_nullable, type_name AS data_type,
    max_length AS character_maximum_length, digits AS numeric_precision, radix AS numeric_precision_radix,
    scale AS numeric_scale, second_digits AS datetime_precision, NULL::text AS interval_type,
    NULL::text AS interval_precision, NULL::text AS character_set_catalog, NULL::text AS character_set_schema,
    NULL::text AS character_set_name, NULL::text AS collation_catalog, NULL::text AS collation_schema,
    NULL::text AS collation_name, NULL::text AS domain_name, column_remarks AS remarks
FROM (SELECT * FROM pg_internal.columns UNION ALL SELECT * FROM pg_internal.late_columns) listed
WHERE is_here AND is_accessible;

CREATE VIEW svv_redshift_databases AS
SELECT name AS database_name, owner AS database_owner, 'local' AS database_type, acl AS database_acl,
    NULL::varchar AS database_options, 'Snapshot Isolation' AS database_isolation_level
FROM pg_internal.databases;

CREATE VIEW svv_all_schemas AS
SELECT database_name, schema_name, owner AS schema_owner,
    CASE WHEN is_external THEN 'external' ELSE 'local' END AS schema_type, acl AS schema_acl,
    NULL::varchar AS source_database, NULL::varchar AS schema_option
FROM pg_internal.schemas WHERE is_usable AND schema_name <> 'pg_internal' AND schema_name !~ '^pg_temp_';

CREATE VIEW svv_redshift_schemas AS
SELECT database_name, schema_name, schema_owner, schema_type, schema_acl, schema_option
FROM pg_catalog.svv_all_schemas WHERE schema_type = 'local';

CREATE VIEW svv_all_tables AS
SELECT database_name, schema_name, name AS table_name,
    CASE kind WHEN 'materialized view' THEN 'VIEW' ELSE upper(kind) END AS table_type, acl AS table_acl, remarks
FROM pg_internal.relations WHERE is_accessible AND NOT is_system AND NOT is_temporary;

CREATE VIEW svv_redshift_tables AS
SELECT t.*, owner_name AS table_owner
FROM pg_catalog.svv_all_tables t JOIN pg_internal.relations r
    ON (r.database_name, r.schema_name, r.name) = (t.database_name, t.schema_name, t.table_name)
WHERE table_type <> 'EXTERNAL TABLE';

CREATE VIEW svv_all_columns AS
SELECT database_name, schema_name, table_name, column_name, place AS ordinal_position, column_default,
    CASE WHEN not_null THEN 'NO' ELSE 'YES' END AS is_nullable, type_name AS data_type,
    max_length AS character_maximum_length, digits AS numeric_precision, scale AS numeric_scale,
    column_remarks AS remarks
FROM (SELECT * FROM pg_internal.columns UNION ALL SELECT * FROM pg_internal.late_columns) listed
WHERE is_accessible;

CREATE VIEW svv_redshift_columns AS
SELECT database_name, schema_name, table_name, column_name, place AS ordinal_position, full_type AS data_type,
    column_default, CASE WHEN not_null THEN 'NO' ELSE 'YES' END AS is_nullable,
    pg_catalog.format_encoding(encoding) AS encoding, is_dist_key AS distkey, sort_place AS sortkey,
    NULL::varchar AS column_acl, column_remarks AS remarks
FROM (SELECT * FROM pg_internal.columns UNION ALL SELECT * FROM pg_internal.late_columns) listed
WHERE is_accessible AND NOT is_external;

-- State 0 is that of a view which a refresh computes again in full.
CREATE VIEW svv_mv_info AS
SELECT database_name, schema_name, owner_name AS user_name, name,
    CASE WHEN is_stale THEN 't' ELSE 'f' END::char(1) AS is_stale, 0 AS state, 'f'::char(1) AS autorewrite,
    CASE WHEN is_automatic THEN 't' ELSE 'f' END::char(1) AS autorefresh
FROM pg_internal.relations WHERE is_accessible AND kind = 'materialized view';

CREATE VIEW stv_mv_info AS
SELECT database_name AS db_name, schema_name AS "schema", name, is_stale, user_name AS owner_user_name, state,
    autorewrite, autorefresh
FROM pg_catalog.svv_mv_info;

CREATE VIEW svv_user_info AS
SELECT name AS user_name, id AS user_id, creates_databases AS createdb, is_superuser AS superuser,
    false AS catalog_update, coalesce(connection_limit::varchar, 'UNLIMITED') AS connection_limit,
    CASE WHEN sees_all_activity OR is_superuser THEN 'UNRESTRICTED' ELSE 'RESTRICTED' END AS syslog_access,
    coalesce(session_timeout, 0) AS session_timeout
FROM pg_internal.principals WHERE kind = 'user';

CREATE VIEW svl_user_info AS
SELECT user_name AS usename, user_id AS usesysid, createdb AS usecreatedb, superuser AS usesuper,
    catalog_update AS usecatupd, connection_limit AS useconnlimit, syslog_access AS syslogaccess,
    session_timeout AS sessiontimeout
FROM pg_catalog.svv_user_info;

CREATE VIEW svv_roles AS
SELECT id AS role_id, name AS role_name, pg_catalog.pg_get_userbyid(100) AS role_owner
FROM pg_internal.principals WHERE kind = 'role';

CREATE VIEW svv_user_grants AS
SELECT member_id AS user_id, member_name AS user_name, id AS role_id, name AS role_name, admin_option
FROM pg_internal.memberships WHERE kind = 'role' AND member_kind = 'user';

CREATE VIEW svv_role_grants AS
SELECT member_id AS role_id, member_name AS role_name, id AS granted_role_id, name AS granted_role_name
FROM pg_internal.memberships WHERE kind = 'role' AND member_kind = 'role';

-- The following leave out what an owner has on its own objects.

CREATE VIEW svv_database_privileges AS
SELECT name AS database_name, privilege AS privilege_type, grantee_id AS identity_id, grantee_name AS identity_name,
    grantee_kind AS identity_type, is_grantable AS admin_option
FROM pg_internal.grants JOIN pg_internal.databases ON id = object_id WHERE grantee_id <> owner;

CREATE VIEW svv_schema_privileges AS
SELECT schema_name AS namespace_name, privilege AS privilege_type, grantee_id AS identity_id,
    grantee_name AS identity_name, grantee_kind AS identity_type, is_grantable AS admin_option
FROM pg_internal.grants JOIN pg_internal.schemas ON id = object_id WHERE is_here AND grantee_id <> owner;

CREATE VIEW svv_relation_privileges AS
SELECT schema_name AS namespace_name, name AS relation_name, privilege AS privilege_type, grantee_id AS identity_id,
    grantee_name AS identity_name, grantee_kind AS identity_type, is_grantable AS admin_option
FROM pg_internal.grants JOIN pg_internal.relations ON id = object_id WHERE is_here AND grantee_id <> owner;

CREATE VIEW svv_function_privileges AS
SELECT schema_name AS namespace_name, name AS function_name, pg_catalog.pg_get_function_arguments(id) AS argument_types,
    privilege AS privilege_type, grantee_id AS identity_id, grantee_name AS identity_name,
    grantee_kind AS identity_type, is_grantable AS admin_option
FROM pg_internal.grants JOIN pg_internal.functions ON id = object_id WHERE is_here AND grantee_id <> owner;

CREATE VIEW svv_default_privileges AS
SELECT schema_name, upper(class) AS object_type, creator_id AS owner_id,
    pg_catalog.pg_get_userbyid(creator_id) AS owner_name, 'user' AS owner_type, privilege AS privilege_type, grantee_id,
    grantee_kind AS grantee_type, grantee_name, is_grantable AS admin_option
FROM pg_internal.default_grants g LEFT JOIN pg_internal.schemas ON id = g.schema_id WHERE grantee_id <> creator_id;
