"""Redshift's stand-in: PostgreSQL behind a proxy, and MinIO."""

from tests.support.targets.redshift.kit import RedshiftKit

KIT = RedshiftKit
