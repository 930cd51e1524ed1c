"""Glueshift as an AWS CDK construct, and a stack that holds nothing else."""

from glueshift_cdk.construct import Glueshift
from glueshift_cdk.stack import GlueshiftStack

__all__ = ["Glueshift", "GlueshiftStack"]
