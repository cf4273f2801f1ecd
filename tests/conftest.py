import pytest
from deployment import BROKER_PROPERTIES, Deployment
from samples import leave_out

from tools.broker import Broker, missing_programs


@pytest.fixture(scope="session")
def start_broker(tmp_path_factory):
    """Starts a real Apache Kafka, which lives until the tests end."""
    if missing := missing_programs():
        leave_out(f"needs Apache Kafka, for which {' and '.join(missing)} must be installed")
    brokers = []

    def start(port=None, sasl_port=0, **properties):
        brokers.append(Broker(tmp_path_factory.mktemp("kafka"), port, BROKER_PROPERTIES | properties, sasl_port))
        brokers[-1].start()
        return brokers[-1]

    yield start
    for broker in brokers:
        broker.stop()


@pytest.fixture(scope="session")
def broker(start_broker):
    return start_broker()


@pytest.fixture
def deployment(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        yield deployment
