-- What Redshift has and PostgreSQL lacks, with the limits that its manual gives.

CREATE DOMAIN pg_catalog.varbyte AS bytea;
CREATE DOMAIN pg_catalog.super AS jsonb;

CREATE FUNCTION pg_catalog.json_parse(serialized bytea) RETURNS jsonb STRICT LANGUAGE plpgsql AS $$
DECLARE
    parsed jsonb := convert_from(serialized, 'UTF8');
BEGIN
    IF EXISTS (
        SELECT FROM jsonb_path_query(parsed, 'strict $.** ? (@.type() == "string")') AS string
        WHERE octet_length(string #>> '{}') > 65535
    ) THEN
        RAISE 'String value exceeds the max size of 65535 bytes';
    END IF;
    RETURN parsed;
END $$;

CREATE FUNCTION pg_catalog.json_serialize_to_varbyte(value jsonb) RETURNS bytea STRICT
RETURN convert_to(value::text, 'UTF8');

CREATE FUNCTION pg_catalog.redshift_type(type oid, modifier int) RETURNS text
RETURN replace(format_type(type, modifier), 'varbyte', 'binary varying(16777216)');
