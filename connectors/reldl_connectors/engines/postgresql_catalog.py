"""Queries on PostgreSQL's own catalog, which unlike information_schema shows keys to a SELECT-only role."""

_OWN = "n.nspname !~ '^pg_' AND n.nspname != 'information_schema'"

NAMESPACES = f"SELECT n.nspname::text AS name FROM pg_namespace n WHERE {_OWN} ORDER BY 1"


def literal(text: str) -> str:
    """Drivers spell parameters in different ways; this form is safe under any server setting."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def tables(namespace: str | None) -> str:
    """Partitions and heirs are read through their parent; an extension's tables are not the user's."""
    inside = "pg_table_is_visible(c.oid)" if namespace is None else f"n.nspname = {literal(namespace)}"
    return f"""
        SELECT c.oid::int8 AS id, c.relname::text AS name, obj_description(c.oid, 'pg_class') AS comment,
            CASE WHEN c.reltuples > 0 THEN c.reltuples::int8 END AS size,
            has_schema_privilege(n.oid, 'USAGE') AS readable,
            c.relkind IN ('r', 'p', 'f')
                AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
                AND NOT EXISTS (
                    SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
                ) AS by_default
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND {_OWN} AND {inside}"""


def columns(ids: str) -> str:
    """The columns that the role may read, with each domain resolved to the type beneath it."""
    return f"""
        WITH RECURSIVE c AS (
            SELECT attrelid, attnum, attname, atttypid AS type, atttypmod AS modifier FROM pg_attribute
            WHERE attrelid IN ({ids}) AND attnum > 0 AND NOT attisdropped
                AND has_column_privilege(attrelid, attnum, 'SELECT')
            UNION ALL
            SELECT attrelid, attnum, attname, typbasetype, typtypmod
            FROM c JOIN pg_type t ON t.oid = c.type WHERE typtype = 'd'
        )
        SELECT attrelid::int8 AS id, attname::text AS name,
            CASE WHEN typtype = 'e' THEN 'ENUM' ELSE upper(format_type(type, modifier)) END AS type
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


def _names(table: str, numbers: str) -> str:
    return f"""ARRAY(
        SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS k (number, place)
        JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""
