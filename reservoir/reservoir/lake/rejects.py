"""The second table of a topic, for the records that cannot be decoded."""

import pyarrow as pa

from reservoir.lake.columns import merge
from reservoir.lake.facts import Facts
from reservoir.lake.types import describe

REJECT_FIELDS = describe([pa.field("value", pa.binary()), pa.field("reason", pa.string())])
REJECT_FACTS = Facts("rejects", columns=merge((), REJECT_FIELDS))


def table_epochs(rejects: Facts, table: Facts) -> dict[int, int]:
    """The table's epoch for each epoch of its rejects. They differ if the table was deleted and filled again."""
    return {
        epoch: table.topic_ids.index(topic_id)
        for epoch, topic_id in enumerate(rejects.topic_ids)
        if topic_id in table.topic_ids
    }
