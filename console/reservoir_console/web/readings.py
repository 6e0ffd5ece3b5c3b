"""What several pages read, polled once for all of them."""

from reservoir.access.principal import OWNER
from reservoir_connectors.cluster.managing import list_connectors
from reservoir_console.web.polling import Poller
from reservoir_imp.catalogue.tables import list_tables

TABLES = Poller(lambda project: list_tables(project, OWNER))  # the same for every signed-in user
CONNECTORS = Poller(lambda project: list_connectors(project, OWNER))  # for administrators only
