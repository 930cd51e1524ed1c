import io
import uuid

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import redshift_connector
from moto.server import ThreadedMotoServer

from glueshift_sandbox.redshift import LocalRedshift

PARQUET = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"


@pytest.fixture(scope="module")
def moto_options():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield {
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "region_name": "us-east-1",
            "aws_access_key_id": "testing",
            "aws_secret_access_key": "testing",
        }
    server.stop()


@pytest.fixture(scope="module")
def running_cluster(moto_options):
    with LocalRedshift(moto_options) as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.observers.clear()
    running_cluster.reset()


@pytest.fixture
def db(cluster):
    with cluster.connect() as connection:
        yield connection


@pytest.fixture
def driver(cluster, monkeypatch):
    """Connects with the real Redshift driver over verified TLS."""
    monkeypatch.setenv("SSL_CERT_FILE", str(cluster.certificate))

    def connect(user="admin", password="unused", host=cluster.host):
        connection = redshift_connector.connect(
            host=host,
            port=cluster.port,
            database=cluster.database,
            user=user,
            password=password,
            sslmode="verify-full",
        )
        connection.autocommit = True
        return connection

    return connect


class GlueDatabase:
    """A new Glue database and a bucket of the same name."""

    def __init__(self, options):
        self.name = f"lake{uuid.uuid4().hex}"
        self.glue = boto3.client("glue", **options)
        self.s3 = boto3.client("s3", **options)
        self.glue.create_database(DatabaseInput={"Name": self.name})
        self.s3.create_bucket(Bucket=self.name)

    def define(self, columns, *, keys=None, serde=PARQUET, options=None, update=False, **storage):
        table = {
            "Name": "t",
            "PartitionKeys": [{"Name": n, "Type": t} for n, t in (keys or {}).items()],
            "StorageDescriptor": {
                "Columns": [{"Name": n, "Type": t} for n, t in columns.items()],
                "Location": f"s3://{self.name}/t",
                "SerdeInfo": {"SerializationLibrary": serde, "Parameters": options or {}},
                **storage,
            },
        }
        call = self.glue.update_table if update else self.glue.create_table
        call(DatabaseName=self.name, TableInput=table)

    def register(self, value, folder):
        storage = {"Location": f"s3://{self.name}/{folder}"}
        self.glue.create_partition(
            DatabaseName=self.name,
            TableName="t",
            PartitionInput={"Values": [value], "StorageDescriptor": storage},
        )

    def put(self, key, content):
        if isinstance(content, dict):
            buffer = io.BytesIO()
            pq.write_table(pa.table(content), buffer)
            content = buffer.getvalue()
        self.s3.put_object(Bucket=self.name, Key=key, Body=content)


@pytest.fixture
def glue_db(moto_options, db):
    """The Glue database behind the external schema `ext`."""
    database = GlueDatabase(moto_options)
    db.execute(
        f"CREATE EXTERNAL SCHEMA ext FROM DATA CATALOG DATABASE '{database.name}' IAM_ROLE 'arn'"
    )
    return database
