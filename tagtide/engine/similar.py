"""Similar accounts, as far as they may be suggested."""

import numpy as np

from tagtide.arrays.ragged import ID, packed
from tagtide.engine.core import Core
from tagtide.engine.json_text import rounded
from tagtide.output import Account, SimilarAccounts
from tagtide.questions import Similar
from tagtide.state.graph.names import NOBODY


def similar(core: Core, question: Similar) -> SimilarAccounts:
    """An account that the user may not see has none, like an unknown one."""
    # Not before accounts are asked for, to keep the start quick.
    from tagtide.models.accounts.listing import NETWORK, PLACE, choose
    from tagtide.models.accounts.similar import similar_to

    recommender, graph, users = core.recommender("accounts"), core.graph, core.tables.users
    account, user = users.find(question.account), NOBODY if question.user is None else users.find(question.user)
    barred = np.concatenate([rows.at(user) for rows in graph.blocks])
    if account == NOBODY or graph.silent[account] or graph.absent[user] or account in barred:
        return SimilarAccounts([])
    others, scores = similar_to(graph, account, barred)
    scores[np.isin(others, np.concatenate([rows.at(account) for rows in graph.blocks_alone]))] = 0
    lists, candidates = np.zeros((1, question.limit), PLACE), packed(np.array([len(others)]), others)
    with graph.languages.asking_for(question.language):
        recommender.workspaces.call(choose, np.array([user], ID), candidates, lists, scores=scores, source=NETWORK)
    places = lists[lists["account"] != 0]
    found = zip(users.texts[places["account"]], rounded(places["score"]).tolist(), strict=True)
    return SimilarAccounts([Account(name, score, "network") for name, score in found])
