"""Measuring and fitting the account rankers, on answers or follows that are hidden from them."""
