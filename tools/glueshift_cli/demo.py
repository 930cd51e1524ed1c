"""`glueshift demo`: the life of a table. Every row that it prints is read by a real query."""

import io
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from rich.console import Console

from glueshift.config import parse_config
from glueshift.errors import GlueshiftError
from glueshift_cli.output import print_table
from glueshift_cli.remote import Remote
from glueshift_sandbox.sandbox import Sandbox
from glueshift_sandbox.serve import running

CONFIG = """\
[sync]
databases = ["sales"]
delete_grace = "0s"

[[tables]]
match = "sales.orders"
record_type_column = "region"
exclude_columns = ["card"]
"""
COLUMNS = {"id": "bigint", "region": "string", "amount": "bigint", "card": "string"}
QUERY = "SELECT * FROM secure_sales.orders ORDER BY id"


def run_demo(console: Console) -> None:
    console.print("Starting a sandbox: moto for AWS, PostgreSQL for Redshift, the real handlers.")
    with running(parse_config(CONFIG)) as sandbox:
        Story(sandbox, console).tell()


class Story:
    def __init__(self, sandbox: Sandbox, console: Console) -> None:
        self.sandbox = sandbox
        self.console = console
        self.glue = sandbox.client("glue")
        self.remote = Remote("glueshift", sandbox.session)
        self.columns = dict(COLUMNS)
        self.step = 0

    def tell(self) -> None:
        self.sandbox.client("s3").create_bucket(Bucket="lake")
        self.glue.create_database(DatabaseInput={"Name": "sales"})
        with self.sandbox.redshift.connect() as admin:
            admin.execute("CREATE USER ana PASSWORD DISABLE; CREATE USER bo PASSWORD DISABLE")

        self.heading("Parquet lands in S3, and sales.orders appears in Glue")
        self.glue.create_table(DatabaseName="sales", TableInput=self.definition())
        self.land(
            "2026-01-01", [(1, "EU", 120, "4111"), (2, "US", 80, "5500"), (3, "EU", 45, "3400")]
        )

        self.heading("ana is granted region EU, and bo US; the card column is excluded")
        self.change("grant", "ana", record_types=["EU"])
        self.change("grant", "bo", record_types=["US"])
        self.read("ana")
        self.read("bo")

        self.heading("There is no way round the view")
        self.read("ana", "SELECT * FROM glueshift_ext_sales.orders")
        self.read("ana", "SELECT * FROM glueshift.grants")

        self.heading("A partition arrives")
        self.land("2026-01-02", [(4, "US", 300, "6011"), (5, "EU", 15, "3528")])
        self.read("ana")

        self.heading("A column arrives")
        self.columns["channel"] = "string"
        self.glue.update_table(DatabaseName="sales", TableInput=self.definition())
        self.land("2026-01-03", [(6, "US", 60, "3056", "web")])
        self.read("bo")

        self.heading("bo's grant is revoked")
        self.change("revoke", "bo")
        self.read("bo")

        self.heading("The table is deleted from Glue")
        self.glue.delete_table(DatabaseName="sales", Name="orders")
        self.wait()
        self.read("ana")

    def heading(self, text: str) -> None:
        self.step += 1
        self.console.print(f"\n{self.step}. {text}", style="bold")

    def definition(self) -> dict[str, Any]:
        keys = [{"Name": "day", "Type": "date"}]
        return {"Name": "orders", "PartitionKeys": keys, "StorageDescriptor": self.storage("")}

    def storage(self, folder: str) -> dict[str, Any]:
        parquet = "org.apache.hadoop.hive.ql.io.parquet"
        return {
            "Columns": [{"Name": name, "Type": kind} for name, kind in self.columns.items()],
            "Location": f"s3://lake/orders/{folder}",
            "InputFormat": f"{parquet}.MapredParquetInputFormat",
            "SerdeInfo": {"SerializationLibrary": f"{parquet}.serde.ParquetHiveSerDe"},
        }

    def land(self, day: str, rows: list[tuple[object, ...]]) -> None:
        file = io.BytesIO()
        records = [dict(zip(self.columns, row, strict=True)) for row in rows]
        pq.write_table(pa.Table.from_pylist(records), file)
        self.sandbox.client("s3").put_object(
            Bucket="lake", Key=f"orders/day={day}/0.parquet", Body=file.getvalue()
        )
        partition = {"Values": [day], "StorageDescriptor": self.storage(f"day={day}/")}
        self.glue.create_partition(
            DatabaseName="sales", TableName="orders", PartitionInput=partition
        )
        self.wait()

    def wait(self) -> None:
        for table in self.remote.wait()["tables"]:
            if table["state"] != "ready":
                raise GlueshiftError(f"The demo's table is {table['state']}. {table['reason']}")
            self.console.print(f"{table['view']} is ready")

    def change(self, action: str, user: str, **more: object) -> None:
        self.remote.permissions({"action": action, "user": user, "table": "sales.orders", **more})

    def read(self, user: str, query: str = QUERY) -> None:
        self.console.print(f"{user}> {query}", style="cyan")
        with self.sandbox.redshift.connect(user) as reader:
            try:
                cursor = reader.execute(query.encode())
            except psycopg.Error as error:
                self.console.print(f"ERROR: {error.diag.message_primary}")
                return
            if rows := cursor.fetchall():
                print_table(
                    self.console, [column.name for column in cursor.description or []], rows
                )
            else:
                self.console.print("(no rows)")
