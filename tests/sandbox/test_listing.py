"""Tables and columns, listed as BI tools list them."""

import pytest
import sqlalchemy

COLUMNS = {"id": "bigint", "note": "varchar(20)", "price": "decimal(9,2)"}


@pytest.fixture(autouse=True)
def published(db, glue_db):
    """A view that ana may read, over a copy of an external table, and one that she may not."""
    glue_db.define(COLUMNS)
    db.execute(
        "CREATE USER ana PASSWORD DISABLE; CREATE SCHEMA shop; CREATE SCHEMA copies;"
        "GRANT USAGE ON SCHEMA shop TO ana"
    )
    db.execute("CREATE MATERIALIZED VIEW copies.mv AS SELECT id, note, price FROM ext.t")
    db.execute(
        "CREATE VIEW shop.orders AS SELECT * FROM copies.mv; GRANT SELECT ON shop.orders TO ana;"
        "CREATE VIEW copies.other AS SELECT id FROM copies.mv"
    )


@pytest.mark.parametrize("schema", [None, "shop"])
def test_the_driver_lists_a_readers_views_and_columns(driver, schema):
    with driver("ana") as connection:
        cursor = connection.cursor()
        tables = cursor.get_tables(schema_pattern=schema)
        listed = [tuple(row[1:4]) for row in tables if not row[3].startswith("SYSTEM")]
        assert listed == [("shop", "orders", "VIEW")]
        assert not cursor.get_tables(schema_pattern=schema, table_name_pattern="nothing")
        columns = cursor.get_columns(schema_pattern=schema, tablename_pattern="orders")
        assert [(row[3], row[5], row[6]) for row in columns] == [
            ("id", "int8", 19),
            ("note", "varchar", 20),
            ("price", "numeric", 9),
        ]


def test_sqlalchemy_reflects_a_readers_views(cluster, driver):
    engine = sqlalchemy.create_engine(
        "redshift+redshift_connector://",
        creator=lambda: driver("ana"),
        poolclass=sqlalchemy.NullPool,
    )
    with engine.connect() as connection:
        inspector = sqlalchemy.inspect(connection)
        assert "shop" in inspector.get_schema_names()
        assert inspector.get_view_names("shop") == ["orders"]
        assert inspector.get_table_names("shop") == []
        orders = sqlalchemy.Table(
            "orders", sqlalchemy.MetaData(), schema="shop", autoload_with=connection
        )
        assert [(column.name, str(column.type)) for column in orders.columns] == [
            ("id", "BIGINT"),
            ("note", "VARCHAR(20)"),
            ("price", "NUMERIC(9, 2)"),
        ]


def test_no_listing_shows_the_stand_in_for_an_external_table(cluster):
    listings = {
        "pg_class": "relname",
        "pg_catalog.pg_class": "pg_catalog.pg_class.relname",
        "information_schema.tables": "table_name",
        "information_schema.columns": "table_name",
        "svv_tables": "table_name",
        "svv_columns": "table_name",
    }
    with cluster.connect("ana") as ana:
        for listing, column in listings.items():
            names = {name for (name,) in ana.execute(f"SELECT {column} FROM {listing}")}
            assert "orders" in names, listing
            assert not [name for name in names if name.startswith("lake_")], listing
