"""What the other modules of this package share."""


def first(db, query, *params):
    return db.sql(query, *params)[0][0]
