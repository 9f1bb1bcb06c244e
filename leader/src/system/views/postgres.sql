-- PostgreSQL's catalog, with the columns of 9.5 and those that Redshift adds.
-- As in Redshift, a materialized view is listed as a view, and an external table not at all.

CREATE VIEW pg_database AS
SELECT id::oid AS oid, name AS datname, owner::oid AS datdba, 6 AS encoding, 'C' AS datcollate, 'C' AS datctype,
    false AS datistemplate, true AS datallowconn, coalesce(connection_limit, -1) AS datconnlimit,
    1663::oid AS dattablespace, NULL::text AS datconfig, acl AS datacl
FROM pg_internal.databases;

CREATE VIEW pg_database_info AS
SELECT id::oid AS datid, name AS datname, owner AS datdba, 6 AS encoding, false AS datistemplate, true AS datallowconn,
    acl AS datacl, coalesce(connection_limit::varchar, 'UNLIMITED') AS datconnlimit
FROM pg_internal.databases;

CREATE VIEW pg_tablespace AS
SELECT 1663::oid AS oid, 'pg_default' AS spcname, 100::oid AS spcowner, NULL::text AS spcacl, NULL::text AS spcoptions;

CREATE VIEW pg_namespace AS
SELECT id::oid AS oid, schema_name AS nspname, owner::oid AS nspowner, acl AS nspacl
FROM pg_internal.schemas WHERE is_here;

-- A key has an index here, because that is where tools look for its columns. In PostgreSQL a
-- foreign key comes with triggers, and tools look for one only where relhastriggers is true.
CREATE VIEW pg_class AS
SELECT id::oid AS oid, name AS relname, schema_id::oid AS relnamespace, 0::oid AS reltype, 0::oid AS reloftype,
    owner::oid AS relowner, CASE letter WHEN 'i' THEN 403 ELSE 0 END::oid AS relam, id::oid AS relfilenode,
    0::oid AS reltablespace, 0 AS relpages, row_count::real AS reltuples, 0::oid AS reltoastrelid,
    has_key AS relhasindex, false AS relisshared,
    CASE WHEN is_temporary THEN 't' ELSE 'p' END::"char" AS relpersistence, letter::"char" AS relkind,
    column_count::smallint AS relnatts, 0::smallint AS relchecks, false AS relhasoids, has_key AS relhaspkey,
    false AS relhasrules, letter = 'r' AS relhastriggers, false AS relhassubclass, false AS relrowsecurity,
    false AS relforcerowsecurity, true AS relispopulated, 'd'::"char" AS relreplident, false AS relispartition,
    acl AS relacl, NULL::text AS reloptions, style::smallint AS reldiststyle
FROM (
    SELECT id, name, schema_id, owner, row_count, has_key, is_temporary, column_count, acl,
        CASE kind WHEN 'table' THEN 'r' ELSE 'v' END AS letter,
        CASE WHEN is_auto_distributed THEN 9 ELSE dist_style END AS style
    FROM pg_internal.relations WHERE is_here AND kind <> 'external table'
    UNION ALL
    SELECT key_id, key_name, schema_id, owner, 0, false, is_temporary, width, NULL, 'i', 0
    FROM pg_internal.keys JOIN pg_internal.relations ON id = relation_id WHERE key_kind <> 'f'
) listed;

CREATE VIEW pg_class_info AS
SELECT c.oid AS reloid, c.*, dist_style::smallint AS releffectivediststyle, created AS relcreationtime
FROM pg_catalog.pg_class c LEFT JOIN pg_internal.relations ON id = c.oid;

CREATE VIEW pg_attribute AS
SELECT owner_id::oid AS attrelid, column_name AS attname, type_id::oid AS atttypid, -1 AS attstattarget,
    type_size::smallint AS attlen, number::smallint AS attnum, 0 AS attndims, type_modifier AS atttypmod,
    CASE WHEN type_size < 0 THEN 'x' ELSE 'p' END::"char" AS attstorage, not_null AS attnotnull,
    column_default IS NOT NULL AS atthasdef, ''::"char" AS attidentity, ''::"char" AS attgenerated,
    false AS attisdropped, true AS attislocal, 0 AS attinhcount, 0::oid AS attcollation, NULL::text AS attacl,
    NULL::text AS attoptions, NULL::text AS attfdwoptions, is_dist_key AS attisdistkey, sort_place AS attsortkeyord,
    encoding::smallint AS attencodingtype
FROM (
    SELECT relation_id AS owner_id, place AS number, c.* FROM pg_internal.columns c WHERE is_here AND NOT is_external
    UNION ALL
    SELECT k.key_id, place_in_key, c.*
    FROM pg_internal.keys k JOIN pg_internal.key_columns kc ON kc.key_id = k.key_id
        JOIN pg_internal.columns c ON c.relation_id = k.relation_id AND c.column_name = kc.column_name
    WHERE key_kind <> 'f'
) listed;

CREATE VIEW pg_attribute_info AS
SELECT * FROM pg_catalog.pg_attribute;

CREATE VIEW pg_attrdef AS
SELECT relation_id::oid AS adrelid, place::smallint AS adnum, column_default AS adbin, column_default AS adsrc
FROM pg_internal.columns WHERE is_here AND column_default IS NOT NULL;

CREATE VIEW pg_type AS
SELECT id::oid AS oid, name AS typname, 11::oid AS typnamespace, 100::oid AS typowner, size::smallint AS typlen,
    size BETWEEN 1 AND 8 AS typbyval, 'b'::"char" AS typtype, category::"char" AS typcategory, true AS typisdefined,
    ','::"char" AS typdelim, 0::oid AS typrelid, element::oid AS typelem, array_id::oid AS typarray,
    stem || 'in' AS typinput, stem || 'out' AS typoutput, stem || 'recv' AS typreceive, stem || 'send' AS typsend,
    false AS typnotnull, 0::oid AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0::oid AS typcollation,
    NULL::text AS typdefault, NULL::text AS typacl
FROM (
    SELECT id, name, size, category, 0 AS element, array_id, name AS stem FROM pg_internal.types
    UNION ALL
    SELECT array_id, '_' || name, -1, 'A', id, 0, 'array_' FROM pg_internal.types WHERE array_id <> 0
) listed;

CREATE VIEW pg_constraint AS
SELECT key_id::oid AS oid, key_name AS conname, key_schema_id::oid AS connamespace, key_kind::"char" AS contype,
    false AS condeferrable, false AS condeferred, true AS convalidated, relation_id::oid AS conrelid, 0::oid AS contypid,
    coalesce(parent_key_id, key_id)::oid AS conindid, coalesce(parent_id, 0)::oid AS confrelid,
    CASE key_kind WHEN 'f' THEN 'a' ELSE ' ' END::"char" AS confupdtype, confupdtype AS confdeltype,
    CASE key_kind WHEN 'f' THEN 's' ELSE ' ' END::"char" AS confmatchtype, true AS conislocal, 0 AS coninhcount,
    places::int2[] AS conkey, parent_places::int2[] AS confkey, NULL::text AS conbin, NULL::text AS consrc
FROM pg_internal.keys;

CREATE VIEW pg_index AS
SELECT key_id::oid AS indexrelid, relation_id::oid AS indrelid, width::smallint AS indnatts, true AS indisunique,
    key_kind = 'p' AS indisprimary, false AS indisexclusion, true AS indimmediate, false AS indisclustered,
    true AS indisvalid, true AS indisready, true AS indislive, false AS indisreplident, place_vector AS indkey,
    rtrim(repeat('0 ', width)) AS indoption, indoption AS indcollation, indoption AS indclass,
    NULL::text AS indexprs, NULL::text AS indpred
FROM pg_internal.keys WHERE key_kind <> 'f';

CREATE VIEW pg_indexes AS
SELECT schema_name AS schemaname, name AS tablename, key_name AS indexname, NULL::name AS tablespace,
    pg_catalog.pg_get_indexdef(key_id) AS indexdef
FROM pg_internal.keys JOIN pg_internal.relations ON id = relation_id WHERE key_kind <> 'f';

CREATE VIEW pg_am AS
SELECT 403::oid AS oid, 'btree' AS amname, true AS amcanorder;

CREATE VIEW pg_tables AS
SELECT schema_name AS schemaname, name AS tablename, owner_name AS tableowner, NULL::name AS tablespace,
    has_key AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
FROM pg_internal.relations WHERE is_here AND kind = 'table';

CREATE VIEW pg_views AS
SELECT schema_name AS schemaname, name AS viewname, owner_name AS viewowner, definition
FROM pg_internal.relations WHERE is_here AND definition IS NOT NULL;

-- A view has one rule, which shares its OID and depends on what it reads.
CREATE VIEW pg_rewrite AS
SELECT id::oid AS oid, '_RETURN' AS rulename, id::oid AS ev_class, '1'::"char" AS ev_type, 'O'::"char" AS ev_enabled,
    true AS is_instead
FROM pg_internal.relations WHERE is_here AND definition IS NOT NULL AND NOT is_late;

CREATE VIEW pg_depend AS
SELECT 'pg_rewrite'::regclass::oid AS classid, view_id::oid AS objid, 0 AS objsubid,
    'pg_class'::regclass::oid AS refclassid, relation_id::oid AS refobjid, place AS refobjsubid, tie::"char" AS deptype
FROM (
    SELECT *, 'n' AS tie FROM pg_internal.dependencies
    UNION ALL
    SELECT DISTINCT view_id, view_id, 0, 'i' FROM pg_internal.dependencies
) listed;

CREATE VIEW pg_description AS
SELECT id::oid AS objoid, class::oid AS classoid, place AS objsubid, remarks AS description
FROM (
    SELECT id, 'pg_class'::regclass::int AS class, 0 AS place, remarks FROM pg_internal.relations WHERE is_here
    UNION ALL
    SELECT relation_id, 'pg_class'::regclass::int, place, column_remarks FROM pg_internal.columns WHERE is_here
    UNION ALL
    SELECT id, 'pg_namespace'::regclass::int, 0, remarks FROM pg_internal.schemas WHERE is_here
    UNION ALL
    SELECT key_id, 'pg_constraint'::regclass::int, 0, key_remarks FROM pg_internal.keys
    UNION ALL
    SELECT id, 'pg_database'::regclass::int, 0, remarks FROM pg_internal.databases
) listed
WHERE remarks IS NOT NULL;

CREATE VIEW pg_shdescription AS
SELECT id::oid AS objoid, 'pg_database'::regclass::oid AS classoid, remarks AS description
FROM pg_internal.databases WHERE remarks IS NOT NULL;

-- Only the functions that users have made.
CREATE VIEW pg_proc AS
SELECT id::oid AS oid, name AS proname, schema_id::oid AS pronamespace, owner::oid AS proowner, 14::oid AS prolang,
    false AS proisagg, false AS proiswindow, false AS prosecdef, false AS proisstrict, false AS proretset,
    volatility::"char" AS provolatile, argument_count::smallint AS pronargs, result_type::oid AS prorettype,
    argument_types AS proargtypes, NULL::text AS proallargtypes, NULL::text AS proargmodes, NULL::text AS proargnames,
    'SELECT ' || body AS prosrc, acl AS proacl
FROM pg_internal.functions WHERE is_here;

CREATE VIEW pg_proc_info AS
SELECT p.oid AS prooid, p.*, 'f'::"char" AS prokind FROM pg_catalog.pg_proc p;

CREATE VIEW pg_language AS
SELECT 14::oid AS oid, 'sql' AS lanname, 100::oid AS lanowner, false AS lanispl, true AS lanpltrusted, NULL::text AS lanacl;

CREATE VIEW pg_user AS
SELECT name AS usename, id AS usesysid, creates_databases AS usecreatedb, is_superuser AS usesuper,
    false AS usecatupd, '********' AS passwd, valid_until AS valuntil, settings::text[] AS useconfig
FROM pg_internal.principals WHERE kind = 'user';

CREATE VIEW pg_user_info AS
SELECT u.*, coalesce(connection_limit::varchar, 'UNLIMITED') AS useconnlimit
FROM pg_catalog.pg_user u JOIN pg_internal.principals ON id = usesysid;

CREATE VIEW pg_group AS
SELECT name AS groname, id AS grosysid, members::int[] AS grolist FROM pg_internal.principals WHERE kind = 'group';

CREATE VIEW pg_roles AS
SELECT name AS rolname, is_superuser AS rolsuper, true AS rolinherit, is_superuser AS rolcreaterole,
    creates_databases AS rolcreatedb, kind = 'user' AS rolcanlogin, false AS rolreplication,
    coalesce(connection_limit, -1) AS rolconnlimit, '********' AS rolpassword,
    valid_until AT TIME ZONE 'UTC' AS rolvaliduntil, false AS rolbypassrls, settings::text[] AS rolconfig, id::oid AS oid
FROM pg_internal.principals;

CREATE VIEW pg_auth_members AS
SELECT id::oid AS roleid, member_id::oid AS member, 100::oid AS grantor, admin_option FROM pg_internal.memberships;

CREATE VIEW pg_default_acl AS
SELECT creator_id AS defacluser, creator_id::oid AS defaclrole, coalesce(schema_id, 0)::oid AS defaclnamespace,
    left(class, 1)::"char" AS defaclobjtype, acl AS defaclacl
FROM pg_internal.default_acls;

CREATE VIEW pg_settings AS
SELECT name, setting, NULL::text AS unit FROM pg_internal.settings;

CREATE VIEW pg_conf AS
SELECT 'pg_class_backup_' || d.id || '_' || r.id AS key, '0' AS value
FROM pg_internal.relations r JOIN pg_internal.databases d ON d.name = database_name WHERE skips_backup;

CREATE VIEW pg_stat_activity AS
SELECT d.id::oid AS datid, s.db_name AS datname, process AS procpid, process AS pid, u.id AS usesysid,
    s.user_name AS usename, coalesce(query, '<IDLE>') AS current_query, query, r.starttime AS query_start,
    s.starttime AS backend_start, CASE WHEN query IS NULL THEN 'idle' ELSE 'active' END AS state
FROM pg_catalog.stv_sessions s LEFT JOIN pg_catalog.stv_recents r ON r.pid = process AND status = 'Running'
    LEFT JOIN pg_internal.databases d ON d.name = s.db_name
    LEFT JOIN pg_internal.principals u ON u.name = s.user_name AND kind = 'user';

-- Slipher has nothing of the following kinds.

CREATE VIEW pg_collation AS
SELECT 0::oid AS oid, ''::name AS collname, 0::oid AS collnamespace WHERE false;

CREATE VIEW pg_enum AS
SELECT 0::oid AS oid, 0::oid AS enumtypid, 0::real AS enumsortorder, ''::name AS enumlabel WHERE false;

CREATE VIEW pg_extension AS
SELECT 0::oid AS oid, ''::name AS extname, 0::oid AS extnamespace, ''::text AS extversion WHERE false;

CREATE VIEW pg_inherits AS
SELECT 0::oid AS inhrelid, 0::oid AS inhparent, 0 AS inhseqno WHERE false;

CREATE VIEW pg_matviews AS
SELECT ''::name AS schemaname, ''::name AS matviewname, ''::name AS matviewowner, ''::text AS definition WHERE false;

CREATE VIEW pg_opclass AS
SELECT 0::oid AS oid, ''::name AS opcname, 0::oid AS opcnamespace, false AS opcdefault WHERE false;

CREATE VIEW pg_policy AS
SELECT 0::oid AS oid, ''::name AS polname, 0::oid AS polrelid, ''::"char" AS polcmd, ''::text AS polroles,
    ''::text AS polqual, ''::text AS polwithcheck
WHERE false;

CREATE VIEW pg_range AS
SELECT 0::oid AS rngtypid, 0::oid AS rngsubtype WHERE false;

CREATE VIEW pg_trigger AS
SELECT 0::oid AS oid, 0::oid AS tgrelid, ''::name AS tgname, 0::oid AS tgfoid, ''::"char" AS tgenabled,
    false AS tgisinternal, 0::oid AS tgconstraint
WHERE false;
