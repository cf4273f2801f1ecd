"""Whom to follow: the hybrid of Li and Zhang (2012), and the network, popular and learned rankers."""
