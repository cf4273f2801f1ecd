"""How events and lists move: logs, Kafka topics, and the Faust worker."""
