"""An account in ministack that holds what an operator has before the first deploy."""

import json
import socketserver
import threading
import time
from contextlib import contextmanager

from glueshift.config import parse_config
from glueshift_sandbox.redshift import LocalRedshift
from tests.ministack import ACCOUNT, REGION, free_port, ministack
from tests.world import BY_REGION, Clock

KEYS = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}


class Account:
    """It has the sandbox's `clock`, `redshift` and `client`, so a `World` can be built on it."""

    def __init__(self, server, redshift, fence):
        self.server, self.redshift, self.fence, self.clock = server, redshift, fence, Clock()
        self.client = server.client
        login = json.dumps({"username": redshift.admin, "password": "unchecked"})
        secrets = self.client("secretsmanager")
        self.admin_secret = secrets.create_secret(Name="admin", SecretString=login)["ARN"]
        self.client("iam").create_role(
            RoleName="spectrum",
            AssumeRolePolicyDocument=json.dumps(trusting(Service="redshift.amazonaws.com")),
        )
        ec2 = self.client("ec2")
        self.vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.subnet = ec2.create_subnet(VpcId=self.vpc, CidrBlock="10.0.0.0/24")["Subnet"]
        self.group = ec2.create_security_group(VpcId=self.vpc, GroupName="db", Description="db")
        for user in ("glueshift_sync", "glueshift_permissions"):
            redshift.require_password(user)

    def config(self, rules=BY_REGION):
        """The sweep's schedule is too slow to do, unnoticed, what an event should have done."""
        return parse_config(f"""
            [sync]
            databases = ["sales", "crm_*"]
            delete_grace = "0s"
            sweep_interval = "1h"
            {rules}
            [redshift]
            host = "{self.redshift.host}"
            port = {self.redshift.port}
            database = "{self.redshift.database}"
            cluster_identifier = "analytics"
            admin_secret_arn = "{self.admin_secret}"
            spectrum_role_arn = "arn:aws:iam::{ACCOUNT}:role/spectrum"
            security_group_id = "{self.group["GroupId"]}"
            [network]
            vpc_id = "{self.vpc}"
            subnet_ids = ["{self.subnet["SubnetId"]}"]
            [lake]
            locations = ["s3://lake/"]
        """)


class Fence(socketserver.TCPServer):
    """An HTTP proxy that forwards nothing, for processes that must talk to 127.0.0.1 alone."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.stopped = []
        url = f"http://127.0.0.1:{self.server_address[1]}"
        settings = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1"}
        self.environ = settings | {name.upper(): value for name, value in settings.items()}

    def finish_request(self, request, client_address):
        self.stopped.append(request.recv(200))


@contextmanager
def account(**settings):
    port = free_port()
    aws = {"endpoint_url": f"http://127.0.0.1:{port}", "region_name": REGION, **KEYS}
    with Fence() as fence, LocalRedshift(aws) as redshift:
        threading.Thread(target=fence.serve_forever, args=(0.05,), daemon=True).start()
        # The functions' processes inherit this environment.
        settings |= fence.environ | {"SSL_CERT_FILE": str(redshift.certificate)}
        try:
            with ministack(port, **settings) as server:
                yield Account(server, redshift, fence)
        finally:
            fence.shutdown()
    assert fence.stopped == []


def trusting(**principal):
    statement = {"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole"}
    return {"Version": "2012-10-17", "Statement": [statement]}


def eventually(check, describe, seconds=90):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.2)
