"""Put CSV files in the sandbox's S3, each as a table of the Glue database `retail`.

Usage: python load.py FILE.csv ...
"""

import csv
import os
import sys
from contextlib import suppress
from pathlib import Path

import boto3

BUCKET = "example-lake"
DATABASE = "retail"
NUMBERS = {"id", "customer_id", "order_id", "price", "quantity", "total"}


def definition(table: str, columns: list[str]) -> dict:
    return {
        "Name": table,
        "TableType": "EXTERNAL_TABLE",
        "Parameters": {"skip.header.line.count": "1"},
        "StorageDescriptor": {
            "Columns": [{"Name": c, "Type": "int" if c in NUMBERS else "string"} for c in columns],
            "Location": f"s3://{BUCKET}/{table}/",
            "InputFormat": "org.apache.hadoop.mapred.TextInputFormat",
            "SerdeInfo": {
                "SerializationLibrary": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
                "Parameters": {"field.delim": ","},
            },
        },
    }


def load(files: list[Path]) -> None:
    s3, glue = boto3.client("s3"), boto3.client("glue")
    s3.create_bucket(Bucket=BUCKET)
    with suppress(glue.exceptions.AlreadyExistsException):
        glue.create_database(DatabaseInput={"Name": DATABASE})
    for file in sorted(files):
        text = file.read_text()
        columns, *rows = csv.reader(text.splitlines())
        s3.put_object(Bucket=BUCKET, Key=f"{file.stem}/data.csv", Body=text.encode())
        table = definition(file.stem, columns)
        try:
            glue.create_table(DatabaseName=DATABASE, TableInput=table)
        except glue.exceptions.AlreadyExistsException:
            glue.update_table(DatabaseName=DATABASE, TableInput=table)
        print(f"{DATABASE}.{file.stem}: {len(rows)} rows of {', '.join(columns)}")


if __name__ == "__main__":
    # Without this, boto3 would write to whichever AWS account the shell is logged in to.
    if not os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://127.0.0.1:"):
        sys.exit("This shell does not point at a sandbox. Run `source sandbox.env` first.")
    paths = [Path(name) for name in sys.argv[1:]]
    if not paths or not all(path.is_file() for path in paths):
        sys.exit("Name CSV files that exist, as in: python load.py data/*.csv")
    load(paths)
