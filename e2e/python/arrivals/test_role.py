"""`roleArn`, against moto."""

from collections.abc import Iterator

import boto3
import pytest
from moto.server import ThreadedMotoServer
from moto.sts.models import sts_backends

from arrivals.landing import AWS_OPTIONS, Landing

ACCOUNT = "210987654321"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/reader"


@pytest.fixture
def endpoint() -> Iterator[str]:
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


def test_a_stream_of_another_account_is_read_through_its_role(lake: Landing, endpoint: str) -> None:
    place = {"endpoint_url": endpoint, "region_name": "us-east-1"}
    sts = boto3.client("sts", aws_access_key_id="test-key", aws_secret_access_key="test-secret", **place)
    keys = sts.assume_role(RoleArn=ROLE, RoleSessionName="setup")["Credentials"]
    kinesis = boto3.client(
        "kinesis", aws_access_key_id=keys["AccessKeyId"], aws_secret_access_key=keys["SecretAccessKey"], **place
    )
    kinesis.create_stream(StreamName="events", ShardCount=1)
    kinesis.put_record(StreamName="events", PartitionKey="k", Data=b"hello")
    source = f"""
        CREATE STREAMING TABLE t AS SELECT string(data) AS word FROM STREAM read_kinesis(
          streamName => 'events', initialPosition => 'trim_horizon', endpoint => '{endpoint}', {AWS_OPTIONS}"""

    lake.define(f"{source})")
    assert "ResourceNotFound" in lake.command("run", "pipeline.sql", status=1).stderr

    role = f"roleArn => '{ROLE}', stsEndpoint => '{endpoint}', roleSessionName => 'nightly', roleExternalId => 'ticket'"
    lake.define(f"{source}, {role})")
    lake.run()
    assert lake.rows() == [{"word": "hello"}]
    _, *assumed = sts_backends[ACCOUNT]["aws"].assumed_roles
    assert {(it.role_arn, it.session_name, it.external_id) for it in assumed} == {(ROLE, "nightly", "ticket")}
