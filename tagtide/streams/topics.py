"""The names of tagtide's topics, their settings, and their creation."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code
from aiokafka.partitioner import murmur2

from tagtide.errors import TagtideError, UsageError
from tagtide.events import INPUT_TOPICS
from tagtide.settings import Settings
from tagtide.settings.service import KafkaSettings
from tagtide.state.formats import IDS, TABLES
from tagtide.streams.connection import MAX_RECORD_BYTES, REQUEST_TIMEOUT

FORWARDED = "forwarded"
SOURCES = (*INPUT_TOPICS, FORWARDED)
_SET_ON_THE_TOPIC = 1  # Kafka's code for the source of a setting.


class Topics:
    def __init__(self, settings: KafkaSettings) -> None:
        prefix = settings.prefix
        self.inputs = {name: f"{settings.input_prefix or prefix}.{name}" for name in INPUT_TOPICS}
        self.sources = self.inputs | {FORWARDED: f"{prefix}.{FORWARDED}"}
        self.changelogs = {table: f"{prefix}.tables.{table}" for table in TABLES}
        self.lists = f"{prefix}.recommendations.tags"
        self.accounts = f"{prefix}.recommendations.accounts"
        self.outputs = {"tags": self.lists, "accounts": self.accounts}
        self.rejected = f"{prefix}.rejected"
        self.status = f"{prefix}.status"
        self.deployment = f"{prefix}.deployment"
        self.group = f"{prefix}.workers"
        self.compacted = [*self.outputs.values(), *(topic for table, topic in self.changelogs.items() if table != IDS)]


@lru_cache(maxsize=2**18)
def partition_of(key: str, partitions: int) -> int:
    """Where Kafka's Java client would put this key."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions


def tombstone_lifetime(settings: Settings) -> float:
    return settings.privacy.erase_within / 4


def own_topic_settings(settings: Settings) -> dict[str, dict[str, str]]:
    """What each topic that tagtide writes must be set to. docs/operations.md adds up the parts of an erasure."""
    topics, erase_within = Topics(settings.kafka), settings.privacy.erase_within

    def config(policy: str, **seconds: float) -> dict[str, str]:
        times = {"segment": erase_within / 8, "file_delete_delay": min(60, erase_within / 16)} | seconds
        fixed = {"cleanup.policy": policy, "max.message.bytes": str(MAX_RECORD_BYTES)}
        return fixed | {f"{name.replace('_', '.')}.ms": str(int(time * 1000)) for name, time in times.items()}

    compacted = config("compact", max_compaction_lag=erase_within / 8, delete_retention=tombstone_lifetime(settings))
    compacted["segment.bytes"] = str(64 * 2**20)  # The newest segment is never compacted.
    id_lifetime = min(2 * settings.events.duplicate_window, erase_within / 2)
    return dict.fromkeys(topics.compacted, compacted) | {
        topics.sources[FORWARDED]: config("delete", retention=erase_within / 2),
        topics.rejected: config("delete", retention=erase_within / 2),
        topics.changelogs[IDS]: config("delete", retention=id_lifetime, segment=id_lifetime / 4),
        topics.status: config("delete", retention=min(600, erase_within / 2), segment=min(300, erase_within / 8)),
        topics.deployment: {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    }


async def partitions_of(admin: AIOKafkaAdminClient, topics: list[str]) -> dict[str, list[TopicPartition]]:
    """The partitions of those of the topics that exist."""
    # Asking for topics by name would make some brokers create them, with the wrong settings.
    return {
        topic["topic"]: [TopicPartition(topic["topic"], number) for number in range(len(topic["partitions"]))]
        for topic in await admin.describe_topics()
        if topic["topic"] in topics and topic["partitions"]
    }


async def existing(admin: AIOKafkaAdminClient, topics: list[str]) -> dict[str, list[TopicPartition]]:
    found = await partitions_of(admin, topics)
    for topic in topics:
        if topic not in found:
            raise TagtideError(f"there is no topic {topic}; start `tagtide worker` first, or check kafka.prefix")
    return found


async def create(
    admin: AIOKafkaAdminClient, settings: KafkaSettings, configs: Mapping[str, dict[str, str]]
) -> dict[str, list[TopicPartition]]:
    """Create those of the topics that are missing. Returns the partitions of all."""
    found = await partitions_of(admin, list(configs))
    if missing := [topic for topic in configs if topic not in found]:
        brokers = len((await admin.describe_cluster())["brokers"])
        copies = min(3, brokers) if settings.replication == "auto" else settings.replication
        safety = {"min.insync.replicas": str(max(1, min(2, copies - 1)))}
        new = [NewTopic(topic, settings.partitions, copies, topic_configs=safety | configs[topic]) for topic in missing]
        for topic, code, message in (await admin.create_topics(new)).topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                raise TagtideError(f"cannot create the topic {topic}: {message or for_code(code).__name__}")
    async with asyncio.timeout(REQUEST_TIMEOUT):
        while len(found) < len(configs):
            await asyncio.sleep(0.1)
            found = await partitions_of(admin, list(configs))
    return found


async def prepare_for_worker(admin: AIOKafkaAdminClient, settings: Settings) -> None:
    """Create the topics, refuse a wrong partition count, and bring the settings of tagtide's own up to date."""
    own, wanted = own_topic_settings(settings), settings.kafka.partitions
    configs: dict[str, dict[str, str]] = {topic: {} for topic in Topics(settings.kafka).inputs.values()} | own
    for topic, partitions in (await partitions_of(admin, list(configs))).items():
        if len(partitions) != wanted:
            raise UsageError(
                f"{topic} has {len(partitions)} partitions, but kafka.partitions is {wanted}. Set it to "
                f"{len(partitions)}, or move to a new kafka.prefix with `tagtide export` and `tagtide send`"
            )
    await create(admin, settings.kafka, configs)
    for response in await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic) for topic in own]):
        for code, _, _, topic, entries in response.resources:
            current = {entry[0]: entry[1] for entry in entries if entry[3] == _SET_ON_THE_TOPIC}
            if code == 0 and current | own[topic] != current:
                await _alter(admin, topic, current | own[topic])


async def _alter(admin: AIOKafkaAdminClient, topic: str, config: dict[str, str]) -> None:
    for response in await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, config)]):
        for code, message, *_ in response.resources:
            if code:
                raise TagtideError(f"cannot set {topic} to follow privacy.erase_within: {message}")
