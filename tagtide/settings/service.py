"""Settings of the running service. None of them changes a list."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta
from msgspec.structs import asdict

from tagtide.settings.section import Duration, Secret, Section

Prefix = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
ONE_DAY = Duration.parse("1d")
_INPUTS = ("follows", "interactions", "tags")
# What follows the prefix in a topic's name, where that is not its key.
_SUFFIXES = {"tag_lists": "recommendations.tags", "account_lists": "recommendations.accounts"} | {
    key: f"tables.{key.replace('_', '-')}"
    for key in ("edges", "profiles", "checkpoints", "ids", "tag_counts", "cooccurrence")
}
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com\b")


class TopicNames(Section, frozen=True):
    """`kafka.topics.…`: the whole name of any topic that is not to be named after the prefix."""

    follows: Prefix | None = None
    interactions: Prefix | None = None
    tags: Prefix | None = None
    tag_lists: Prefix | None = None
    account_lists: Prefix | None = None
    rejected: Prefix | None = None
    forwarded: Prefix | None = None
    edges: Prefix | None = None
    profiles: Prefix | None = None
    checkpoints: Prefix | None = None
    ids: Prefix | None = None
    tag_counts: Prefix | None = None
    cooccurrence: Prefix | None = None
    status: Prefix | None = None
    deployment: Prefix | None = None


class KafkaSettings(Section, frozen=True):
    """`kafka.…`: the cluster, and the names and shape of the topics."""

    brokers: Annotated[str, Meta(min_length=1)] = "127.0.0.1:9092"
    prefix: Prefix = "tagtide"
    input_prefix: Prefix | None = None
    topics: TopicNames = TopicNames()
    group: Prefix | None = None
    manage_topics: bool = True
    allow_late_erasure: bool = False
    compression: Literal["gzip", "none", "snappy", "lz4", "zstd"] = "gzip"
    partitions: Annotated[int, Meta(ge=1, le=256)] = 8
    replication: Annotated[int, Meta(ge=1, le=32)] | Literal["auto"] = "auto"
    session_timeout: Duration = Duration.parse("15s")
    give_up_after: Duration = Duration.parse("5m")
    skip_expired: bool = False
    security: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "PLAIN"
    username: str = ""
    password: Secret = Secret()
    oauth_token_url: str | None = None
    oauth_token_file: Path | None = None
    oauth_scope: str = ""
    oauth_extensions: str = ""
    aws_region: Annotated[str, Meta(pattern=r"^[a-z0-9-]+$")] | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if "@" in self.brokers or "/" in self.brokers:
            raise ValueError("brokers takes HOST:PORT pairs between commas, with no scheme and no password")
        if (self.ca_file or self.cert_file or self.key_file) and not self.security.endswith("SSL"):
            raise ValueError("certificate files need security = SSL or SASL_SSL")
        self._check_tokens()
        if self.uses_tokens and not self.oauth_token_url:
            if self.username or self.password:
                raise ValueError("AWS_MSK_IAM and oauth_token_file take no username or password")
        elif {bool(self.username), bool(self.password)} != {self.security.startswith("SASL")}:
            raise ValueError("username and password go with security = SASL_SSL or SASL_PLAINTEXT, and only with it")
        names = list(self.topic_names.values())
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two topics cannot both be called {repeated[0]}")

    @property
    def topic_names(self) -> dict[str, str]:
        """By its key in `kafka.topics`, the name of each topic."""
        prefixes = dict.fromkeys(_INPUTS, self.input_prefix or self.prefix)
        return {
            key: name or f"{prefixes.get(key, self.prefix)}.{_SUFFIXES.get(key, key)}"
            for key, name in asdict(self.topics).items()
        }

    @property
    def uses_tokens(self) -> bool:
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def sasl_extensions(self) -> dict[str, str]:
        pairs = [pair.strip().partition("=") for pair in self.oauth_extensions.split(",") if pair.strip()]
        return {name: value for name, _, value in pairs}

    @property
    def msk_region(self) -> str | None:
        found = _MSK_HOST.search(self.brokers)
        return self.aws_region or (found[1] if found else None)

    def _check_tokens(self) -> None:
        url, oauth = self.oauth_token_url, self.sasl_mechanism == "OAUTHBEARER"
        if self.sasl_mechanism == "AWS_MSK_IAM" and self.security != "SASL_SSL":
            raise ValueError("AWS_MSK_IAM needs security = SASL_SSL")
        if self.sasl_mechanism == "AWS_MSK_IAM" and not self.msk_region:
            raise ValueError("AWS_MSK_IAM needs aws_region, since the brokers' names do not give it")
        if not oauth and (url or self.oauth_token_file or self.oauth_scope or self.oauth_extensions):
            raise ValueError("the oauth settings go with sasl_mechanism = OAUTHBEARER")
        if oauth and (not self.security.startswith("SASL") or bool(url) == bool(self.oauth_token_file)):
            raise ValueError("OAUTHBEARER needs security = SASL_SSL, and either oauth_token_url or oauth_token_file")
        if url and (not is_http_url(url.partition("?")[0]) or "@" in urlsplit(url).netloc):
            raise ValueError("oauth_token_url takes the form https://HOST/PATH, with no password")
        if url and (parts := urlsplit(url)).scheme == "http" and not is_loopback(parts.hostname or ""):
            raise ValueError("oauth_token_url must begin with https, since the password is sent to it")
        for name, value in self.sasl_extensions.items():
            if name == "auth" or not re.fullmatch("[A-Za-z]+=[ -~]+", f"{name}={value}"):
                raise ValueError("oauth_extensions takes NAME=VALUE pairs between commas; a name has only letters")


class EventSettings(Section, frozen=True):
    """`events.…`: how long ids are remembered."""

    duplicate_window: Duration = ONE_DAY


class PublishSettings(Section, frozen=True):
    """`publish.…`: when a list is worth a record."""

    tolerance: Annotated[float, Meta(ge=0, le=1)] = 0.05
    sweep_share: Annotated[float, Meta(gt=0, le=1)] = 0.25


class PrivacySettings(Section, frozen=True):
    """`privacy.…`: the deadline of an erasure."""

    erase_within: Duration = Duration.parse("7d")

    def __post_init__(self) -> None:
        if self.erase_within < 20:
            raise ValueError("erase_within must be at least 20s")


class StateSettings(Section, frozen=True):
    """`state.…`: the memory of RocksDB, and of the cache of G."""

    cache_mb: Annotated[int, Meta(ge=16)] = 256
    propagation_mb: Annotated[float, Meta(ge=0)] = 64


class HttpSettings(Section, frozen=True):
    """`http.…`: where the API listens, and who may use it."""

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] | None = None
    token: Secret = Secret()
    read_token: Secret = Secret()  # For all but sending events.
    advertised_url: str | None = None

    def __post_init__(self) -> None:
        if self.read_token and self.read_token.reveal() == self.token.reveal():
            raise ValueError("read_token must differ from token, or it could send events")
        if self.advertised_url is not None and (not is_http_url(self.advertised_url) or "@" in self.advertised_url):
            raise ValueError("advertised_url takes the form http://HOST:PORT, with no password")


class LogSettings(Section, frozen=True):
    """`log.…`: what goes to standard error."""

    format: Literal["auto", "json", "text"] = "auto"
    level: Literal["debug", "info", "warning", "error"] = "info"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_http_url(url: str) -> bool:
    """Whether a path can be put after it.

    >>> is_http_url("https://proxy/tagtide"), is_http_url("worker:6066")
    (True, False)
    """
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not {*"?# "} & {*url}
    except ValueError:
        return False
