"""The second table of a topic, for the records that cannot be decoded."""

import pyarrow as pa

from reservoir.lake.columns import merge
from reservoir.lake.facts import Facts
from reservoir.lake.types import describe

REJECT_FIELDS = describe([pa.field("value", pa.binary()), pa.field("reason", pa.string())])
REJECT_FACTS = Facts("rejects", columns=merge((), REJECT_FIELDS))
