"""Tokens, policies, namespaces, variables and signing keys."""
from durations import SECOND

READ_OF_A_PRIVATE_TABLE = "TABLE state.job_copies"

CALL_OF_A_PRIVATE_FUNCTION = "SELECT api.history_prune(0)"


def lock_tokens(connection):
    connection.sql("LOCK state.tokens")


def lock_variables(connection):
    connection.sql("LOCK state.variables")


def insert_tokens(db, count):
    db.sql("""INSERT INTO state.tokens (accessor_id, secret_digest, name, management, create_time)
              SELECT lpad(to_hex(n), 32, '0')::uuid, int4send(n), n, true, 1
                FROM generate_series(1, %s) AS n""", count)


def delete_token(db, accessor):
    db.sql("DELETE FROM state.tokens WHERE accessor_id = %s", accessor)


def expire_token(db, accessor, after=-SECOND):
    db.sql("UPDATE state.tokens SET expiration_time = state.now_ns() + %s WHERE accessor_id = %s",
           after, accessor)


def prune_tokens(db):
    db.sql("SELECT api.tokens_prune()")


def store_rules_unchecked(db, policy, rules):
    db.sql("UPDATE state.policies SET rules = %s WHERE name = %s", rules, policy)


def insert_namespace(db, name):
    db.sql("INSERT INTO state.namespaces (name) VALUES (%s)", name)


def rename_namespace(db, name, new_name):
    db.sql("UPDATE state.namespaces SET name = %s WHERE name = %s", new_name, name)


def delete_namespace_row(db, name):
    db.sql("DELETE FROM state.namespaces WHERE name = %s", name)


def truncate_namespaces(db):
    db.sql("TRUNCATE state.namespaces")


def delete_namespace(db, name):
    """As the route does."""
    db.sql("SELECT api.namespace_delete(%s, 'global')", name)


def retire_signing_keys(db, seconds_from_now):
    """Retires the keys that would be retired then."""
    db.sql("SELECT api.signing_key_uses_prune()")
    db.sql("SELECT api.signing_keys_retire(%s)", -seconds_from_now * SECOND)


def replace_signing_key(db, key, successor):
    db.sql("UPDATE state.signing_keys SET signs_from = state.now_ns() WHERE id = %s;"
           "SELECT api.signing_key_remove(%s, true)", successor, key)
