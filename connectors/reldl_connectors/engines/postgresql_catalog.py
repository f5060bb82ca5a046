"""Queries on PostgreSQL's own catalog, which unlike information_schema shows keys to a SELECT-only role."""

from reldl_connectors.connector import MARKER

_OWN = "n.nspname !~ '^pg_' AND n.nspname != 'information_schema'"

NAMESPACES = f"SELECT n.nspname::text AS name FROM pg_namespace n WHERE {_OWN} ORDER BY 1"

# The catalog's tables are read in the transaction's snapshot, while its functions see the present.
CHANGED_SINCE_SNAPSHOT = """
    SELECT l.relation::int8 AS id
    FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation' AND l.relation >= 16384 AND (
        c.oid IS NULL
        OR c.relkind IN ('r', 'm') AND c.relfilenode != pg_relation_filenode(c.oid)
        OR c.relpersistence != 't' AND ARRAY[n.nspname::text, c.relname::text]
            != (pg_identify_object_as_address('pg_class'::regclass, c.oid, 0)).object_names
        OR NOT c.relispartition AND pg_partition_root(c.oid) != c.oid
        OR c.relkind = 'p' AND EXISTS (
            SELECT FROM pg_inherits i
            WHERE inhparent = c.oid AND pg_partition_root(inhrelid) IS DISTINCT FROM pg_partition_root(c.oid)
                AND to_jsonb(i) ->> 'inhdetachpending' IS DISTINCT FROM 'true'
        )
    )"""


def literal(text: str) -> str:
    """Drivers spell parameters in different ways; this form is safe under any server setting."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def tables(namespace: str | None) -> str:
    """Partitions and heirs are read through their parent; an extension's tables are not the user's."""
    inside = "pg_table_is_visible(c.oid)" if namespace is None else f"n.nspname = {literal(namespace)}"
    return f"""
        SELECT c.oid::int8 AS id, c.relname::text AS name,
            has_schema_privilege(n.oid, 'USAGE') AS readable,
            c.relkind IN ('r', 'p', 'f')
                AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
                AND NOT EXISTS (
                    SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
                ) AS by_default
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND {_OWN} AND {inside}
            AND strpos(coalesce(obj_description(c.oid, 'pg_class'), ''), {literal(MARKER)}) = 0"""


def identify(table: str) -> str:
    return f"""
        SELECT id::int8, EXISTS (SELECT FROM pg_class WHERE oid = id AND relkind = 'f') AS is_foreign
        FROM CAST({literal(table)}::regclass AS oid) AS id"""


def whereabouts(id_: str) -> str:
    """A table's present name, with the partitions and heirs that it has in the snapshot."""
    return f"""
        {_families(id_)}
        SELECT oid::regclass::text AS name, current_setting('server_encoding') AS encoding,
            relkind IN ('r', 'p', 'm') AND has_table_privilege(oid, 'SELECT') AS has_system_columns,
            relkind = 'p' OR relhassubclass AS is_parent,
            (SELECT string_agg(member::text, ', ') FROM family) AS members
        FROM pg_class WHERE oid = {id_}"""


def sizes(ids: str) -> str:
    """Rows as the planner reckons them: the pages there are now, times the rows that a page holds.

    Where no ANALYZE has measured the latter, it follows from the columns' widths. Asking for the pages of a table
    that is being reloaded would wait for the loader, so its last measured size stands.
    """
    return f"""
        {_families(ids)}
        SELECT family.id::int8 AS id, round(sum(coalesce(pages * density, greatest(c.reltuples, 0))))::int8 AS size
        FROM family JOIN pg_class c ON c.oid = member,
            LATERAL (
                SELECT current_setting('block_size')::float8 AS page,
                    28 + sum(CASE WHEN attlen > 0 THEN attlen ELSE 32 END) AS width
                FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            ) AS bytes,
            LATERAL (
                SELECT
                    CASE WHEN c.relkind != 'f' AND c.oid NOT IN (
                        SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL
                    ) THEN pg_relation_size(c.oid) / page END AS pages,
                    CASE WHEN c.reltuples > 0 AND c.relpages > 0 THEN c.reltuples::float8 / c.relpages
                        ELSE page / width END AS density
            ) AS estimate
        WHERE c.relkind IN ('r', 'm') OR c.relkind = 'f' AND c.reltuples > 0
        GROUP BY family.id"""


def row_security(ids: str) -> str:
    """The tables and views from which policies may hide rows. A view reads as its owner, unless told not to."""
    return f"""
        WITH RECURSIVE reads (id, relation, reader) AS (
            SELECT c.oid, c.oid, r.oid FROM pg_class c, pg_roles r WHERE c.oid IN ({ids}) AND rolname = current_user
            UNION
            SELECT id, d.refobjid,
                CASE WHEN v.reloptions::text ~* 'security_invoker=(t|on|y|1)'
                    THEN (SELECT oid FROM pg_roles WHERE rolname = current_user) ELSE v.relowner END
            FROM reads JOIN pg_class v ON v.oid = relation JOIN pg_rewrite w ON w.ev_class = v.oid AND ev_type = '1'
                JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
            WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid != v.oid
        )
        SELECT DISTINCT id::int8 FROM reads JOIN pg_class c ON c.oid = relation JOIN pg_roles r ON r.oid = reader
        WHERE c.relrowsecurity AND NOT (r.rolsuper OR r.rolbypassrls)
            AND (c.relforcerowsecurity OR NOT pg_has_role(reader, c.relowner, 'USAGE'))
            AND (
                -- Every row shows if a permissive policy is a constant true, and none is restrictive.
                SELECT bool_and(polpermissive)
                    AND bool_or(polqual::text ~ '^.CONST .*:constisnull false .*:constvalue 1 . 1 ')
                FROM pg_policy
                WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND EXISTS (
                    SELECT FROM unnest(polroles) AS role
                    WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(reader, role, 'USAGE') END
                )
            ) IS NOT TRUE"""


def columns(ids: str) -> str:
    """With each domain resolved to the type beneath it. A collation is named only if it is nondeterministic."""
    return f"""
        WITH RECURSIVE c AS (
            SELECT attrelid, attnum, attname, attcollation, atttypid AS type, atttypmod AS modifier
            FROM pg_attribute WHERE attrelid IN ({ids}) AND attnum > 0 AND NOT attisdropped
            UNION ALL
            SELECT attrelid, attnum, attname, attcollation, typbasetype, typtypmod
            FROM c JOIN pg_type t ON t.oid = c.type WHERE typtype = 'd'
        )
        SELECT attrelid::int8 AS id, attname::text AS name, typname::text AS base_type,
            CASE WHEN typtype = 'e' THEN 'ENUM' ELSE upper(format_type(type, modifier)) END AS type,
            has_column_privilege(attrelid, attnum, 'SELECT') AS readable,
            (
                SELECT collnamespace::regnamespace || '.' || quote_ident(collname) FROM pg_collation
                WHERE oid = attcollation AND NOT collisdeterministic
            ) AS collation
        FROM c JOIN pg_type t ON t.oid = c.type WHERE typtype != 'd' ORDER BY attrelid, attnum"""


def unique_keys(ids: str) -> str:
    return f"""
        SELECT indrelid::int8 AS id, indisprimary AS is_primary,
            {_names("indrelid", "(indkey::int2[])[0:indnkeyatts - 1]")} AS columns
        FROM pg_index
        WHERE indrelid IN ({ids}) AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL"""


def foreign_keys(ids: str) -> str:
    """A key that only partitions declare counts for their table. The server's own copies are left out."""
    return f"""
        SELECT child.id::int8 AS id, n.nspname::text AS namespace, p.relname::text AS parent,
            pg_table_is_visible(p.oid) AS visible,
            {_names("conrelid", "conkey")} AS columns, {_names("confrelid", "confkey")} AS targets
        FROM pg_constraint JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace n ON n.oid = p.relnamespace,
            LATERAL (SELECT conrelid UNION SELECT pg_partition_root(conrelid)::oid) AS child (id)
        WHERE contype = 'f' AND conparentid = 0 AND child.id IN ({ids})"""


def _families(ids: str) -> str:
    """Defines `family`, in which each table has itself, its partitions and its heirs as members."""
    return f"""
        WITH RECURSIVE family (id, member) AS (
            SELECT oid, oid FROM pg_class WHERE oid IN ({ids})
            UNION SELECT id, inhrelid FROM family JOIN pg_inherits ON inhparent = member
        )"""


def _names(table: str, numbers: str) -> str:
    return f"""ARRAY(
        SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS k (number, place)
        JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""
